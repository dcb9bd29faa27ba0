"""The driver: what people and admins do in Discord, as a test says it.

Setting things up is synchronous. What a person does is awaited, and returns once the bot has dealt
with it, unless it is given `wait=False`.
"""

import asyncio
import time

from . import command_data, payloads
from .addresses import point_client_at
from .entities import (
    AUTOCOMPLETE,
    COMMAND,
    COMPONENT,
    DEFAULT,
    DM,
    MODAL_SUBMIT,
    TEXT,
    THREAD,
    Attachment,
    Channel,
    Guild,
    Interaction,
    Message,
    Role,
    User,
    Webhook,
)
from .entities import Permission as P
from .server import Server
from .state import State

_EVERYONE_MAY = (
    (P.VIEW | P.SEND | P.READ_HISTORY)
    | (P.EMBED_LINKS | P.ATTACH_FILES)
    | (P.CREATE_THREADS | P.SEND_IN_THREADS)
)


async def until(condition, seconds=60):
    """Wait for the condition to give something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Still waiting after {seconds} s"
        await asyncio.sleep(0.002)
    return result


class World:
    """It starts with one server, where ana manages channels and ben and cho are plain members."""

    def __init__(self, pace=1):
        """Rate limits pass `pace` times as fast as Discord's."""
        self.state = state = State(pace)
        self.server = Server(state)
        self.bot, self.owner = state.bot, state.owner
        self.faults, self.gateway = state.faults, state.gateway
        self.guild = self.add_guild("Home")
        self.general, self.random = self.add_channel("general"), self.add_channel("random")
        self.moderators = self.add_role("Moderators", P.MANAGE_CHANNELS)
        self.ana = self.add_member("Ana", self.moderators)
        self.ben, self.cho = self.add_member("Ben"), self.add_member("Cho")
        self.guild.members[self.owner] = []

    async def __aenter__(self):
        await self.server.start()
        point_client_at(self.server.port)
        return self

    async def __aexit__(self, *error):
        point_client_at(None)
        await self.server.close()

    async def settle(self):
        """Wait until the bot is idle. Only a bot in this process can be asked: see `RunningBot`."""
        raise NotImplementedError("Give wait=False, and use until().")

    def add_guild(self, name, bot_may=0, **traits):
        """`bot_may` is what the bot may do there beyond what everyone may."""
        guild = Guild(name, **traits)
        own_role = Role(self.bot.name, bot_may, bot=self.bot)
        guild.roles = [Role("@everyone", _EVERYONE_MAY, id=guild.id), own_role]
        guild.members[self.bot] = [own_role]
        self.state.guilds[guild.id] = guild
        self.gateway.dispatch("GUILD_CREATE", payloads.guild(self.state, guild), guild)
        return guild

    def add_channel(self, name, guild=None, type=TEXT, category=None):
        channel = Channel(name, guild or self.guild, type, category)
        self.state.channels[channel.id] = channel
        self.state.tell(channel, "CHANNEL_CREATE", payloads.channel(channel))
        return channel

    def add_role(self, name, permissions=0, guild=None):
        guild, role = guild or self.guild, Role(name, permissions)
        guild.roles.append(role)
        event = {"guild_id": str(guild.id), "role": payloads.role(role)}
        self.gateway.dispatch("GUILD_ROLE_CREATE", event, guild)
        return role

    def add_user(self, name, is_bot=False):
        """Someone who is in no server."""
        user = User(name, is_bot)
        self.state.users[user.id] = user
        return user

    def add_member(self, name, *roles, guild=None, is_bot=False):
        user = self.add_user(name, is_bot)
        (guild or self.guild).members[user] = list(roles)
        return user

    def add_thread(self, user, channel, name="a thread", start=None):
        return self.state.open_thread(channel, user, name, start)

    def add_webhook(self, channel, creator):
        return self.state.add_webhook(Webhook(channel, "A webhook", creator))

    def delete_webhook(self, webhook):
        """Its messages stay."""
        del self.state.webhooks[webhook.id]
        webhook.channel.webhooks.remove(webhook)

    def dm(self, user):
        channels = self.state.channels
        channel = next((c for c in channels.values() if c.type == DM and c.owner is user), None)
        channel = channel or Channel(user.name, None, DM, owner=user)
        return channels.setdefault(channel.id, channel)

    def overwrite(self, channel, user, grant=0, deny=0):
        channel.granted[user], channel.denied[user] = grant, deny
        self.gateway.dispatch("CHANNEL_UPDATE", payloads.channel(channel), channel.guild)

    async def say(
        self,
        user,
        channel,
        text="",
        *,
        files=(),
        reply_to=None,
        ping=True,
        wait=True,
        type=DEFAULT,
        **extra,
    ):
        """Returns the person's message. Files are (name, bytes). `extra` joins the payload."""
        message = Message(channel, user, text, type, reply_to=reply_to, extra=extra)
        message.files = [Attachment(*file) for file in files]
        if channel.type == THREAD and channel.parent.type != TEXT and not channel.by_id:
            message.id = channel.id
        self.state.post(message, {"parse": ["users", "roles", "everyone"], "replied_user": ping})
        return await self._then(message, wait)

    async def relay(self, creator, channel, name, text, *, files=(), embeds=(), wait=True):
        """Post under any name through the creator's webhook, as proxies and bridges do."""
        home = channel.parent if channel.type == THREAD else channel
        webhook = next((each for each in home.webhooks if each.creator is creator), None)
        webhook = webhook or self.add_webhook(home, creator)
        message = Message.by_webhook(webhook, channel, name, text)
        message.files, message.embeds = [Attachment(*file) for file in files], list(embeds)
        return await self._then(self.state.post(message), wait)

    async def mention(self, user, channel, text="", **options):
        return await self.say(user, channel, f"{self.bot.mention} {text}".strip(), **options)

    async def ask(self, user, channel, text="", **options):
        """Mention the bot, and return its reply. Of a split reply, that is the first part."""
        (reply,) = self.replies_to(await self.mention(user, channel, text, **options))
        return reply

    def replies_to(self, message):
        return [reply for reply in message.channel.from_bot if reply.reply_to is message]

    async def edit(self, message, text, wait=True):
        message.content = text
        self.state.edit(message)
        return await self._then(message, wait)

    async def delete(self, *messages, wait=True):
        self.state.delete(*messages)
        await self._then(None, wait)

    async def delete_channel(self, channel, wait=True):
        for known in list(self.state.channels.values()):
            if known is channel or (known.type == THREAD and known.parent is channel):
                del self.state.channels[known.id]
        event = "THREAD_DELETE" if channel.type == THREAD else "CHANNEL_DELETE"
        self.state.tell(channel, event, payloads.channel(channel))
        await self._then(None, wait)

    async def remove_bot(self, guild, wait=True):
        del guild.members[self.bot]
        self.gateway.dispatch("GUILD_DELETE", {"id": str(guild.id)}, guild)
        await self._then(None, wait)

    async def slash(self, user, channel, command, /, wait=True, **options):
        """Returns the interaction, with its `.text`, `.messages`, `.files` and `.modal`."""
        data = command_data.slash(self.state, channel, command, options)
        return await self._interact(Interaction(COMMAND, user, channel, data), wait)

    async def complete(self, user, channel, command, option, /, **typed):
        """The values that autocomplete offers for the option."""
        data = command_data.slash(self.state, channel, command, {option: ""} | typed, option)
        interaction = await self._interact(Interaction(AUTOCOMPLETE, user, channel, data), True)
        return [choice["value"] for choice in interaction.choices]

    async def menu(self, user, message, name, wait=True):
        """Choose one of the bot's entries under Apps in a message's menu."""
        data = command_data.message_menu(self.state, name, message)
        return await self._interact(Interaction(COMMAND, user, message.channel, data), wait)

    async def press(self, user, message, label, wait=True):
        (button,) = [control for control in message.controls if control.get("label") == label]
        return await self._use(user, message, button, {}, wait)

    async def select(self, user, message, *values, index=0, wait=True):
        """Choose options by value, in the message's first select menu or the one at `index`."""
        select = [control for control in message.controls if control["type"] == 3][index]
        assert set(values) <= {option["value"] for option in select["options"]}
        return await self._use(user, message, select, {"values": list(values)}, wait)

    async def submit(self, opened, *texts, wait=True):
        """Fill in and send the modal that an interaction opened."""
        data = command_data.modal_submission(opened, texts)
        submission = Interaction(MODAL_SUBMIT, opened.user, opened.channel, data, opened.source)
        return await self._interact(submission, wait)

    async def send_interaction(self, kind, user, channel, data, message=None):
        """Send any data, as an app does that shows an older registration or an older message."""
        return await self._interact(Interaction(kind, user, channel, data, message), True)

    async def _use(self, user, message, control, data, wait):
        assert not control.get("disabled") and not message.deleted
        data = {"custom_id": control["custom_id"], "component_type": control["type"], **data}
        return await self._interact(
            Interaction(COMPONENT, user, message.channel, data, message), wait
        )

    async def _interact(self, interaction, wait):
        self.state.interactions[interaction.token] = interaction
        payload = payloads.interaction(self.state, interaction)
        self.gateway.dispatch("INTERACTION_CREATE", payload, interaction.channel.guild)
        return await self._then(interaction, wait)

    async def _then(self, result, wait):
        if wait:
            await self.settle()
        return result
