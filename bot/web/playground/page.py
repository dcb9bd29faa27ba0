"""Serves the page's own files. They hold no data, so they need no key."""

import functools
import html
import json
import re
from pathlib import Path

from aiohttp import web

from ....config.language import catalog, current_language

STATIC = Path(__file__).with_name("static")
# The page's own gettext catalogue, and how index.html marks a message.
DOMAIN = "playground"
HTML_MESSAGE = re.compile(r"\{\{(.+?)\}\}", re.DOTALL)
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
        if file.suffix in _TYPES and file.name != "index.html"
    }
    return [
        web.get("/", _serve_page),
        web.get("/static/catalog.js", _serve_catalog),
        *(web.get(path, functools.partial(_serve_file, file)) for path, file in files.items()),
    ]


async def _serve_page(request: web.Request) -> web.Response:
    """It is translated here, so that it can say what to do even if no script runs."""
    language = current_language()

    def translate(marked: re.Match[str]) -> str:
        message = " ".join(marked[1].split())
        return html.escape(catalog(language, DOMAIN).get(message, message))

    page = (STATIC / "index.html").read_text(encoding="utf-8")
    page = page.replace('<html lang="en">', f'<html lang="{language}">')
    return _response(HTML_MESSAGE.sub(translate, page), ".html")


async def _serve_catalog(request: web.Request) -> web.Response:
    return _response(f"export default {json.dumps(catalog(current_language(), DOMAIN))};", ".js")


async def _serve_file(file: Path, request: web.Request) -> web.Response:
    return _response(file.read_text(encoding="utf-8"), file.suffix)


def _response(text: str, suffix: str) -> web.Response:
    headers = {"Content-Security-Policy": _POLICY}
    return web.Response(text=text, content_type=_TYPES[suffix], headers=headers)
