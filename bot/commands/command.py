"""How a command is declared. Menus, parsers, /help and the manual are built from that."""

import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from ...config.language import marked, tr
from ..chat.caller import Admitted, Rank
from ..chat.chat import Chat
from ..chat.errors import ChatError
from ..chat.live_reply import LiveReply
from .result import CommandResult

_NEEDS = {
    Rank.TUNER: marked("You need the Manage Channels permission to change this channel."),
    Rank.MANAGER: marked("You need the Manage Channels permission for that."),
    Rank.ADMIN: marked(
        "You need Manage Server, or Manage Channels for the whole server, for that."
    ),
}


@dataclass(frozen=True)
class Upload:
    """A file that is given to a command: an attachment in Discord, or a path in the terminal."""

    name: str
    size: int
    read: Callable[[], Awaitable[bytes]]


@dataclass(frozen=True)
class Choice:
    """A value that completion offers, and how it is listed."""

    value: str
    label: str = ""


Arguments = Mapping[str, str | Upload]
# What has been typed so far for each option.
Typed = Mapping[str, str]
# Both are methods of a CommandGroup.
Completer = Callable[[Any, Admitted, Typed], Awaitable[Iterable[Choice]]]
Handler = Callable[..., Awaitable[CommandResult | LiveReply]]


@dataclass(frozen=True)
class Option:
    """One argument of a command."""

    name: str
    description: str
    required: bool = True
    kind: Literal["text", "flag", "file"] = "text"
    complete: Completer | None = None
    # The terminal has no named options. There, a word that does not match is for the next one.
    looks_like: str = ""


@dataclass(frozen=True)
class Command:
    """A chat command: its name and options, who may use it, and the method that runs it."""

    # One word, or two, as in "preset use".
    name: str
    summary: str
    # Called with the caller, and with each option that was given as a keyword argument.
    run: Handler
    options: tuple[Option, ...] = ()
    rank: Rank = Rank.MEMBER
    owner_only: bool = False
    # In Discord, only the caller sees the result.
    private: bool = False
    # Works whatever the access lists say, so that nobody is locked out of their data or rules.
    always_open: bool = False
    # Counts against the caller's requests a minute. Replies always do.
    costly: bool = False
    # Does not count against the caller's commands a minute.
    unlimited: bool = False
    # Also in Discord's menu of a message, which it gets as its option `reply`.
    on_messages: bool = False
    # Deletes or discards something that was stored. No suggestion points to such a command.
    deletes: bool = False
    # The name of the step whose value it sets, by which /help and suggestions find it.
    step: str = ""
    # The names of arguments that only a form, a button or a menu gives, and that nobody types.
    carried: tuple[str, ...] = ()

    @property
    def usage(self) -> str:
        words = [
            option.name.upper() if option.required else f"[{option.name.upper()}]"
            for option in self.options
        ]
        return " ".join([f"/{self.name}", *words])

    @property
    def ignores_lists(self) -> bool:
        return self.always_open or self.owner_only

    def filled_in(self, arguments: Mapping[str, str], text: str) -> dict[str, str]:
        """A form's arguments, with its text for the first option that they lack."""
        missing = (option.name for option in self.options if option.name not in arguments)
        return {**arguments, next(missing, ""): text}

    def require_options(self, arguments: Arguments) -> None:
        if any(option.required and option.name not in arguments for option in self.options):
            raise ChatError(tr("Usage: {usage}", usage=self.usage))


@dataclass
class CommandGroup:
    """The commands under one heading of /help.

    A subclass is a dataclass. Its fields are the parts that it needs, named as in `Chat`.
    """

    title: ClassVar[str]

    @classmethod
    def commands(cls) -> list[Command]:
        return [member for member in vars(cls).values() if isinstance(member, Command)]

    @classmethod
    def with_parts_of(cls, chat: Chat) -> Self:
        return cls(**{field.name: getattr(chat, field.name) for field in dataclasses.fields(cls)})


def command(
    name: str,
    summary: str,
    *options: Option,
    rank: Rank = Rank.MEMBER,
    step: str = "",
    carried: tuple[str, ...] = (),
    **traits: bool,
) -> Callable[[Handler], Command]:
    """Declares a method of a CommandGroup as a command. `traits` are Command's flags."""
    return lambda run: Command(
        name, summary, run, options, rank, step=step, carried=carried, **traits
    )


def offer(*values: object) -> Completer:
    """A completer that always offers these values."""

    async def complete(group: object, caller: Admitted, typed: Typed) -> list[Choice]:
        return [Choice(str(value)) for value in values]

    return complete


def require_rank(caller: Admitted, needed: Rank) -> None:
    if caller.rank < needed:
        raise ChatError(tr(_NEEDS[needed]))
