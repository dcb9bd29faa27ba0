"""Serves the page's own files. They hold no data, so they need no key."""

import functools
from pathlib import Path

from aiohttp import web

STATIC = Path(__file__).with_name("static")
# Not left to `mimetypes`: on Windows it may call a script plain text, which no browser runs.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# With Trusted Types required and no policy allowed, the browser refuses to read text as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


def page_routes() -> list[web.RouteDef]:
    """A route for each file, so that no path from a request ever reaches the disk."""
    files = {
        f"/static/{file.relative_to(STATIC).as_posix()}": file
        for file in STATIC.rglob("*")
        if file.suffix in _TYPES
    }
    files["/"] = files.pop("/static/index.html")
    return [web.get(path, functools.partial(_serve, file)) for path, file in files.items()]


async def _serve(file: Path, request: web.Request) -> web.Response:
    return web.Response(
        body=file.read_bytes(),
        content_type=_TYPES[file.suffix],
        charset="utf-8",
        headers={"Content-Security-Policy": _POLICY},
    )
