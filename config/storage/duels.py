"""Duels and their votes. The prompt and the two replies are not stored."""

import dataclasses
import json
import sqlite3
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from .database import WITH_BELOW, Store, reads, writes
from .location import Location

# A duel that nobody reveals closes by itself, so that its votes count.
OPEN_SECONDS = 24 * 3600

Vote = Literal["A", "B", "tie"]

_DUELS = (
    "SELECT *, (SELECT json_group_array(choice) FROM votes WHERE duel = id) AS choices FROM duels"
)


@dataclass(frozen=True)
class Contender:
    """A pipeline in a duel, with the name of the preset that it came from, or none."""

    pipeline: str
    name: str = ""


@dataclass(frozen=True)
class Duel:
    """Two pipelines that answered one prompt, as A and B, and the votes on them."""

    id: int
    conversation: str
    # Who asked. None once they are forgotten.
    author: str | None
    created: float
    model: str
    a: Contender
    b: Contender
    # While it is open, people vote, and `a`, `b` and `votes` must not be shown.
    is_open: bool
    votes: tuple[Vote, ...]


@dataclass(frozen=True)
class Participation:
    """A duel that a person asked for or voted in."""

    duel: Duel
    vote: Vote | None


class DuelStore(Store):
    """Every conversation's duels and votes."""

    @writes
    def add(self, location: Location, author: str, model: str, a: Contender, b: Contender) -> int:
        self._register(location)
        contenders = json.dumps([dataclasses.asdict(a), dataclasses.asdict(b)])
        insert = "INSERT INTO duels VALUES (NULL, ?, ?, ?, ?, ?, 0)"
        values = (location.conversation, author, time.time(), model, contenders)
        return self._execute(insert, *values).lastrowid or 0

    @reads
    def find(self, conversation: str, duel: int | None) -> Duel | None:
        """The conversation's duel with this id or, with none, its latest."""
        query = f"{_DUELS} WHERE conversation = ?1 AND (?2 IS NULL OR id = ?2) ORDER BY id DESC"
        row = self._execute(f"{query} LIMIT 1", conversation, duel).fetchone()
        return _duel(row) if row else None

    @writes
    def vote(self, duel: int, voter: str, choice: Vote) -> bool:
        """Returns whether it counts: the duel is open, and this is the person's first vote."""
        insert = (
            "INSERT OR IGNORE INTO votes SELECT id, ?, ? FROM duels "
            "WHERE id = ? AND NOT is_revealed AND created > ?"
        )
        return self._execute(insert, voter, choice, duel, time.time() - OPEN_SECONDS).rowcount > 0

    @writes
    def reveal(self, duel: int) -> bool:
        """Close a duel. Returns whether its names are shown for the first time."""
        update = "UPDATE duels SET is_revealed = 1 WHERE id = ? AND NOT is_revealed"
        return self._execute(update, duel).rowcount > 0

    @reads
    def within(self, key: str, model: str) -> Collection[Duel]:
        """One model's duels in a channel and its threads, oldest first."""
        query = f"{WITH_BELOW} {_DUELS} WHERE conversation IN below AND model = ? ORDER BY id"
        return [_duel(row) for row in self._execute(query, key, model)]

    @reads
    def of_person(self, person: str) -> list[Participation]:
        votes = dict(self._execute("SELECT duel, choice FROM votes WHERE voter = ?", person))
        own = "author = ?1 OR id IN (SELECT duel FROM votes WHERE voter = ?1)"
        rows = self._execute(f"{_DUELS} WHERE {own} ORDER BY id", person)
        return [Participation(_duel(row), votes.get(row["id"])) for row in rows]


def _duel(row: sqlite3.Row) -> Duel:
    a, b = (Contender(**contender) for contender in json.loads(row["contenders"]))
    return Duel(
        id=row["id"],
        conversation=row["conversation"],
        author=row["author"],
        created=row["created"],
        model=row["model"],
        a=a,
        b=b,
        is_open=not row["is_revealed"] and row["created"] > time.time() - OPEN_SECONDS,
        votes=tuple(json.loads(row["choices"])),
    )
