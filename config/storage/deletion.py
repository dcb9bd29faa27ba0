"""Every way in which stored text is removed."""

from collections.abc import Collection
from typing import Any

from .database import WITH_BELOW, Store, reads, writes


class Deletions(Store):
    """The deletions. Each returns the ids of the deleted turns, once they are overwritten."""

    async def conversation(self, key: str) -> list[int]:
        return await self._erased(await self._delete_turns("conversation = ?", key))

    async def turns(self, ids: Collection[int]) -> list[int]:
        return await self._erased(await self._delete_turns(f"id IN ({_marks(ids)})", *ids))

    async def exchange(self, reply: int) -> list[int]:
        """Delete a reply, its question, and a message that only that question quoted."""
        question = "SELECT refers_to FROM turns WHERE id = ?1"
        quote = (
            "SELECT id FROM turns AS quote WHERE role = 'quote' "
            f"AND id = (SELECT refers_to FROM turns WHERE id = ({question})) AND 1 = ("
            "SELECT count(*) FROM turns WHERE conversation = quote.conversation "
            "AND id > quote.id AND refers_to = quote.id)"
        )
        condition = f"id IN (SELECT ?1 UNION {question} UNION {quote})"
        return await self._erased(await self._delete_turns(condition, reply))

    async def messages(self, ids: Collection[int]) -> list[int]:
        linked = f"SELECT turn FROM messages WHERE message IN ({_marks(ids)})"
        # A question from /ask has no message of its own, so it goes with its reply.
        asked = (
            f"SELECT refers_to FROM turns WHERE role = 'assistant' AND id IN ({linked}) "
            "AND NOT EXISTS (SELECT 1 FROM messages WHERE turn = refers_to)"
        )
        deleted = await self._delete_turns(f"id IN ({linked} UNION {asked})", *ids, *ids)
        return await self._erased(deleted)

    async def location(self, key: str) -> list[int]:
        """Delete a server, channel or thread, with its settings and everything below it."""
        existed, ids = await self._delete_location(key)
        return await self._erased(ids, always=existed)

    async def person(self, author: str, dm_server: str) -> list[int]:
        """Delete what the person wrote, the replies to it, their votes and their DMs' settings."""
        had_more, ids = await self._delete_person(author, dm_server)
        return await self._erased(ids, always=had_more)

    async def older_than(self, time: float) -> list[int]:
        typed = await self._delete_rows("typed_lines", "created < ?", time)
        unshown = await self._delete_rows("deliveries", "created < ?", time)
        duels = await self._delete_rows("duels", "created < ?", time)
        ids: list[int] = []
        # In batches, so that chat goes on while a large backlog is cleared.
        batch = "id IN (SELECT id FROM turns WHERE created < ? LIMIT 1000)"
        while deleted := await self._delete_turns(batch, time):
            ids += deleted
        return await self._erased(ids, always=typed or unshown or duels)

    @reads
    def locations_below(self, key: str) -> list[str]:
        return [row["key"] for row in self._execute("SELECT key FROM places WHERE parent = ?", key)]

    async def _erased(self, ids: list[int], always: bool = False) -> list[int]:
        if ids or always:
            await self._database.erase_deleted()
        return ids

    @writes
    def _delete_turns(self, condition: str, *values: Any) -> list[int]:
        return self._remove_turns(condition, *values)

    @writes
    def _delete_rows(self, table: str, condition: str, value: Any) -> bool:
        return self._remove_rows(table, condition, value)

    @writes
    def _delete_location(self, key: str) -> tuple[bool, list[int]]:
        return self._remove_location(key)

    @writes
    def _delete_person(self, author: str, dm_server: str) -> tuple[bool, list[int]]:
        """One transaction, so that a full disk leaves all of it or none."""
        had_dms, in_dms = self._remove_location(dm_server)
        removed = [
            self._remove_rows("typed_lines", "author = ?", author),
            self._remove_rows("delivery_contents", "author = ?", author),
            self._remove_rows("hidden_versions", "writer = ?", author),
            self._remove_rows("votes", "voter = ?", author),
            # The duel holds no words of theirs, and others' votes need it.
            self._execute("UPDATE duels SET author = NULL WHERE author = ?", author).rowcount > 0,
        ]
        turns = self._remove_turns("author = ?1 OR writer = ?1", author)
        return had_dms or any(removed), in_dms + turns

    def _remove_turns(self, condition: str, *values: Any) -> list[int]:
        rows = self._execute(f"SELECT id FROM turns WHERE {condition}", *values).fetchall()
        self._database.connection.executemany("DELETE FROM turns WHERE id = ?", rows)
        return [row["id"] for row in rows]

    def _remove_rows(self, table: str, condition: str, value: Any) -> bool:
        return self._execute(f"DELETE FROM {table} WHERE {condition}", value).rowcount > 0

    def _remove_location(self, key: str) -> tuple[bool, list[int]]:
        query = f"{WITH_BELOW} SELECT id FROM turns WHERE conversation IN below"
        rows = self._execute(query, key).fetchall()
        self._execute(f"{WITH_BELOW} DELETE FROM deliveries WHERE conversation IN below", key)
        existed = self._execute("DELETE FROM places WHERE key = ?", key).rowcount > 0
        return existed, [row["id"] for row in rows]


def _marks(values: Collection[int]) -> str:
    return ", ".join("?" for _ in values)
