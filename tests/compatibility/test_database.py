"""A database that release 0.1.0 wrote opens whole.

release_0_1_0/samplecord.db has rows in every table. Beside it is what that release showed of it:
storage.json through its storage layer, chat.json through `samplecord chat --json`, and export.json
through /export. None of these files is ever written again.
"""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

from samplecord.bot.chat.deliveries import INTERRUPTED, Deliveries
from samplecord.config.schema import Config
from samplecord.config.storage.location import Location
from samplecord.config.storage.storage import Storage
from support.command_line import run
from support.models import SMOL

RELEASE = Path(__file__).with_name("release_0_1_0")
# The records also show what a channel inherited, and the default penalty has changed since.
RELEASE_DEFAULTS = Config.model_construct(
    _fields_set=set(),
    pipeline="temperature(0.7) -> repetition_penalty(1.1) -> top_k(50) -> top_p(0.9)"
    " -> multinomial",
)


def recorded(name):
    return json.loads((RELEASE / name).read_text(encoding="utf-8"))


def as_recorded(value, record):
    """The value as JSON, without the fields that later releases have added."""
    if dataclasses.is_dataclass(value):
        return {name: as_recorded(getattr(value, name), old) for name, old in record.items()}
    if isinstance(value, tuple):
        return [as_recorded(item, old) for item, old in zip(value, record, strict=True)]
    if isinstance(value, dict):
        return {name: value[name] for name in record}
    return value


@pytest.fixture
def data_dir(tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(RELEASE / "samplecord.db", tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture
async def storage(data_dir):
    storage = Storage(data_dir, "terminal")
    yield storage
    await storage.close()


async def test_every_turn_is_whole(storage):
    for shown in recorded("storage.json")["locations"]:
        conversation = Location(**shown["location"]).conversation
        for turn in shown["turns"]:
            assert as_recorded(await storage.turns.get(conversation, turn["id"]), turn) == turn
            for message in turn["message_ids"]:
                assert (await storage.turns.by_message(conversation, message)).id == turn["id"]
        history = await storage.turns.history(conversation, 4096)
        assert [turn.id for turn in history.turns] == shown["history"]
        assert list(history.quoted) == shown["quoted"]


async def test_settings_saved_items_and_undo_history_are_whole(storage):
    for shown in recorded("storage.json")["locations"]:
        location = Location(**shown["location"])
        settings = await storage.settings.resolve(location, RELEASE_DEFAULTS)
        assert as_recorded(settings, shown["settings"]) == shown["settings"]
        for kind, items in shown["saved"].items():
            assert await storage.settings.saved(location, kind) == items
        earlier = []
        while await storage.settings.undo_pipeline(location):
            earlier.append((await storage.settings.resolve(location, RELEASE_DEFAULTS)).pipeline)
        assert earlier == shown["undo"]


async def test_unfinished_replies_and_typed_lines_are_found(storage):
    shown = recorded("storage.json")
    assert await storage.typed_lines.all() == shown["typed_lines"]
    (rewrite, old_answer), (pending, interrupted) = await Deliveries(storage).unfinished(
        "discord:1"
    )
    assert [rewrite.turn] == shown["rewrites"]
    assert (rewrite.conversation, rewrite.progress.messages) == ("channel:20", [1002, 1003])
    assert (old_answer.text, old_answer.notes) == ("It is a greeting.", [INTERRUPTED])
    assert (pending.conversation, pending.progress.messages) == ("channel:30", [1005])
    assert pending.progress.reply_to == 1004
    assert (interrupted.turn.status, interrupted.notes) == ("interrupted", [INTERRUPTED])
    assert not await Deliveries(storage).unfinished("discord:2")


@pytest.mark.slow
def test_the_program_shows_what_the_release_showed(data_dir):
    shown = recorded("chat.json")
    lines = ["/export", "/replay", *(line["typed"] for line in shown)]
    typed = "".join(f"{line}\n" for line in lines).encode()
    done = run(data_dir.parent, "chat", "--json", "--model", SMOL, typed=typed)
    assert done.returncode == 0, done.stderr
    _, replay, *answers = map(json.loads, done.stdout.splitlines())

    # A later release may add lines, such as a new setting or a new built-in preset.
    for old, answer in zip(shown, answers, strict=True):
        old_lines = old["message"].splitlines()
        assert [line for line in answer["message"].splitlines() if line in old_lines] == old_lines

    exported = json.loads((data_dir.parent / "samplecord-export.json").read_text(encoding="utf-8"))
    assert exported == recorded("export.json")
    # The branch keeps its first two tokens. The rest depends on the machine's arithmetic.
    assert replay["text"].startswith("Là") and replay["seed"] == 7
