"""The health and Prometheus endpoints."""

import contextlib
from collections.abc import AsyncIterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...config.language import tr
from ...config.loader import ConfigError
from ...config.storage.database import StorageError
from ...model.pool import ModelPool
from ...model.worker.supervisor import LocalBackend
from .app import App


@contextlib.asynccontextmanager
async def serve_monitoring(app: App) -> AsyncIterator[None]:
    """Serves /health and /metrics until the block ends, if the config names a port."""
    host, port = app.config.current.metrics_host, app.config.current.metrics_port

    async def health(request: web.Request) -> web.Response:
        parts = {
            "front_end": app.is_connected(),
            "model": _workers_are_up(app.generator.models),
            "database": await _database_answers(app),
        }
        return web.json_response(parts, status=200 if all(parts.values()) else 503)

    async def metrics(request: web.Request) -> web.Response:
        body = generate_latest(app.generator.metrics.registry)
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
            tr(
                "Cannot listen on {host}:{port} ({strerror}). Change metrics_port or metrics_host.",
                host=host,
                port=port,
                strerror=error.strerror,
            )
        ) from None


def _workers_are_up(models: ModelPool) -> bool:
    """Whether every loaded model has its worker. One that is not loaded is no fault."""
    backends = map(models.loaded, models.entries)
    return models.state(models.default) != "failed to start" and all(
        backend.worker_pid for backend in backends if isinstance(backend, LocalBackend)
    )


async def _database_answers(app: App) -> bool:
    try:
        await app.storage.turns.knows_location("")
    except StorageError:
        return False
    return True
