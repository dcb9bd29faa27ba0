"""Stored turns as files: JSON for programs, and plain text for people."""

import datetime
import io
import json
import textwrap
import zipfile
from collections.abc import Iterable, Sequence
from typing import Any

from ...config.language import tr
from ...config.pictures import Picture
from ...config.storage.duels import Participation
from ...config.storage.turn import Attachment, Turn
from ...config.storage.versions import Version
from ..chat.live_reply import describe_writer
from ..chat.planning import route_of
from ..console import printable
from .result import File

# Below the 10 MiB that Discord allows an upload.
_FILE_BYTES = 8 * 2**20
_ZIP_ENTRY_BYTES = 128


def json_entry(conversation: str, turn: Turn, versions: Sequence[Version] = ()) -> bytes:
    """A turn as one line of JSON, with all the versions of a reply that has several."""
    entry = {
        "conversation": conversation,
        "time": _utc(turn.created).isoformat(),
        "role": turn.role,
        "speaker": turn.speaker,
        **_wording(turn),
        "attachments": list(map(_attachment_entry, turn.attachments)),
        "message_ids": list(map(str, turn.message_ids)),
    }
    if versions:
        entry |= {"version": turn.version_number, "versions": list(map(_wording, versions))}
    return _json_line(entry)


def duel_entry(participation: Participation, person: str) -> bytes:
    """A person's part in a duel. An open duel keeps its names to itself."""
    duel = participation.duel
    entry = {
        "conversation": duel.conversation,
        "time": _utc(duel.created).isoformat(),
        "role": "duel",
        "text": "",
        "duel": duel.id,
        "asked": duel.author == person,
        "vote": participation.vote,
        "model": duel.model,
        "pipelines": None if duel.is_open else {"A": duel.a.pipeline, "B": duel.b.pipeline},
    }
    return _json_line(entry)


def _json_line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry, ensure_ascii=False).encode()


def text_entry(turn: Turn) -> bytes:
    """A turn under a heading. Its lines are indented, so that none can pass for a heading."""
    heading = f"{_utc(turn.created):%Y-%m-%d %H:%M} UTC  {' '.join(turn.speaker.split())}"
    if remark := tr("Quoted.") if turn.role == "quote" else describe_writer(turn):
        heading += f"  ({remark})"
    files = [
        tr("[Attached picture {name}: {key}]", name=file.name, key=_key(file.digest))
        if file.digest
        else f"{tr('[Attached file {name}]', name=file.name)}\n{file.text.strip()}"
        for file in turn.attachments
    ]
    body = textwrap.indent("\n".join([turn.text.strip(), *files]).strip(), "    ")
    return printable(f"{heading}\n{body}\n").encode()


def json_files(stem: str, entries: Iterable[bytes]) -> list[File]:
    return [
        File(f"{name}.json", b"[\n" + b",\n".join(part) + b"\n]\n")
        for name, part in _in_parts(stem, entries)
    ]


def text_files(stem: str, entries: Iterable[bytes]) -> list[File]:
    return [File(f"{name}.txt", b"\n".join(part)) for name, part in _in_parts(stem, entries)]


def picture_files(stem: str, pictures: Sequence[Picture]) -> list[File]:
    """Zip files of the pictures, each of which is named by the key that its turn's entry has."""
    names = {picture.data: f"{_key(picture.digest)}.{picture.format}" for picture in pictures}
    files = []
    for name, part in _in_parts(f"{stem}-pictures", names, _ZIP_ENTRY_BYTES) if names else ():
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for data in part:
                archive.writestr(names[data], data)
        files.append(File(f"{name}.zip", packed.getvalue()))
    return files


def _attachment_entry(file: Attachment) -> dict[str, str]:
    entry = {"name": file.name, "text": file.text}
    return entry | {"picture": _key(file.digest)} if file.digest else entry


def _key(digest: str) -> str:
    return digest[:16]


def _utc(timestamp: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(timestamp, datetime.UTC)


def _in_parts(
    stem: str, entries: Iterable[bytes], overhead: int = len(",\n")
) -> list[tuple[str, list[bytes]]]:
    """The entries in runs that each fit an upload, after the stem of its name."""
    parts: list[tuple[str, list[bytes]]] = [(stem, [])]
    size = 0
    for entry in entries:
        size += len(entry) + overhead
        if size > _FILE_BYTES and parts[-1][1]:
            parts.append((f"{stem}-{len(parts) + 1}", []))
            size = len(entry)
        parts[-1][1].append(entry)
    return parts


def _wording(version: Turn | Version) -> dict[str, Any]:
    entry: dict[str, Any] = {"text": version.text, "reasoning": version.reasoning}
    if version.writer:
        entry["by_a_person"] = "begun" if version.record else "edited"
    if record := version.record:
        entry |= {key: getattr(record, key) for key in ("model", "pipeline", "seed")}
        route = route_of(record)
        if route.detours:
            entry["taken_back"] = [detour.text for detour in route.detours]
        if route.rivals:
            entry["losing_replies"] = [rival.text for rival in route.rivals]
    return entry
