"""Everything that the server knows, and the changes that both people and the bot make to it."""

import re
import time

from . import payloads, rules
from .entities import FORUM, SUPPRESS_EMBEDS, THREAD, THREAD_NOTICE, Channel, Message, User
from .entities import Permission as P
from .faults import Faults, RateLimits
from .gateway import Gateway
from .rules import ApiError

_ALL_MENTIONS = {"parse": ["users", "roles", "everyone"], "replied_user": True}


class State:
    def __init__(self, pace):
        self.url = ""
        self.token = "a-token.for-the.loopback-server"
        self.bot, self.owner = User("Sampler", is_bot=True), User("Olga")
        self.users = {user.id: user for user in (self.bot, self.owner)}
        self.guilds, self.channels, self.attachments, self.interactions = {}, {}, {}, {}
        self.webhooks = {}
        self.commands = []
        # Discord forgets a nonce after a few minutes. A test does that by clearing this.
        self.by_nonce = {}
        # The switch in the developer portal.
        # The payload of the team that owns the application, if one does.
        self.team = None
        self.content_intent = False
        # The time that an interaction's first response may take.
        self.response_seconds = 3
        # AutoMod blocks the bot's messages that contain any of these.
        self.blocked_words = []
        # The requests that no correct client would have made.
        self.mistakes = []
        self.faults, self.limits, self.gateway = Faults(), RateLimits(pace), Gateway(self)

    def channel(self, id_):
        channel = self.channels.get(int(id_))
        if channel is None:
            raise ApiError(404, 10003, "Unknown Channel")
        if channel.guild and self.bot not in channel.guild.members:
            raise ApiError(403, 50001, "Missing Access")
        return channel

    def post(self, message, allowed_mentions=None):
        message.is_own = self.bot is (
            message.webhook.creator if message.webhook else message.author
        )
        message.channel.by_id[message.id] = message
        if message.channel.archived and not message.private:
            self.set_archived(message.channel, False)
        self._publish("MESSAGE_CREATE", message, allowed_mentions)
        return message

    def edit(self, message, allowed_mentions=None):
        message.edited = time.time()
        self._publish("MESSAGE_UPDATE", message, allowed_mentions)

    def fill(self, message, body, uploads):
        """Apply the body of a bot's request to a message, unless the result breaks a rule."""
        content = (body.get("content", message.content) or "").strip()
        embeds = body.get("embeds", message.embeds) or []
        components = body.get("components", message.components) or []
        listed = {str(file["id"]) for file in body.get("attachments") or []}
        kept = [f for f in message.files if "attachments" not in body or str(f.id) in listed]
        rules.check_message(content, embeds, components, kept + uploads)
        if any(word in content for word in self.blocked_words):
            raise ApiError(400, 200000, "Message was blocked by automatic moderation")
        message.content, message.embeds, message.components = content, embeds, components
        message.files = kept + uploads
        if "flags" in body:
            message.flags = message.flags & ~SUPPRESS_EMBEDS | body["flags"] & SUPPRESS_EMBEDS
        return message

    def delete(self, *messages):
        channel = messages[0].channel
        for message in messages:
            message.deleted = True
            del channel.by_id[message.id]
        ids = [str(message.id) for message in messages if not message.private]
        if len(ids) > 1:
            self.tell(channel, "MESSAGE_DELETE_BULK", payloads.location(channel) | {"ids": ids})
        elif ids:
            self.tell(channel, "MESSAGE_DELETE", payloads.location(channel) | {"id": ids[0]})

    def open_thread(self, parent, owner, name, start=None):
        """A thread has the id of its first message, or of the notice that announces it."""
        thread = Channel(name, parent.guild, THREAD, parent, owner)
        if start is None and parent.type != FORUM:
            start = self.post(Message(parent, owner, name, THREAD_NOTICE))
        thread.id = start.id if start else thread.id
        self.channels[thread.id] = thread
        self.tell(parent, "THREAD_CREATE", payloads.channel(thread) | {"newly_created": True})
        return thread

    def add_webhook(self, webhook):
        self.webhooks[webhook.id] = webhook
        webhook.channel.webhooks.append(webhook)
        return webhook

    def set_archived(self, thread, archived):
        thread.archived = archived
        self.tell(thread, "THREAD_UPDATE", payloads.channel(thread))

    def tell(self, channel, event, payload):
        """Send the bot an event from this channel, if it can see the channel."""
        guild = channel.guild
        if not guild or (self.bot in guild.members and channel.permissions(self.bot) & P.VIEW):
            self.gateway.dispatch(event, payload, guild)

    def _publish(self, event, message, allowed_mentions):
        message.versions.append(message.content)
        message.pinged |= self._pings(message, allowed_mentions or _ALL_MENTIONS)
        self.attachments |= {file.id: file for file in message.files}
        if not message.private:
            self.tell(message.channel, event, payloads.message_event(self, message))

    def _pings(self, message, allowed):
        people, roles = payloads.mentioned(self, message.channel, message.content)
        everyone = ["everyone"] if re.search("@everyone|@here", message.content) else []
        found = {"users": people, "roles": roles, "everyone": everyone}
        pings = {target for kind in allowed.get("parse", []) for target in found[kind]}
        listed = [*allowed.get("users", []), *allowed.get("roles", [])]
        pings |= {target for target in people + roles if target.id in map(int, listed)}
        # A reply to a webhook's message pings nobody. A slash command's answer is one too.
        quoted = message.reply_to
        if quoted and allowed.get("replied_user") and "webhook_id" not in quoted.extra:
            pings.add(quoted.author)
        return pings
