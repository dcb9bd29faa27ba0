"""One run: start the bot, send the traffic, wait for the answers, and stop it."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support.discord_process import BotProcess, bot_process
from support.discord_server import World
from support.discord_server.entities import time_of

from . import checks
from .traffic import Saboteur, Traffic
from .worker import PID_FILE

_ROOT = Path(__file__).parents[2]
_MEMORY_SAMPLES = 10
_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Plan:
    messages: int = 5000
    channels: int = 200
    messages_a_second: float = 30
    # Discord's rate limits and the bot's edits both go this many times as fast as usual.
    pace: float = 3
    # The share of the bot's requests that meet an injected fault.
    fault_rate: float = 0.02
    gateway_drops: int = 20
    worker_kills: int = 10
    # How long Discord waits for an interaction's first response.
    response_seconds: float = 3
    seed: int = 1


@dataclass(frozen=True)
class Result:
    outcomes: Counter[str]
    leaks: int
    # For each slash command, or None if it was never acknowledged.
    acknowledged_after: list[float | None]
    silent_commands: int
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
    async with World(plan.pace) as world:
        world.state.response_seconds = plan.response_seconds
        traffic = Traffic(world, plan.channels, plan.seed)
        async with bot_process(
            world, folder, str(plan.pace), path=[_ROOT], launcher=f"{__package__}.launch"
        ) as bot:
            await bot.until(lambda: world.gateway.is_connected)
            saboteur = Saboteur(world, folder / PID_FILE, plan.fault_rate, plan.seed)
            start = time.monotonic()
            megabytes = await _send(plan, traffic, saboteur, bot)
            await _wait_for_answers(traffic)
            seconds = time.monotonic() - start
            bot.process.terminate()
            code = await bot.process.wait()
    logged = [line for line in bot.output.splitlines() if "ERROR" in line or "Traceback" in line]
    return Result(
        outcomes=Counter(checks.outcomes(traffic.questions, traffic.channels)),
        leaks=checks.leaks(traffic.channels),
        acknowledged_after=[one.acknowledged_after for one in world.state.interactions.values()],
        silent_commands=sum(not command.text for command in traffic.commands),
        reply_seconds=[
            (reply.edited or time_of(reply.id)) - time_of(reply.reply_to.id)
            for channel in traffic.channels
            for reply in channel.from_bot
            if reply.reply_to
        ],
        megabytes=megabytes,
        injected=world.faults.injected,
        requests=world.server.requests.total(),
        over_limit=world.state.limits.exceeded,
        errors=[*world.state.mistakes, *logged, *([f"exit code {code}"] if code else [])],
        seconds=seconds,
    )


async def _send(plan: Plan, traffic: Traffic, saboteur: Saboteur, bot: BotProcess) -> list[float]:
    def moments(count: int) -> set[int]:
        return {int((n + 0.5) * plan.messages / count) for n in range(count)}

    drops, kills = moments(plan.gateway_drops), moments(plan.worker_kills)
    start, megabytes = time.monotonic(), []
    for number in range(1, plan.messages + 1):
        await asyncio.sleep(start + number / plan.messages_a_second - time.monotonic())
        if number in drops:
            saboteur.drop_gateway()
        if number in kills:
            saboteur.kill_worker()
        await traffic.send_next()
        if number * _MEMORY_SAMPLES >= (len(megabytes) + 1) * plan.messages:
            megabytes.append(await _resident_megabytes(bot.process.pid))
    return megabytes


async def _wait_for_answers(traffic: Traffic) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        outcomes = set(checks.outcomes(traffic.questions, traffic.channels))
        if outcomes <= set(checks.ACCEPTABLE) and all(one.text for one in traffic.commands):
            return
        await asyncio.sleep(0.25)


async def _resident_megabytes(pid: int) -> float:
    ps = await asyncio.create_subprocess_exec(
        "ps", "-o", "rss=", "-p", str(pid), stdout=asyncio.subprocess.PIPE
    )
    return int((await ps.communicate())[0]) / 1024
