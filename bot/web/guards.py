"""Who may use the server: the checks of Host, Origin and key, and every response's headers."""

import hmac
from collections.abc import Iterable
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from ...config.loader import API_KEY_VARIABLE
from ...config.schema import LiveConfig
from .errors import WebError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_PUBLIC = web.AppKey("public", set[web.AbstractResource | None])


def add_public_routes(application: web.Application, routes: Iterable[web.AbstractRouteDef]) -> None:
    """Add routes that anyone may GET, such as a page's files. Every other route needs the key."""
    added = application.add_routes(routes)
    application.setdefault(_PUBLIC, set()).update(route.resource for route in added)


def is_public(request: web.Request) -> bool:
    resource = request.match_info.route.resource
    return request.method in ("GET", "HEAD") and resource in request.app.get(_PUBLIC, ())


class Guards:
    """Refuses unknown hosts and origins, and requests without the key."""

    def __init__(self, config: LiveConfig, key: str) -> None:
        self._config = config
        self._key = key.encode()

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._check_host(request)
        self._check_origin(request)
        if request.method == "OPTIONS" and self._is_listed_origin(request):
            return _preflight(request)
        if not is_public(request):
            self._check_key(request)
        return await handler(request)

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        for name, value in _SECURITY_HEADERS.items():
            response.headers.setdefault(name, value)
        response.headers["Server"] = "samplecord"
        response.headers.add("Vary", "Origin")
        if self._is_listed_origin(request):
            response.headers["Access-Control-Allow-Origin"] = request.headers["Origin"]
            response.headers["Access-Control-Expose-Headers"] = "*"

    def _check_host(self, request: web.Request) -> None:
        """A page that points its own name at this machine still sends that name as the Host."""
        config = self._config.current
        allowed = [*_LOOPBACK, config.web_host.lower(), *config.web_allowed_hosts]
        if address := request.get_extra_info("sockname"):
            allowed.append(address[0])
        host = request.headers.get("Host", "")
        if "*" not in allowed and _host_name(host) not in allowed:
            raise WebError(
                f"The host {host[:100]!r} is not allowed. Add its name to web_allowed_hosts.", 403
            )

    def _check_origin(self, request: web.Request) -> None:
        origin, host = request.headers.get("Origin"), request.headers.get("Host")
        if origin in (None, f"http://{host}", f"https://{host}") or self._is_listed_origin(request):
            return
        raise WebError(
            f"The origin {origin!r:.100} is not allowed. Add it to web_allowed_origins.", 403
        )

    def _is_listed_origin(self, request: web.Request) -> bool:
        origin, allowed = request.headers.get("Origin"), self._config.current.web_allowed_origins
        return bool(origin and origin.isascii() and ("*" in allowed or origin.lower() in allowed))

    def _check_key(self, request: web.Request) -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode(errors="replace"), self._key)
        if scheme.lower() != "bearer" or not is_right:
            raise WebError(
                "The key is missing or wrong. Send the header 'Authorization: Bearer KEY' with "
                f"{API_KEY_VARIABLE}, or with the key in the link that the server printed.",
                401,
                code="invalid_api_key",
                headers={"WWW-Authenticate": "Bearer"},
            )


def _host_name(host: str) -> str | None:
    """A Host header without its port, which a tunnel or a container may have changed."""
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return None
    return parts.hostname if parts.netloc == host and "@" not in host else None


def _preflight(request: web.Request) -> web.Response:
    """The answer to a browser that asks whether a page of another origin may send a request."""
    wanted = request.headers.get("Access-Control-Request-Headers", "")
    headers = {
        "Access-Control-Allow-Methods": "GET, POST",
        "Access-Control-Allow-Headers": wanted if wanted.isascii() else "",
        "Access-Control-Allow-Private-Network": "true",
        "Access-Control-Max-Age": "600",
    }
    return web.Response(status=204, headers=headers)
