"""Chooses the language of the page, and of the answers that it gets."""

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from ....config.language import ENGLISH, choose_language, speaking
from ....config.schema import LiveConfig


def page_language(config: LiveConfig) -> Middleware:
    """Answers in the config's language, or else the browser's. The API stays English."""

    @web.middleware
    async def speak(request: web.Request, handler: Handler) -> web.StreamResponse:
        locales = request.headers.get("Accept-Language", "").split(",")
        is_page = request.path == "/" or request.path.startswith(("/static/", "/playground/"))
        with speaking(choose_language(config.current.language, *locales) if is_page else ENGLISH):
            return await handler(request)

    return speak
