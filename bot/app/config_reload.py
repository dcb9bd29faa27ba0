"""Watches the config file, and applies an edit while the bot runs."""

import asyncio
import logging

from ...config.loader import ConfigError, ConfigSources
from ...config.options import ModelOptions
from ...config.schema import Config
from ..chat.errors import ChatError
from ..console import set_log_level
from .app import App
from .retention import expire

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.5
_NEEDS_RESTART = (
    *ModelOptions.model_fields,
    "models",
    "max_loaded_models",
    "metrics_host",
    "metrics_port",
    "web_host",
    "web_port",
    "data_dir",
    "discord_token",
    "api_key",
    "secrets_env",
)


async def follow_config(app: App, sources: ConfigSources) -> None:
    applied = seen = _stamp(sources)
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        earlier, seen = seen, _stamp(sources)
        # Only once it is there and has stopped changing: editors empty or move a file to save it.
        if seen and seen == earlier and seen != applied:
            applied = seen
            try:
                await _apply(app, sources.load())
            except (ConfigError, ChatError) as error:
                log.error("%s The old config stays.", error)


async def _apply(app: App, loaded: Config) -> None:
    old, plugins = app.config.current, app.chat.plugins
    held_back = [key for key in _NEEDS_RESTART if getattr(loaded, key) != getattr(old, key)]
    # The secrets' variables have left the environment, so they cannot be read again.
    kept = [*held_back, "secret_values"]
    new = loaded.model_copy(update={key: getattr(old, key) for key in kept})
    if (new.plugins, new.plugins_dir) != (old.plugins, old.plugins_dir):
        await plugins.reload(new, must_fit=True)
    else:
        await plugins.check_config(new)
    app.use_config(new)
    set_log_level(new.log_level)
    log.info("The edited config is in effect.")
    if held_back:
        log.warning("A change to %s needs a restart.", ", ".join(held_back))
    if new.retention_days != old.retention_days:
        await expire(app)


def _stamp(sources: ConfigSources) -> tuple[int, int, int] | None:
    try:
        status = sources.path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
