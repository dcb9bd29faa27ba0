"""A short load run, with no check on time, and proof that its checks can fail."""

import math
import sys

import pytest

from benchmarks.load import checks
from benchmarks.load.run import Plan, run
from benchmarks.load.script import reply_to
from benchmarks.load.traffic import Question
from support.discord_server import World
from support.discord_server.entities import Message


@pytest.mark.skipif(sys.platform == "win32", reason="It uses SIGKILL and ps")
@pytest.mark.slow
async def test_under_faults_every_message_gets_one_outcome_in_its_own_channel(tmp_path):
    sizes = {"messages": 150, "channels": 20, "gateway_drops": 3, "worker_kills": 2}
    sizes |= {"terminations": 1, "kills": 1, "storing_seconds": 10}
    plan = Plan(**sizes, messages_a_second=75, pace=10, fault_rate=0.04, response_seconds=600)
    result = await run(plan, tmp_path)
    assert set(result.outcomes) <= set(checks.ACCEPTABLE) and result.outcomes[checks.ANSWERED]
    assert not result.half_shown and not result.undelivered and result.comparisons
    assert not result.leaks and not result.errors and not result.silent_commands
    assert result.by_webhook and not result.miscast
    assert None not in result.acknowledged_after
    assert {"429", "duplicate", "gateway drop", "worker kill", "SIGTERM", "SIGKILL"} <= set(
        result.injected
    )


WHOLE = " ".join(reply_to(["c0m0"]))


@pytest.mark.parametrize(
    ("texts", "button", "outcome", "leaks"),
    [
        ([WHOLE], "Regenerate", checks.ANSWERED, 0),
        ([], "Regenerate", "not answered", 0),
        ([WHOLE, WHOLE], "Regenerate", "answered twice", 0),
        ([WHOLE], "Stop", "unfinished", 0),
        (["m0w0 m0w1"], "Regenerate", "cut short", 0),
        (["m0w0\n-# Interrupted by a restart."], "Regenerate", checks.STOPPED, 0),
        (["m0w0 m0w0"], "Regenerate", "garbled", 0),
        ([" ".join(reply_to(["c7m3", "c0m0"]))], "Regenerate", checks.ANSWERED, 1),
    ],
)
def test_the_checks_notice_what_is_wrong(texts, button, outcome, leaks):
    world = World()
    question = Question(0, world.general, Message(world.general, world.ben, "c0m0"))
    row = {"components": [{"type": 2, "label": button}]}
    for text in texts:
        reply = Message(question.channel, world.bot, text, components=[row], reply_to=question.sent)
        world.state.post(reply)
    assert checks.outcomes([question], [world.general], checks.Receipts()) == [outcome]
    assert checks.half_shown([world.general]) == (1 if button == "Stop" else 0)
    assert checks.leaks([world.general]) == leaks


@pytest.mark.parametrize(
    ("stored", "gap", "outcome"),
    [
        ({}, (0, math.inf), checks.MISSED),
        ({2: 0}, (0, math.inf), "not answered"),
        ({}, (0, 1), "not answered"),
    ],
)
def test_silence_is_excused_only_near_a_stop_and_if_nothing_was_stored(stored, gap, outcome):
    world = World()
    question = Question(0, world.general, Message(world.general, world.ben, "c0m0"))
    assert checks.outcomes([question], [world.general], checks.Receipts(stored, [gap])) == [outcome]
