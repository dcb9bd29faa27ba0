"""One run: start the bot, send the traffic, wait for the answers, and stop it."""

import asyncio
import contextlib
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from samplecord.config.storage.database import FILE_NAME
from support.discord_server import World

from . import checks
from .cast import cast_characters
from .restarts import RestartedBot
from .traffic import Saboteur, Traffic
from .worker import PID_FILE

_MEMORY_SAMPLES = 10
_PATIENCE_SECONDS = 60
# The restarts fall in this first part, so that the bot is warm again when its memory is measured.
_RESTARTED_SHARE = 0.25


@dataclass(frozen=True)
class Plan:
    """The size of a run, and its faults."""

    messages: int = 10_000
    channels: int = 200
    messages_a_second: float = 30
    # Discord's rate limits and the bot's edits both go this many times as fast as usual.
    pace: float = 3
    # The share of the bot's requests that meet an injected fault.
    fault_rate: float = 0.02
    gateway_drops: int = 20
    worker_kills: int = 10
    # How often the whole bot gets SIGTERM, and how often kill -9. It is then started again.
    terminations: int = 3
    kills: int = 3
    # A message counts as received if the bot was connected for this long after it was sent.
    storing_seconds: float = 2
    # How long Discord waits for an interaction's first response.
    response_seconds: float = 3
    seed: int = 1


@dataclass(frozen=True)
class Result:
    """What a run measured."""

    outcomes: Counter[str]
    half_shown: int
    # The replies that the database still holds to be not yet shown.
    undelivered: int
    leaks: int
    # The messages that webhooks posted, and those of them with a wrong name or avatar.
    by_webhook: int
    miscast: int
    # For each slash command, or None if it was never acknowledged.
    acknowledged_after: list[float | None]
    silent_commands: int
    # The answers to /compare that show its result.
    comparisons: int
    # From each mention to the last change to its reply.
    reply_seconds: list[float]
    # The bot's resident memory after each tenth of the messages.
    megabytes: list[float]
    injected: Counter[str]
    requests: int
    # The 429s that the bot brought on itself.
    over_limit: Counter[str]
    # Requests that broke Discord's rules, errors in the bot's log, and a bad exit code.
    errors: list[str]
    seconds: float


async def run(plan: Plan, folder: Path) -> Result:
    (folder / "samplecord.toml").write_text(f"shutdown_seconds = {5 / plan.pace}\n")
    async with World(plan.pace) as world:
        world.state.response_seconds = plan.response_seconds
        traffic = Traffic(world, plan.channels, plan.seed)
        bot = RestartedBot(world, folder, plan.pace, plan.storing_seconds)
        database = folder / "data" / FILE_NAME
        await cast_characters(world, traffic.channels, database.parent)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(bot.close)
            await bot.start()
            saboteur = Saboteur(world, folder / PID_FILE, plan.fault_rate, plan.seed)
            start = time.monotonic()
            megabytes = await _send(plan, traffic, saboteur, bot)
            await _wait_for_answers(traffic, database, bot)
            seconds = time.monotonic() - start
            await bot.stop(signal.SIGTERM)
    receipts = checks.read_receipts(database, bot.gaps)
    return Result(
        outcomes=Counter(checks.outcomes(traffic.questions, traffic.channels, receipts)),
        half_shown=checks.half_shown(traffic.channels),
        undelivered=receipts.undelivered,
        leaks=checks.leaks(traffic.channels),
        by_webhook=sum(bool(m.webhook) for channel in traffic.channels for m in channel.from_bot),
        miscast=checks.miscast(traffic.channels),
        acknowledged_after=[
            interaction.acknowledged_after
            for interaction in world.state.interactions.values()
            if interaction.acknowledged_after or not receipts.may_have_missed(interaction)
        ],
        silent_commands=len(checks.unanswered(traffic.commands, receipts)),
        comparisons=sum(bool(command.files) for command in traffic.commands),
        reply_seconds=checks.reply_seconds(traffic.questions, traffic.channels),
        megabytes=megabytes,
        injected=world.faults.injected,
        requests=world.server.requests.total(),
        over_limit=world.state.limits.exceeded,
        errors=[*world.state.mistakes, *bot.errors],
        seconds=seconds,
    )


async def _send(plan: Plan, traffic: Traffic, saboteur: Saboteur, bot: RestartedBot) -> list[float]:
    """Send every message, with the faults between them. Returns the samples of memory."""

    def moments(count: int) -> set[int]:
        return {int((n + 0.5) * plan.messages / count) for n in range(count)}

    drops, kills, stops = moments(plan.gateway_drops), moments(plan.worker_kills), _stops(plan)
    restart: asyncio.Task[None] | None = None
    due, megabytes = time.monotonic(), []
    for number in range(1, plan.messages + 1):
        due += 1 / plan.messages_a_second
        await asyncio.sleep(due - time.monotonic())
        is_sampled = number * _MEMORY_SAMPLES >= (len(megabytes) + 1) * plan.messages
        # People go on writing to a bot that is shutting down, and wait for one that is off.
        if restart and (restart.done() or bot.is_off or number in stops or is_sampled):
            await restart
            restart, due = None, time.monotonic()
        if is_sampled:
            megabytes.append(await _resident_megabytes(bot.pid))
        if number in drops:
            saboteur.drop_gateway()
        if number in kills and not restart:
            saboteur.kill_worker()
        bot.watch()
        await traffic.send_next()
        if number in stops:
            restart = asyncio.create_task(bot.restart(stops[number]))
    if restart:
        await restart
    return megabytes


def _stops(plan: Plan) -> dict[int, signal.Signals]:
    """The signals for the whole bot, by the number of the message after which each is sent."""
    signals = [signal.SIGTERM] * plan.terminations + [signal.SIGKILL] * plan.kills
    numbers = range(plan.messages // 20, int(plan.messages * _RESTARTED_SHARE))
    return dict(zip(random.Random(plan.seed).sample(numbers, len(signals)), signals, strict=True))


async def _wait_for_answers(traffic: Traffic, database: Path, bot: RestartedBot) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        receipts = checks.read_receipts(database, bot.gaps)
        outcomes = set(checks.outcomes(traffic.questions, traffic.channels, receipts))
        is_silent = checks.unanswered(traffic.commands, receipts)
        if outcomes <= set(checks.ACCEPTABLE) and not (is_silent or receipts.undelivered):
            return
        await asyncio.sleep(0.25)


async def _resident_megabytes(pid: int) -> float:
    ps = await asyncio.create_subprocess_exec(
        "ps", "-o", "rss=", "-p", str(pid), stdout=asyncio.subprocess.PIPE
    )
    return int((await ps.communicate())[0]) / 1024
