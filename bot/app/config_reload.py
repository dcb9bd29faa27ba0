"""Work that runs beside the chat: following the config file, and deleting what has expired."""

import asyncio
import contextlib
import logging
import time

from ...config.loader import ConfigError, ConfigSources
from ...config.options import ModelOptions
from ...config.schema import Config
from ...config.storage.database import StorageError
from ..chat.plugins import check_pipeline
from ..chat.service import ChatService
from ..console import set_log_level

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.5
_TIDY_SECONDS = 3600
_NEEDS_RESTART = (
    *ModelOptions.model_fields,
    "models",
    "max_loaded_models",
    "metrics_host",
    "metrics_port",
    "data_dir",
    "discord_token",
)


async def follow_config(service: ChatService, sources: ConfigSources) -> None:
    applied = seen = _stamp(sources)
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        earlier, seen = seen, _stamp(sources)
        # Only once it is there and has stopped changing: editors empty or move a file to save it.
        if seen and seen == earlier and seen != applied:
            applied = seen
            try:
                await _apply(service, sources.load())
            except ConfigError as error:
                log.error("%s The old config stays.", error)


async def tidy_regularly(service: ChatService) -> None:
    while True:
        await asyncio.sleep(min(_TIDY_SECONDS, _retention_seconds(service) or _TIDY_SECONDS))
        await tidy(service)


async def tidy(service: ChatService) -> None:
    service.explanations.prune()
    # The database logs its own failures, and the next round tries again.
    with contextlib.suppress(StorageError):
        if seconds := _retention_seconds(service):
            service.replies.withdraw(await service.storage.delete.older_than(time.time() - seconds))
        await service.storage.database.erase_deleted(thoroughly=True)


async def _apply(service: ChatService, loaded: Config) -> None:
    old = service.config
    held_back = {key: getattr(old, key) for key in _NEEDS_RESTART}
    held_back = {key: value for key, value in held_back.items() if getattr(loaded, key) != value}
    new, registry = loaded.model_copy(update=held_back), service.registry
    if (new.plugins, new.plugins_dir) != (old.plugins, old.plugins_dir):
        registry = await asyncio.to_thread(registry.reloaded, new.plugins, new.plugins_dir)
    check_pipeline(new, registry)
    service.use_config(new)
    if registry is not service.registry:
        await service.use_registry(registry)
    set_log_level(new.log_level)
    log.info("The edited config is in effect.")
    if held_back:
        log.warning("A change to %s needs a restart.", ", ".join(held_back))
    if new.retention_days != old.retention_days:
        await tidy(service)


def _retention_seconds(service: ChatService) -> float:
    return service.config.retention_days * 24 * 3600


def _stamp(sources: ConfigSources) -> tuple[int, int, int] | None:
    try:
        status = sources.path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
