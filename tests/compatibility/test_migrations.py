"""The release's database goes through every migration whole, even if the process is killed."""

import contextlib
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from samplecord.config.storage import database
from samplecord.config.storage.location import Location
from samplecord.config.storage.migrations import MIGRATIONS
from samplecord.config.storage.storage import Storage
from samplecord.config.storage.turn import Turn

RELEASED = Path(__file__).with_name("release_0_1_0") / "samplecord.db"


def copied(folder):
    folder.mkdir()
    return Path(shutil.copy(RELEASED, folder))


def query(file, sql):
    with contextlib.closing(sqlite3.connect(file)) as connection:
        return connection.execute(sql).fetchall()


def dump(file):
    """The version, the schema and every row."""
    with contextlib.closing(sqlite3.connect(file)) as connection:
        return connection.execute("PRAGMA user_version").fetchall(), list(connection.iterdump())


async def migrate(file):
    await Storage(file.parent, "terminal").close()
    return file


async def test_every_released_row_survives(tmp_path):
    old, new = copied(tmp_path / "old"), await migrate(copied(tmp_path / "new"))
    assert query(old, "PRAGMA user_version") == [(1,)]
    assert query(new, "PRAGMA user_version") == [(len(MIGRATIONS),)]
    tables = {name for (name,) in query(old, "SELECT name FROM sqlite_master WHERE type = 'table'")}
    for table in tables - {"rewrites", "sqlite_sequence"}:
        columns = ", ".join(column[1] for column in query(old, f"PRAGMA table_info({table})"))
        rows = f"SELECT {columns} FROM {table} ORDER BY {columns}"
        assert query(new, rows) == query(old, rows) != [], table
    assert query(new, "SELECT turn FROM deliveries") == query(old, "SELECT turn FROM rewrites")
    last_id = "SELECT seq FROM sqlite_sequence WHERE name = 'turns'"
    assert query(new, last_id) == query(old, last_id)
    assert query(new, "PRAGMA integrity_check") == [("ok",)]
    assert query(new, "PRAGMA foreign_key_check") == []


async def test_the_result_has_the_schema_of_a_new_database(tmp_path):
    schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
    new = await migrate(tmp_path / "new" / RELEASED.name)
    assert query(await migrate(copied(tmp_path / "old")), schema) == query(new, schema)


async def test_one_migration_at_a_time_gives_the_same(tmp_path, monkeypatch):
    at_once, stepwise = await migrate(copied(tmp_path / "a")), copied(tmp_path / "b")
    for count in range(2, len(MIGRATIONS) + 1):
        monkeypatch.setattr(database, "MIGRATIONS", MIGRATIONS[:count])
        await migrate(stepwise)
    assert dump(stepwise) == dump(at_once)


async def test_a_released_reply_becomes_the_first_of_its_versions(tmp_path):
    file = copied(tmp_path / "data")
    ((conversation, id_),) = query(
        file, "SELECT conversation, id FROM turns WHERE record IS NOT NULL LIMIT 1"
    )
    async with contextlib.AsyncExitStack() as stack:
        storage = Storage(file.parent, "terminal")
        stack.push_async_callback(storage.close)
        released = await storage.turns.get(conversation, id_)
        newer = Turn(role="assistant", author="", speaker="", id=id_, text="Newer")
        assert (await storage.versions.add(newer))[0].version_number == 2
        await storage.versions.show(id_, 1)
        back = await storage.turns.get(conversation, id_)
    assert (back.text, back.record, back.version_count) == (released.text, released.record, 2)


@pytest.mark.slow
async def test_a_kill_before_any_statement_leaves_the_old_file_or_the_new(tmp_path):
    old, new = dump(copied(tmp_path / "old")), dump(await migrate(copied(tmp_path / "new")))
    migrator = [sys.executable, Path(__file__).with_name("migrator.py"), RELEASED, tmp_path]
    kills = int(subprocess.run(migrator, check=True, capture_output=True, timeout=120).stdout)
    assert kills > sum(script.count(";\n") for script in MIGRATIONS[1:])

    half_written = 0
    for number in range(1, kills + 1):
        file = tmp_path / str(number) / RELEASED.name
        log = file.with_name(f"{file.name}-wal")
        # Looking at the file recovers it, and the next start must meet it as the kill left it.
        looked_at = shutil.copytree(file.parent, tmp_path / f"copy of {number}") / file.name
        assert dump(looked_at) == (new if number == kills else old), number
        half_written += number < kills and log.exists() and log.stat().st_size > 0

        assert dump(await migrate(file)) == new, number
        storage = Storage(file.parent, "terminal")
        question = Turn(role="user", author="ana", speaker="Ana", text="Still there?")
        reply = await storage.turns.add_exchange(Location("r", "s", "c"), question, None, "Bot")
        assert (await storage.turns.get("c", reply.refers_to)).text == "Still there?"
        await storage.close()
    assert half_written
