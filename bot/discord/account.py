"""The bot's Discord account: making a client, logging in, and what the developer portal allows."""

from dataclasses import dataclass

import discord

from ...config.language import marked, tr
from .pacing import pacer
from .retries import DELIVERY_ERRORS

# View Channel, Send Messages, Embed Links, Attach Files, Read Message History, Manage Webhooks,
# Create Public Threads and Send Messages in Threads.
_INVITE_PERMISSIONS = 309774633984

BAD_TOKEN = marked(
    "Discord refused DISCORD_TOKEN. In the developer portal, open Bot, choose Reset Token and put "
    "the new token in .env."
)


class DiscordError(Exception):
    """A failure that ends the bot. Its message names the cause and the remedy, on one line."""


@dataclass(frozen=True)
class Account:
    """What Discord says about the application that a token belongs to."""

    name: str
    application_id: int
    owners: frozenset[int]
    # Asking for the intent without the portal's switch would get the connection closed.
    has_content_intent: bool

    @property
    def invite_link(self) -> str:
        permissions = discord.Permissions(_INVITE_PERMISSIONS)
        return discord.utils.oauth_url(self.application_id, permissions=permissions)


def make_client(content_intent: bool, sharded: bool = False) -> discord.Client:
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    client_class = discord.AutoShardedClient if sharded else discord.Client
    return client_class(
        intents=discord.Intents(guilds=True, messages=True, message_content=content_intent),
        allowed_mentions=discord.AllowedMentions.none(),
        # People's messages are kept in the database, where they can be deleted, and nowhere else.
        max_messages=None,
        guild_ready_timeout=0.5,
        http_trace=pacer(),
    )


async def log_in(client: discord.Client, token: str) -> None:
    try:
        await client.login(token)
    except discord.LoginFailure:
        raise DiscordError(tr(BAD_TOKEN)) from None
    except DELIVERY_ERRORS as error:
        reason = " ".join(str(error).split())[:150] or type(error).__name__
        raise DiscordError(
            tr(
                "Discord cannot be reached ({reason}). Check the network, then start again.",
                reason=reason,
            )
        ) from None


async def look_up_account(token: str) -> Account:
    """Check a token and describe its account. It is quick, so it runs before a model is loaded."""
    async with make_client(content_intent=False) as client:
        await log_in(client, token)
        application = client.application or await client.application_info()
        team, flags = application.team, application.flags
        members = team.members if team else []
        owners = [
            member.id
            for member in members
            if member.membership_state == discord.TeamMembershipState.accepted
            and member.role != discord.TeamMemberRole.read_only
        ]
        return Account(
            name=str(client.user),
            application_id=application.id,
            owners=frozenset([application.owner.id, *owners]),
            has_content_intent=flags.gateway_message_content
            or flags.gateway_message_content_limited,
        )
