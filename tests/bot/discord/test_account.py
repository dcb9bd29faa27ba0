"""Who owns the bot."""

from samplecord.bot.discord.account import look_up_account
from support.discord_server import payloads

INVITED, ACCEPTED = 1, 2


async def test_a_team_member_who_is_only_invited_or_may_only_read_is_no_owner(world):
    members = [
        {"user": payloads.user(person), "membership_state": state, "role": role}
        for person, state, role in [
            (world.ana, ACCEPTED, "developer"),
            (world.ben, INVITED, "admin"),
            (world.cho, ACCEPTED, "read_only"),
        ]
    ]
    world.state.team = {"id": "1", "name": "Team", "icon": None, "members": members}
    assert (await look_up_account(world.state.token)).owners == {world.owner.id, world.ana.id}
