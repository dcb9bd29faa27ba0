"""When deleted text leaves the files, also on a disk that is nearly full."""

import asyncio
import contextlib
import sqlite3

import pytest

from samplecord.bot.app import retention
from support.discord_server import until

resource = pytest.importorskip("resource")


@pytest.fixture
async def quick_retries(monkeypatch, bot):
    monkeypatch.setattr(retention, "_RETRY_SECONDS", 0.05)
    retrying = asyncio.create_task(retention.retry_deletions_regularly(bot.app))
    yield
    retrying.cancel()


@contextlib.contextmanager
def files_limited_to(size):
    """As a full disk does, this fails the writes that would make a file larger."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def test_deletions_share_a_rewrite_and_only_forgetme_gets_one_at_once(world, bot):
    statements = []
    bot.app.storage.database.connection.set_trace_callback(statements.append)
    asked = [await world.mention(world.ben, world.general, text) for text in ("A", "B", "C")]
    await world.edit(asked[0], f"{world.bot.mention} Z")
    await world.delete(asked[1])
    await world.slash(world.ana, world.general, "reset")
    assert statements.count("VACUUM") == 0
    await retention.expire(bot.app)
    await retention.expire(bot.app)
    assert statements.count("VACUUM") == 1
    await world.mention(world.ben, world.general, "D")
    await world.slash(world.ben, world.general, "forgetme")
    assert statements.count("VACUUM") == 2
    await world.delete(await world.mention(world.ben, world.general, "E"))
    await bot.stop()
    assert statements.count("VACUUM") == 3


@pytest.mark.parametrize(
    ("room", "warning"), [(100_000, "could not be erased"), (1000, "Nothing is deleted yet")]
)
async def test_forgetme_on_a_full_disk_warns_and_is_finished_once_there_is_room(
    quick_retries, world, bot, room, warning
):
    bot.backend.script = lambda request: "Noted."
    for _ in range(8):
        await world.mention(world.cho, world.random, files=[("a.txt", b"porridge " * 3000)])
    await world.mention(world.ben, world.general, "swordfish")
    bot.app.storage.database.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with files_limited_to(room):
        answer = await world.slash(world.ben, world.general, "forgetme")
    assert warning in answer.text and "try again every minute" in answer.text
    await until(lambda: b"swordfish" not in bot.stored_bytes, seconds=20)
    assert b"porridge" in bot.stored_bytes
    world.errors.clear()


async def test_forgetme_warns_while_a_reader_keeps_the_text_in_the_log(quick_retries, world, bot):
    database = bot.app.storage.database
    database.connection.execute("PRAGMA busy_timeout = 0")
    await world.mention(world.ben, world.general, "swordfish")
    with contextlib.closing(sqlite3.connect(database.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM turns").fetchall()
        answer = await world.slash(world.ben, world.general, "forgetme")
        assert "could not be erased" in answer.text
    await until(lambda: b"swordfish" not in bot.stored_bytes, seconds=20)
    world.errors.clear()
