"""The health and Prometheus endpoints."""

import contextlib
from collections.abc import AsyncIterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...config.loader import ConfigError
from ...config.storage.database import StorageError
from ...model.worker.supervisor import LocalBackend
from ..chat.service import ChatService


@contextlib.asynccontextmanager
async def serve_monitoring(service: ChatService) -> AsyncIterator[None]:
    """Listens only if the config names a port."""
    host, port = service.config.metrics_host, service.config.metrics_port

    async def health(request: web.Request) -> web.Response:
        parts = {
            "front_end": service.is_connected(),
            "model": _workers_are_up(service),
            "database": await _database_answers(service),
        }
        return web.json_response(parts, status=200 if all(parts.values()) else 503)

    async def metrics(request: web.Request) -> web.Response:
        body = generate_latest(service.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    application = web.Application()
    application.add_routes([web.get(path, health) for path in ("/health", "/healthz")])
    application.add_routes([web.get("/metrics", metrics)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        if port:
            await _listen(runner, host, port)
        yield
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, port: int) -> None:
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on {host}:{port} ({error.strerror}). "
            "Change metrics_port or metrics_host."
        ) from None


def _workers_are_up(service: ChatService) -> bool:
    """A model that has made room for another, or is still starting, is no fault."""
    models = service.models
    backends = map(models.loaded, models.entries)
    return models.state(models.default) != "failed to start" and all(
        one.worker_pid for one in backends if isinstance(one, LocalBackend)
    )


async def _database_answers(service: ChatService) -> bool:
    try:
        await service.storage.turns.knows_location("")
    except StorageError:
        return False
    return True
