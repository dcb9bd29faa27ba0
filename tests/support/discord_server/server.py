"""The HTTP server: authorisation, rate limits and injected faults, around the routes."""

import json
import logging
from collections import Counter

from aiohttp import web

from .channel_routes import ChannelRoutes
from .entities import Attachment
from .interaction_routes import InteractionRoutes
from .rules import MISTAKES, UPLOAD_BYTES, ApiError
from .webhook_routes import WebhookManagementRoutes, WebhookRoutes

# Whose overall limit each kind of route counts against. The bot's own need its token.
_ROUTES = {
    ChannelRoutes: "bot",
    WebhookManagementRoutes: "bot",
    WebhookRoutes: "address",
    InteractionRoutes: None,
}


class Server:
    def __init__(self, state):
        self._state = state
        self.port = 0
        # By the route's name.
        self.requests = Counter()
        app = web.Application(client_max_size=11 * UPLOAD_BYTES)
        for routes, sender in _ROUTES.items():
            for method, path, route in routes(state).table():
                app.router.add_route(method, f"/api/v10{path}", self._api(route, sender))
        app.router.add_get("/gateway", self._gateway)
        app.router.add_get("/attachments/{id}", self._download)
        app.router.add_route("*", "/{path:.*}", self._unknown)
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=1, logger=logging.getLogger(__name__)
        )

    async def start(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self._state.url = f"http://127.0.0.1:{self.port}"

    async def close(self):
        self._state.gateway.drop()
        await self._runner.cleanup()

    def _api(self, route, sender):
        state, name = self._state, route.__name__

        async def handle(request):
            self.requests[name] += 1
            try:
                body, uploads = await _read(request)
            except ConnectionError:
                return web.Response(status=400)
            if sender == "bot" and request.headers.get("Authorization") != f"Bot {state.token}":
                return _json({"code": 0, "message": "401: Unauthorized"}, 401)
            if sender == "address":
                body = dict(request.query) | body
            headers, fault = self._count(name, request.match_info, sender)
            fault = fault or state.faults.take(name)
            if fault and not fault.late:
                return _failure(request, fault, headers)
            try:
                result = route(body, uploads, **request.match_info)
            except ApiError as error:
                if error.code in MISTAKES:
                    state.mistakes.append(f"{name}: {error}")
                return _json({"code": error.code, "message": str(error)}, error.status, headers)
            if fault:
                return _failure(request, fault, headers)
            if result is None:
                return web.Response(status=204, headers=headers)
            return _json(result, 200, headers)

        return handle

    def _count(self, name, path, sender):
        limits = self._state.limits
        if "webhook" not in path:
            return limits.count(name, path.get("channel") or path.get("token"), sender)
        headers, fault = limits.count("webhook", path["webhook"], sender)
        webhook = self._state.webhooks.get(int(path["webhook"]))
        if webhook and name == "execute_webhook" and not fault:
            fault = limits.count_webhook_post(webhook.channel)
        return headers, fault

    async def _gateway(self, request):
        if fault := self._state.faults.take("gateway"):
            return _failure(request, fault, {})
        return await self._state.gateway.connect(request)

    async def _download(self, request):
        self.requests["download"] += 1
        if fault := self._state.faults.take("download"):
            return _failure(request, fault, {})
        return web.Response(body=self._state.attachments[int(request.match_info["id"])].data)

    async def _unknown(self, request):
        self._state.mistakes.append(f"unknown route: {request.method} {request.path}")
        return _json({"code": 0, "message": "404: Not Found"}, 404)


async def _read(request):
    """The JSON body, and the uploads with their alt text. A GET has its query for a body."""
    if request.method == "GET":
        return dict(request.query), []
    if not request.content_type.startswith("multipart/"):
        return json.loads(await request.read() or "{}"), []
    form = await request.post()
    body = json.loads(form["payload_json"])
    described = {str(file["id"]): file for file in body.get("data", body).get("attachments", [])}
    uploads = []
    while (part := form.get(f"files[{len(uploads)}]")) is not None:
        alt_text = described.get(str(len(uploads)), {}).get("description") or ""
        with part.file:
            uploads.append(Attachment(part.filename, part.file.read(), alt_text))
    return body, uploads


def _failure(request, fault, headers):
    if not fault.status and request.transport:
        request.transport.abort()
    body = {"code": fault.code, "message": "An injected fault"}
    if fault.status == 429:
        body |= {"retry_after": fault.retry_after, "global": fault.is_global}
    # Without Via, discord.py takes a 429 for a ban by Cloudflare.
    return _json(body, fault.status or 500, headers | {"Via": "1.1 loopback"})


def _json(body, status, headers=None):
    # Not web.json_response: discord.py does not parse a content type that names a charset.
    headers = (headers or {}) | {"Content-Type": "application/json"}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)
