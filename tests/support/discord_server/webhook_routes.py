"""A channel's webhooks: the routes that manage them, and those that their own token opens."""

import base64
import io
import re

from PIL import Image

from . import payloads, rules
from .entities import DM, FORUM, THREAD, Message, Webhook
from .entities import Permission as P
from .rules import ApiError, require, require_permission

MOST_IN_A_CHANNEL = 15
_MOST_IN_A_SERVER = 1000
# A webhook can neither reply nor be told that it has posted something already.
_ONLY_FOR_BOTS = {"message_reference", "nonce", "enforce_nonce"}


class WebhookManagementRoutes:
    """These need the bot's token, and Manage Webhooks."""

    def __init__(self, state):
        self._state = state

    def table(self):
        return [
            ("GET", "/channels/{channel}/webhooks", self.list_webhooks),
            ("POST", "/channels/{channel}/webhooks", self.create_webhook),
        ]

    def list_webhooks(self, body, uploads, channel):
        return [payloads.webhook(self._state, found) for found in self._home(channel).webhooks]

    def create_webhook(self, body, uploads, channel):
        state, home = self._state, self._home(channel)
        rules.check_webhook_name(body["name"])
        if len(home.webhooks) >= MOST_IN_A_CHANNEL:
            raise ApiError(400, 30007, "Maximum number of webhooks reached (15)")
        in_server = sum(each.channel.guild is home.guild for each in state.webhooks.values())
        if in_server >= _MOST_IN_A_SERVER:
            raise ApiError(400, 30058, "Maximum number of webhooks per guild reached (1000)")
        webhook = Webhook(home, body["name"], state.bot, _picture(body.get("avatar")))
        return payloads.webhook(state, state.add_webhook(webhook))

    def _home(self, id_):
        channel = self._state.channel(id_)
        require(channel.type not in (DM, THREAD), "only a server's channel has webhooks")
        require_permission(channel, self._state.bot, P.MANAGE_WEBHOOKS)
        return channel


class WebhookRoutes:
    """These need only the webhook's token, and no permission. The body holds the query too."""

    def __init__(self, state):
        self._state = state

    def table(self):
        # An interaction's routes look the same, with the application's id for the webhook's.
        base = f"/webhooks/{{webhook:(?!{self._state.bot.id}/)[0-9]+}}/{{token}}"
        message = base + "/messages/{message}"
        return [
            ("PATCH", base, self.modify_webhook),
            ("POST", base, self.execute_webhook),
            ("GET", message, self.fetch_by_webhook),
            ("PATCH", message, self.edit_by_webhook),
            ("DELETE", message, self.delete_by_webhook),
        ]

    def modify_webhook(self, body, uploads, webhook, token):
        found = self._webhook(webhook, token)
        rules.check_webhook_name(body.get("name", found.name))
        if "avatar" in body:
            found.avatar = _picture(body["avatar"])
        found.name = body.get("name", found.name)
        return payloads.webhook(self._state, found)

    def execute_webhook(self, body, uploads, webhook, token):
        state, found = self._state, self._webhook(webhook, token)
        channel, name = self._destination(found, body), body.get("username", found.name)
        rules.check_webhook_name(name)
        require(not _ONLY_FOR_BOTS & set(body), "a field that webhooks do not have")
        require(re.match("https?://", body.get("avatar_url", "http://")), "avatar_url is no URL")
        if channel.locked:
            raise ApiError(403, 160005, "Thread is locked")
        message = state.fill(Message.by_webhook(found, channel, name), body, uploads)
        state.post(message, body.get("allowed_mentions"))
        waits = body.get("wait") in ("1", "true")
        return payloads.message(state, message, readable=True) if waits else None

    def fetch_by_webhook(self, body, uploads, webhook, token, message):
        found = self._message(self._webhook(webhook, token), body, message)
        return payloads.message(self._state, found, readable=True)

    def edit_by_webhook(self, body, uploads, webhook, token, message):
        state, found = self._state, self._changeable(self._webhook(webhook, token), body, message)
        require(not {"username", "avatar_url"} & set(body), "a message keeps its name and avatar")
        state.edit(state.fill(found, body, uploads), body.get("allowed_mentions"))
        return payloads.message(state, found, readable=True)

    def delete_by_webhook(self, body, uploads, webhook, token, message):
        self._state.delete(self._changeable(self._webhook(webhook, token), body, message))

    def _webhook(self, id_, token):
        webhook = self._state.webhooks.get(int(id_))
        if webhook is None or webhook.channel.id not in self._state.channels:
            raise ApiError(404, 10015, "Unknown Webhook")
        if token != webhook.token:
            raise ApiError(401, 50027, "Invalid Webhook Token")
        return webhook

    def _destination(self, webhook, body):
        if "thread_id" not in body:
            require(webhook.channel.type != FORUM, "a forum needs thread_id")
            return webhook.channel
        thread = self._state.channels.get(int(body["thread_id"]))
        if thread is None or thread.type != THREAD or thread.parent is not webhook.channel:
            raise ApiError(400, 10003, "Unknown Channel")
        return thread

    def _message(self, webhook, body, id_):
        message = self._destination(webhook, body).by_id.get(int(id_))
        if message is None or message.webhook is not webhook:
            raise ApiError(404, 10008, "Unknown Message")
        return message

    def _changeable(self, webhook, body, id_):
        message = self._message(webhook, body, id_)
        if message.channel.archived:
            raise ApiError(400, 50083, "Thread is archived")
        return message


def _picture(image_data):
    """The bytes of an avatar, which comes as a data URI."""
    if image_data is None:
        return None
    found = re.fullmatch(r"data:image/(?:png|jpeg|gif|webp);base64,(.*)", image_data)
    require(found, "avatar is not image data")
    data = base64.b64decode(found[1])
    require(len(data) <= rules.UPLOAD_BYTES, "avatar is too large")
    try:
        Image.open(io.BytesIO(data)).verify()
    except OSError:
        require(False, "avatar is not a picture")
    return data
