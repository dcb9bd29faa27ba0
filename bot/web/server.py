"""The HTTP server: its socket, its routes behind their guards, and its shutdown."""

import contextlib
import logging
import os
import secrets
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.http import HttpProcessingError

from ...config.language import tr
from ...config.loader import API_KEY_VARIABLE, ConfigError
from .bodies import MAX_BODY_BYTES
from .guards import Guards
from .openai.routes import OpenAIRoutes
from .playground.language import page_language
from .playground.routes import add_routes as add_playground_routes
from .services import Services
from .traffic import Traffic, answer_errors

log = logging.getLogger(__name__)
# A malformed request gets its 400. aiohttp would also log it, with whatever its headers hold.
log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)

_IDLE_SECONDS = 120


@dataclass(frozen=True)
class Address:
    """Where a running server is, and its key."""

    url: str
    key: str = field(repr=False)
    is_key_made_up: bool

    def announcement(self) -> str:
        """What to tell the operator. A key that they have set is never shown."""
        if self.is_key_made_up:
            return tr(
                "The playground is at {url}/#key={key}\nThe API is at {url}/v1 and takes the key "
                "in that link. Set {variable} for a key that lasts.",
                url=self.url,
                key=self.key,
                variable=API_KEY_VARIABLE,
            )
        return tr(
            "The playground is at {url}/\nThe API is at {url}/v1 and takes the key in "
            "{api_key_variable}.",
            url=self.url,
            api_key_variable=API_KEY_VARIABLE,
        )


def add_routes(application: web.Application, services: Services) -> None:
    """Add every route. Each needs the key, unless it is added with `add_public_routes`."""
    application.add_routes(OpenAIRoutes(services).table())
    add_playground_routes(application, services)


def listen(host: str, port: int) -> socket.socket:
    """A listening socket, which can be had before the model loads. Port 0 is any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        return socket.create_server(address, family=family)
    except (socket.gaierror, UnicodeError):
        reason = tr("no such host")
    except OSError as error:
        reason = os.strerror(error.errno or 0)
    raise ConfigError(
        tr(
            "Cannot listen on {host}:{port} ({reason}). Choose another with web_port and "
            "web_host, or with --port and --host of `samplecord web`.",
            host=host,
            port=port,
            reason=reason,
        )
    )


@contextlib.asynccontextmanager
async def serve(listener: socket.socket, services: Services) -> AsyncIterator[Address]:
    """Serve until the block ends. Open requests then have `shutdown_seconds` to finish."""
    config = services.chat.config
    own_key = config.current.api_key
    key = own_key.get_secret_value() if own_key else secrets.token_urlsafe(24)
    guards, traffic = Guards(config, key), Traffic(config)
    application = web.Application(
        middlewares=[page_language(config), answer_errors, guards.check, traffic.limit],
        client_max_size=MAX_BODY_BYTES,
    )
    application.on_response_prepare.append(guards.add_headers)
    add_routes(application, services)
    runner = web.AppRunner(
        application,
        # A client that goes away cancels its handler, and so its reply.
        handler_cancellation=True,
        auto_decompress=False,
        keepalive_timeout=_IDLE_SECONDS,
        shutdown_timeout=config.current.shutdown_seconds + 1,
        access_log=None,
        logger=log,
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield Address(_url(listener), key, is_key_made_up=not own_key)
    finally:
        services.closing.set()
        traffic.end_within(config.current.shutdown_seconds)
        await runner.cleanup()


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = str({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host))
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
