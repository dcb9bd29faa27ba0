"""The routes that need the bot's token. Each takes the request's body and uploads, and its path."""

from . import payloads, rules
from .entities import DEFAULT, FORUM, MENU_ANSWER, SLASH_ANSWER, TEXT, THREAD, Message, snowflake
from .entities import Permission as P
from .rules import ApiError, require, require_permission

_CONTENT_SWITCH = 1 << 19


class ChannelRoutes:
    def __init__(self, state):
        self._state = state

    def table(self):
        message = "/channels/{channel}/messages/{message}"
        return [
            ("GET", "/users/@me", self.login),
            ("GET", "/oauth2/applications/@me", self.application),
            ("GET", "/gateway/bot", self.shards),
            ("PUT", "/applications/{application}/commands", self.register),
            ("GET", "/guilds/{guild}/members/{user}", self.member),
            ("GET", "/channels/{channel}", self.fetch_channel),
            ("POST", "/channels/{channel}/typing", self.typing),
            ("POST", "/channels/{channel}/threads", self.open_thread),
            ("POST", "/channels/{channel}/messages", self.send),
            ("GET", "/channels/{channel}/messages", self.history),
            ("GET", message, self.fetch),
            ("PATCH", message, self.edit),
            ("DELETE", message, self.delete),
        ]

    def login(self, body, uploads):
        return payloads.user(self._state.bot)

    def application(self, body, uploads):
        state = self._state
        return {
            "id": str(state.bot.id),
            "name": state.bot.name,
            "owner": payloads.user(state.owner),
            "team": state.team,
            "flags": _CONTENT_SWITCH if state.content_intent else 0,
            **{"description": "", "icon": None, "verify_key": ""},
            **{"bot_public": True, "bot_require_code_grant": False},
        }

    def shards(self, body, uploads):
        gateway = self._state.gateway
        limit = {"total": 1000, "remaining": 999, "reset_after": 0, "max_concurrency": 1}
        return {"url": gateway.url, "shards": gateway.shards_needed, "session_start_limit": limit}

    def register(self, body, uploads, application):
        require(int(application) == self._state.bot.id, "another application")
        rules.check_commands(body)
        self._state.commands = body
        # Discord gives each command an id, and a menu an empty description.
        added = {"application_id": application, "description": ""}
        return [added | {"id": str(snowflake())} | command for command in body]

    def member(self, body, uploads, guild, user):
        guild, user = self._state.guilds.get(int(guild)), self._state.users.get(int(user))
        if guild is None or self._state.bot not in guild.members:
            raise ApiError(404, 10004, "Unknown Guild")
        if user not in guild.members:
            raise ApiError(404, 10007, "Unknown Member")
        return payloads.whole_member(guild, user)

    def fetch_channel(self, body, uploads, channel):
        return payloads.channel(self._channel(channel, P.VIEW))

    def typing(self, body, uploads, channel):
        self._writable(channel).typing_count += 1

    def open_thread(self, body, uploads, channel):
        parent = self._channel(channel, P.CREATE_THREADS)
        require(parent.type == TEXT and body["type"] == THREAD, "not a public thread in a channel")
        rules.fits(body["name"], 100, "name")
        return payloads.channel(self._state.open_thread(parent, self._state.bot, body["name"]))

    def send(self, body, uploads, channel):
        state, channel = self._state, self._writable(channel)
        require_permission(channel, state.bot, P.ATTACH_FILES if uploads else P.VIEW)
        rules.fits(str(body.get("nonce", "")), 25, "nonce", least=0)
        nonce = body.get("enforce_nonce") and body.get("nonce")
        if (message := state.by_nonce.get(nonce)) is None:
            message = Message(channel, state.bot, reply_to=self._target(channel, body))
            state.post(state.fill(message, body, uploads), body.get("allowed_mentions"))
        if nonce:
            state.by_nonce[nonce] = message
        return payloads.message(state, message)

    def history(self, body, uploads, channel):
        """The oldest messages after an id, newest first. The body holds the query."""
        messages = self._channel(channel, P.READ_HISTORY).messages
        later = [message for message in messages if message.id > int(body["after"])]
        return [payloads.message(self._state, found) for found in later[: int(body["limit"])][::-1]]

    def fetch(self, body, uploads, channel, message):
        found = _find(self._channel(channel, P.READ_HISTORY), message)
        return payloads.message(self._state, found)

    def edit(self, body, uploads, channel, message):
        state = self._state
        found = self._own(self._channel(channel, P.ATTACH_FILES if uploads else P.VIEW), message)
        state.edit(state.fill(found, body, uploads), body.get("allowed_mentions"))
        return payloads.message(state, found)

    def delete(self, body, uploads, channel, message):
        home = self._channel(channel, P.VIEW)
        if (found := _find(home, message)).author is self._state.bot:
            self._own(home, message)
        else:
            require_permission(home, self._state.bot, P.MANAGE_MESSAGES)
        self._state.delete(found)

    def _channel(self, id_, needed):
        channel = self._state.channel(id_)
        require_permission(channel, self._state.bot, needed)
        return channel

    def _writable(self, id_):
        channel = self._state.channel(id_)
        require(channel.type != FORUM, "a forum has only posts")
        self._channel(id_, P.SEND_IN_THREADS if channel.type == THREAD else P.SEND)
        if channel.locked:
            raise ApiError(403, 160005, "Thread is locked")
        return channel

    def _own(self, channel, id_):
        message = _find(channel, id_)
        if message.author is not self._state.bot:
            raise ApiError(403, 50005, "Cannot edit a message authored by another user")
        if channel.archived:
            raise ApiError(400, 50083, "Thread is archived")
        return message

    def _target(self, channel, body):
        """The message that a new one replies to."""
        if not (reference := body.get("message_reference")):
            return None
        if not channel.permissions(self._state.bot) & P.READ_HISTORY:
            raise ApiError(403, 160002, "Cannot reply without permission to read message history")
        target = channel.by_id.get(int(reference["message_id"]))
        require(target or not reference.get("fail_if_not_exists", True), "Unknown message")
        repliable = not target or target.type in (DEFAULT, SLASH_ANSWER, MENU_ANSWER)
        require(repliable, "Cannot reply to a system message")
        return target


def _find(channel, id_):
    message = channel.by_id.get(int(id_))
    if message is None or message.private:
        raise ApiError(404, 10008, "Unknown Message")
    return message
