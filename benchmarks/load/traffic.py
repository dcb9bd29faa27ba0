"""The people, and the faults that they meet."""

import contextlib
import os
import random
import signal
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support.discord_server import Fault, Permission, World
from support.discord_server.entities import Channel, Interaction, Message, User

_FAULTY_ROUTES = ("send", "edit", "typing", "delete", "respond", "edit_response", "follow_up")
_FAULTY_ROUTES += ("list_webhooks", "create_webhook", "modify_webhook", "history")
_FAULTY_ROUTES += ("execute_webhook", "fetch_by_webhook", "edit_by_webhook", "delete_by_webhook")
_FAULTS = [
    *(Fault(status, late=late) for status in (500, 502, 503, 0) for late in (False, True)),
    *[Fault(429, retry_after=0.3)] * 7,
    Fault(429, retry_after=0.3, is_global=True),
]
_DUPLICATES = 0.05
_CHANNELS_PER_SERVER = 10
_PEOPLE_PER_SERVER = 50
# The traffic repeats after this many messages. The other numbers are positions in that round.
_ROUND = 500
_CROWD = range(20, 50)
_FLOOD = range(80, 100)
_HEAVY_MEMBER = 120
HEAVIEST_PIPELINE = " -> ".join(["typical(0.99999)"] * 63)


@dataclass(frozen=True)
class Question:
    """A message that asks the model."""

    number: int
    channel: Channel
    # A mention, or a use of /ask.
    sent: Message | Interaction


class Traffic:
    """The servers and their people, and what those send."""

    def __init__(self, world: World, channels: int, seed: int) -> None:
        self._world = world
        self._random = random.Random(seed)
        self._people: dict[Channel, list[User]] = {}
        self.questions: list[Question] = []
        self.commands: list[Interaction] = []
        while len(self._people) < channels:
            self._add_server(min(_CHANNELS_PER_SERVER, channels - len(self._people)))
        self.channels = list(self._people)

    async def send_next(self) -> None:
        """One question in ten is an /ask, and every tenth comes with another command."""
        world, number = self._world, len(self.questions)
        index, person = self._next_sender(number)
        channel, text = self.channels[index], f"c{index}m{number}"
        admin = self._people[channel][0]
        if number % _ROUND == _HEAVY_MEMBER:
            await self._send_heavy_commands(person, channel)
        if self._random.random() < 0.1:
            sent = await world.slash(person, channel, "ask", prompt=text, wait=False)
        else:
            sent = await world.mention(person, channel, text, wait=False)
        self.questions.append(Question(number, channel, sent))
        if number % 10 == 0:
            name, options = self._random.choice(
                [
                    ("settemp", {"value": "0.9"}),
                    ("setsystem", {"value": f"c{index}"}),
                    ("settings", {}),
                ]
            )
            self.commands.append(await world.slash(admin, channel, name, wait=False, **options))

    def _next_sender(self, number: int) -> tuple[int, User]:
        """The index of a channel, and who writes there. The last channel is the heavy member's."""
        position, last = number % _ROUND, len(self.channels) - 1
        if position in _FLOOD:
            # One person sends them all, and so meets the limits.
            return 0, self._people[self.channels[0]][0]
        if position in _CROWD:
            index = (1 + number // _ROUND) % last
            return index, self._people[self.channels[index]][1 + position - _CROWD.start]
        if position == _HEAVY_MEMBER:
            return last, self._people[self.channels[last]][0]
        index = self._random.randrange(last)
        return index, self._random.choice(self._people[self.channels[index]][1:])

    async def _send_heavy_commands(self, person: User, channel: Channel) -> None:
        compared = f"{HEAVIEST_PIPELINE} | {HEAVIEST_PIPELINE} -> greedy"
        for name, options in [
            ("pipeline set", {"text": HEAVIEST_PIPELINE}),
            ("compare", {"pipelines": compared, "prompt": "Anything"}),
        ]:
            sent = await self._world.slash(person, channel, name, wait=False, **options)
            self.commands.append(sent)

    def _add_server(self, channels: int) -> None:
        world = self._world
        guild = world.add_guild("A server")
        people = [world.add_member(f"Person {n}", guild=guild) for n in range(_PEOPLE_PER_SERVER)]
        guild.members[people[0]].append(world.add_role("Admins", Permission.ADMINISTRATOR, guild))
        self._people |= {world.add_channel("chat", guild): people for _ in range(channels)}


class Saboteur:
    """Makes requests fail, repeats events, drops the gateway and kills the worker."""

    def __init__(self, world: World, pid_file: Path, fault_rate: float, seed: int) -> None:
        self._world, self._pid_file, self._fault_rate = world, pid_file, fault_rate
        self._random = random.Random(seed)
        self._done: Counter[str] = world.faults.injected
        world.faults.source = self._fault
        world.faults.duplicate = self._duplicate

    def drop_gateway(self) -> None:
        gateway = self._world.gateway
        ways = (gateway.drop, lambda: gateway.drop(4000), gateway.ask_to_reconnect)
        if gateway.is_connected:
            ways[self._done["gateway drop"] % len(ways)]()
            self._done["gateway drop"] += 1

    def kill_worker(self) -> None:
        """The file is removed, so that no process id is ever used twice."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            os.kill(int(self._pid_file.read_text()), signal.SIGKILL)
            self._pid_file.unlink()
            self._done["worker kill"] += 1

    def _fault(self, route: str) -> Fault | None:
        strikes = route in _FAULTY_ROUTES and self._random.random() < self._fault_rate
        return self._random.choice(_FAULTS) if strikes else None

    def _duplicate(self, event: str) -> bool:
        return self._random.random() < _DUPLICATES
