"""Cards in CHARX files: a zip archive with card.json at its root, and the card's assets."""

import io
import zipfile
import zlib

from ...config.language import tr
from .documents import require_json_size
from .errors import CardError

_CARD = "card.json"
# Each entry of an archive's directory begins with it.
_ENTRY = b"PK\x01\x02"
_MOST_MEMBERS = 10_000
_MOST_UNPACKED_BYTES = 128 * 2**20
# Of the other methods, Python cannot bound what one read unpacks to.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED = 1
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OverflowError)


def split_card(data: bytes) -> tuple[bytes, bytes]:
    """The card's JSON, and an archive of everything else."""
    if data.count(_ENTRY) > _MOST_MEMBERS:
        raise CardError(tr("This archive has over {most:,} files.", most=_MOST_MEMBERS))
    rest = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(rest, "w") as others:
            members = {member.filename: member for member in archive.infolist()}
            _require_readable(list(members.values()))
            card = next((members.pop(name) for name in members if name.lower() == _CARD), None)
            if card is None:
                raise CardError(tr("It is a zip archive with no card.json at its root."))
            require_json_size(card.file_size)
            for name, member in members.items():
                copy = zipfile.ZipInfo(name)
                others.writestr(copy, _read(archive, member), member.compress_type, 1)
            json = _read(archive, card)
    except _DAMAGE:
        raise CardError(tr("This CHARX archive is damaged or cut short.")) from None
    return json, rest.getvalue()


def with_card(others: bytes, card: bytes) -> bytes:
    """An archive that has no card, or none at all, with this JSON as its card."""
    file = io.BytesIO(others)
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_CARD, card)
    return file.getvalue()


def asset(others: bytes, path: str) -> bytes:
    """A file of an archive from `split_card`. Empty if there is none at that path."""
    with zipfile.ZipFile(io.BytesIO(others)) as archive:
        return archive.read(path) if path in archive.namelist() else b""


def _require_readable(members: list[zipfile.ZipInfo]) -> None:
    if sum(member.file_size for member in members) > _MOST_UNPACKED_BYTES:
        most = _MOST_UNPACKED_BYTES >> 20
        raise CardError(tr("This archive is too large: it unpacks to over {most} MiB.", most=most))
    if any(member.flag_bits & _ENCRYPTED for member in members):
        raise CardError(tr("This archive is encrypted."))
    if any(member.compress_type not in _METHODS for member in members):
        raise CardError(tr("This archive is compressed with another method than Deflate."))


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Unpacks no more than the archive declares, which `archive.read` would."""
    with archive.open(member) as file:
        return file.read(member.file_size + 1)
