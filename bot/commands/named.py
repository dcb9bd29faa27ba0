"""Commands for the files and secrets that a pipeline names, as in json_schema(@person)."""

import re
import secrets
from dataclasses import dataclass
from pathlib import PurePath

from ...config.language import marked, sentences, tr, trn
from ...model.errors import RequestError
from ...strategies.pipeline.fullwidth import plain
from ...strategies.references import NamedKind, referenced_names
from ..chat.caller import Admitted, Rank
from ..chat.errors import ChatError, explain_error
from ..chat.named_values import NameResolver
from ..chat.saved_items import SavedItems, find_item
from ..chat.settings import ChannelSettings
from . import values
from .command import Choice, CommandGroup, Option, Typed, Upload, command
from .result import Code, CommandResult, File
from .uploads import read_text

_SECRET_CHARACTERS = 1000
_PREVIEW_CHARACTERS = 600

_TAKEN = {
    "file": marked(
        "The file @{name} exists, and only a manager may replace it. Give another name."
    ),
    "secret": marked(
        "The secret @{name} exists, and only a manager may replace it. Give another name."
    ),
}


@dataclass
class NamedCommands(CommandGroup):
    """/file and /secret."""

    title = "Files and secrets"
    saved: SavedItems
    named: NameResolver
    settings: ChannelSettings

    async def _file_names(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return [Choice(name) for name in await self.named.names(caller.location, "file")]

    async def _secret_names(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return [Choice(name) for name in await self.named.names(caller.location, "secret")]

    _FILE = Option("name", "The file", complete=_file_names)

    @command("file list", "List the files that pipelines here can name")
    async def list_files(self, caller: Admitted) -> CommandResult:
        return await self._list(caller, "file", tr("None yet. /file upload adds one."))

    @command(
        "file upload",
        "Save a ban list, schema or grammar for the whole server",
        Option("file", "A text file of up to 1 MiB", kind="file"),
        Option("name", "Its name in pipelines; else the file's own", required=False),
        rank=Rank.TUNER,
        costly=True,
    )
    async def upload(self, caller: Admitted, file: Upload, name: str = "") -> CommandResult:
        name = _name(name or "-".join(re.findall(r"\w+", PurePath(file.name).stem))[:40] or "file")
        text = await read_text(file)
        notes = await self._allow_saving(caller, "file", name)
        old = await self.saved.save(caller.location, "file", name, text)
        if old in (None, text):
            lead = sentences(
                tr("Saved the file @{name}, with {size}.", name=name, size=_size(text)),
                _usage(name),
            )
            attached = []
        else:
            lead = tr(
                "Replaced the file @{name}, which now has {size}. The old one is attached.",
                name=name,
                size=_size(text),
            )
            attached = [_attachment(name, old)]
        return CommandResult(lead, *notes, await self._effect(caller, name), files=attached)

    @command("file show", "Show the start of a file, and get all of it", _FILE, costly=True)
    async def show(self, caller: Admitted, name: str) -> CommandResult:
        name = await self._existing(caller, "file", name)
        text = (await self.named.files(caller.location, {name}))[name]
        lead = tr("@{name} has {size}.", name=name, size=_size(text))
        if len(text) <= _PREVIEW_CHARACTERS:
            return CommandResult(lead, Code(text))
        start = Code(text[:_PREVIEW_CHARACTERS] + "…")
        return CommandResult(lead, start, files=[_attachment(name, text)])

    @command(
        "file delete", "Delete one of this server's files", _FILE, rank=Rank.MANAGER, deletes=True
    )
    async def delete_file(self, caller: Admitted, name: str) -> CommandResult:
        name, old = await self._delete(caller, "file", name)
        lead = sentences(
            tr("Deleted the file @{name}. It is attached.", name=name),
            self._after_deletion("file", name),
        )
        return CommandResult(lead, files=[_attachment(name, old)])

    @command(
        "secret list", "List the names of the secrets that pipelines here can use", private=True
    )
    async def list_secrets(self, caller: Admitted) -> CommandResult:
        return await self._list(caller, "secret", tr("None yet. /secret set adds one."))

    @command(
        "secret set",
        "Save a secret, such as a watermark's key, for the whole server",
        Option("name", "Its name in pipelines"),
        Option("value", "The secret, which is never shown; else a random one", required=False),
        rank=Rank.TUNER,
        private=True,
    )
    async def set_secret(self, caller: Admitted, name: str, value: str = "") -> CommandResult:
        try:
            name = _name(name)
        except ChatError:
            # What was typed is not repeated, since it may be the secret.
            raise ChatError(
                tr("The name comes first: up to 40 letters, digits, dots and dashes.")
            ) from None
        if len(value) > _SECRET_CHARACTERS:
            raise ChatError(
                tr(
                    "A secret may have {secret_characters:,} characters.",
                    secret_characters=_SECRET_CHARACTERS,
                )
            )
        notes = await self._allow_saving(caller, "secret", name)
        secret = value.strip() or secrets.token_urlsafe()
        if await self.saved.save(caller.location, "secret", name, secret, replace=False):
            raise ChatError(
                tr(
                    "The secret @{name} exists, and its value could not be got back. To replace "
                    "it, run /secret delete {name} first.",
                    name=name,
                )
            )
        saved = (
            tr("Saved the secret @{name}.", name=name)
            if value.strip()
            else tr("Saved a random secret as @{name}.", name=name)
        )
        lead = sentences(saved, tr("Give that name to a step. No command shows its value."))
        return CommandResult(lead, *notes)

    @command(
        "secret delete",
        "Delete one of this server's secrets for good",
        Option("name", "The secret", complete=_secret_names),
        rank=Rank.MANAGER,
        private=True,
        deletes=True,
    )
    async def delete_secret(self, caller: Admitted, name: str) -> CommandResult:
        name, _ = await self._delete(caller, "secret", name)
        return CommandResult(
            sentences(
                tr("Deleted the secret @{name}.", name=name), self._after_deletion("secret", name)
            )
        )

    async def _list(self, caller: Admitted, kind: NamedKind, if_none: str) -> CommandResult:
        own = await self.saved.names(caller.location, kind)
        lines = [
            f"@{name}" if name in own else tr("@{name} (from the bot's config)", name=name)
            for name in await self.named.names(caller.location, kind)
        ]
        return CommandResult(Code("\n".join(lines)) if lines else if_none)

    async def _allow_saving(self, caller: Admitted, kind: NamedKind, name: str) -> list[str]:
        """Refuse a tuner a name that other channels may rely on. Returns notes for the answer."""
        if caller.rank < Rank.MANAGER and name in await self.named.names(caller.location, kind):
            raise ChatError(tr(_TAKEN[kind], name=name))
        if name in self.named.config_names(kind):
            return [tr("In this server it takes the place of the config's @{name}.", name=name)]
        return []

    async def _existing(self, caller: Admitted, kind: NamedKind, text: str) -> str:
        name = _name(text)
        find_item(dict.fromkeys(await self.named.names(caller.location, kind)), kind, name)
        return name

    async def _delete(self, caller: Admitted, kind: NamedKind, text: str) -> tuple[str, str]:
        """Returns the name and the value that it had."""
        name = await self._existing(caller, kind, text)
        if (old := await self.saved.delete(caller.location, kind, name)) is None:
            raise ChatError(
                tr(
                    "@{name} is from the bot's config, so only its operator can remove it.",
                    name=name,
                )
            )
        return name, old

    def _after_deletion(self, kind: NamedKind, name: str) -> str:
        if name in self.named.config_names(kind):
            return tr("Pipelines now get the config's @{name}.", name=name)
        return tr("Pipelines that name it give no replies until it is added again.")

    async def _effect(self, caller: Admitted, name: str) -> str:
        """A warning if this channel's pipeline names the file, and cannot run with it."""
        if name in referenced_names(caller.settings.pipeline):
            try:
                await self.settings.check_steps(
                    caller, (await self.settings.pipeline(caller)).steps
                )
            except (ChatError, RequestError) as error:
                return sentences(
                    tr("Note: this channel's pipeline cannot be used now."), explain_error(error)
                )
        return ""


def _name(text: str) -> str:
    return values.saved_name(plain(text).strip().strip('"').removeprefix("@"))


def _size(text: str) -> str:
    return trn(
        "{count} line and {characters:,} characters",
        "{count:,} lines and {characters:,} characters",
        len(text.splitlines()),
        characters=len(text),
    )


def _usage(name: str) -> str:
    return tr(
        "Name it in a step, as in ban_phrases(@{name}), json_schema(@{name}) or grammar(@{name}).",
        name=name,
    )


def _attachment(name: str, text: str) -> File:
    return File(f"{name}.txt", text.encode())
