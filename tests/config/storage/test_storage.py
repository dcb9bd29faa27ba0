"""The database: what it survives, what it refuses, and what deletion leaves."""

import contextlib
import dataclasses
import random
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from samplecord.config.schema import Config
from samplecord.config.storage.database import FILE_NAME, StorageError
from samplecord.config.storage.location import Location
from samplecord.config.storage.storage import Storage
from samplecord.config.storage.turn import Attachment, Turn

CHANNEL = Location("root", "server", "channel")
THREAD = dataclasses.replace(CHANNEL, thread="thread")
WRITER = [sys.executable, Path(__file__).with_name("writer.py")]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and limits")


def opened(folder, front_end="terminal"):
    storage = Storage(folder, front_end)
    storage.aclose = storage.close
    return contextlib.aclosing(storage)


async def exchange(storage, location, text, author="ana", **fields):
    question = Turn(role="user", author=author, speaker=author, text=text, **fields)
    reply = await storage.turns.add_exchange(location, question, None, "Bot")
    await storage.turns.finish(dataclasses.replace(reply, status="done", text=f"Re: {text}"))


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


async def assert_sound_and_holds(folder, confirmed):
    async with opened(folder) as storage:
        assert storage.database.connection.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        settings = await storage.settings.resolve(Location("root", "server", "kept"), Config())
        turns = (await storage.turns.history("kept", 10**8)).turns
    assert settings.seed in (confirmed[-1], confirmed[-1] + 1)
    assert set(confirmed) <= {int(turn.text) for turn in turns if turn.role == "assistant"}


@posix_only
async def test_the_folder_and_its_files_are_private(tmp_path):
    async with opened(tmp_path / "data") as storage:
        await exchange(storage, CHANNEL, "Hi")
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")}
    assert modes.pop("data") == 0o700
    assert set(modes.values()) == {0o600} and f"{FILE_NAME}-wal" in modes


async def test_a_newer_database_is_refused_untouched(tmp_path):
    path = tmp_path / FILE_NAME
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = path.read_bytes()
    with pytest.raises(StorageError, match="newer samplecord"):
        Storage(tmp_path, "terminal")
    assert path.read_bytes() == before


async def test_a_damaged_database_is_named_and_kept(tmp_path):
    (tmp_path / FILE_NAME).write_text("Not a database. " * 100)
    with pytest.raises(StorageError, match=r"damaged.*Restore a backup"):
        Storage(tmp_path, "terminal")
    assert (tmp_path / FILE_NAME).read_text() == "Not a database. " * 100


async def test_a_second_bot_is_refused_but_the_terminal_may_run_beside_it(tmp_path):
    async with opened(tmp_path, "discord") as bot, opened(tmp_path, "terminal") as terminal:
        with pytest.raises(StorageError, match=r"Another samplecord \(discord\)"):
            Storage(tmp_path, "discord")
        await exchange(bot, CHANNEL, "Hi")
        await exchange(terminal, Location("terminal", "own", "general"), "Hello")
        await terminal.delete.conversation("general")
        assert len((await bot.turns.history("channel", 100)).turns) == 2
        assert b"Hello" not in everything_in(tmp_path)


@pytest.mark.slow
@posix_only
async def test_a_kill_at_any_moment_loses_nothing_that_was_confirmed(tmp_path):
    moments = random.Random(1)
    confirmed = []
    for run in range(10):
        with subprocess.Popen([*WRITER, tmp_path, f"{run}000"], stdout=subprocess.PIPE) as writer:
            confirmed.append(int(writer.stdout.readline()))
            time.sleep(moments.uniform(0, 0.05))
            writer.kill()
            # The kill may have cut the last line short.
            confirmed += map(int, writer.stdout.read().split(b"\n")[:-1])
        await assert_sound_and_holds(tmp_path, confirmed)


@pytest.mark.slow
@posix_only
async def test_a_full_disk_gives_a_clear_message_and_no_corruption(tmp_path):
    ran = subprocess.run([*WRITER, tmp_path, "0", "250000"], capture_output=True, text=True)
    assert "disk is full, so this was not saved" in ran.stderr and "Traceback" not in ran.stderr
    await assert_sound_and_holds(tmp_path, list(map(int, ran.stdout.split())))


DELETIONS = {
    "message": lambda storage: storage.delete.messages([7]),
    "person": lambda storage: storage.delete.person("ben", "dm:ben"),
    "channel": lambda storage: storage.delete.location("channel"),
    "server": lambda storage: storage.delete.location("server"),
    "age": lambda storage: storage.delete.older_than(time.time() - 60),
}


@pytest.mark.parametrize("how", DELETIONS)
async def test_deleted_text_is_gone_from_the_files_with_a_threads_copy(tmp_path, how):
    elsewhere = Location("root", "other server", "elsewhere")
    file = Attachment(1, "notes.txt", "swordfish " * 2000)
    secret = Turn(role="user", author="ben", speaker="Ben", text="swordfish", message_ids=(7,))
    secret = dataclasses.replace(secret, created=time.time() - 120, attachments=(file,))
    async with opened(tmp_path) as storage:
        await storage.turns.add_exchange(CHANNEL, secret, None, "Bot")
        await storage.turns.open_thread(THREAD, secret, inherit_tokens=10_000)
        for number in range(20):
            await exchange(storage, elsewhere, f"Kept {number}. " * 40)
        assert (await storage.turns.history("thread", 10_000)).turns[0].text == "swordfish"
        assert b"swordfish" in everything_in(tmp_path)
        await DELETIONS[how](storage)
        assert b"swordfish" not in everything_in(tmp_path)
        assert len((await storage.turns.history("elsewhere", 10_000)).turns) == 40


async def test_reading_the_history_takes_the_same_work_however_much_is_stored(tmp_path):
    """Counts SQLite's instructions. benchmarks/history.py has the times."""
    async with opened(tmp_path) as storage:
        connection = storage.database.connection
        work = []
        await exchange(storage, CHANNEL, "A turn of a usual length, more or less.")
        for doublings in (8, 5):
            for _ in range(doublings):
                connection.execute(
                    "INSERT INTO turns SELECT NULL, conversation, role, author, speaker, created, "
                    "status, refers_to, text, attachments, reasoning, record, appearance, writer, "
                    "version_key, is_alias FROM turns"
                )
            ticks = []
            connection.set_progress_handler(lambda ticks=ticks: ticks.append(1), 10)
            assert (await storage.turns.history("channel", 1024)).has_more
            connection.set_progress_handler(None, 0)
            work.append(len(ticks))
    assert work[1] == pytest.approx(work[0], rel=0.05)
