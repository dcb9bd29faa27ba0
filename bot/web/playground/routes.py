"""The playground's routes. They serve its own page, and are no stable interface."""

from aiohttp import web

from ..guards import add_public_routes
from ..services import Services
from .page import page_routes
from .pipelines import PipelineRoutes
from .replies import ReplyRoutes
from .setup import SetupRoutes
from .sharing import SharingRoutes


def add_routes(application: web.Application, services: Services) -> None:
    setup, pipelines = SetupRoutes(services), PipelineRoutes(services)
    replies, sharing = ReplyRoutes(services), SharingRoutes(services)
    add_public_routes(application, page_routes())
    application.add_routes(
        [
            web.get("/playground/setup", setup.describe),
            web.post("/playground/status", setup.status),
            web.post("/playground/reload-plugins", setup.reload_plugins),
            web.post("/playground/pipeline", pipelines.parse),
            web.post("/playground/reply", replies.write),
            web.post("/playground/redraw", replies.redraw),
            web.post("/playground/first-change", replies.first_change),
            web.post("/playground/save-preset", sharing.save_preset),
            web.post("/playground/delete-preset", sharing.delete_preset),
            web.get("/playground/channels", sharing.channels),
            web.post("/playground/send-to-channel", sharing.send_to_channel),
        ]
    )
