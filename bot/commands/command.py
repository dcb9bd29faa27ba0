"""How a command is declared. The front ends build their menus and parsers from these."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

from ...config.storage.location import Location
from ...config.storage.settings import Settings
from ...model.backend import Backend
from ...strategies.pipeline.pipeline import Pipeline
from ..chat.access import require_rank
from ..chat.caller import Caller, Rank
from ..chat.live_reply import LiveReply
from .result import CommandResult

if TYPE_CHECKING:
    from ..chat.service import ChatService


@dataclass(frozen=True)
class Upload:
    """An attachment in Discord, or a path in the terminal."""

    name: str
    size: int
    read: Callable[[], Awaitable[bytes]]


@dataclass(frozen=True)
class Call:
    """One use of a command."""

    service: "ChatService"
    caller: Caller
    # The caller's rank here, with roles and playgrounds counted.
    rank: Rank

    @property
    def location(self) -> Location:
        return self.caller.location

    async def settings(self) -> Settings:
        return await self.service.settings(self.location)

    def require(self, rank: Rank) -> None:
        require_rank(self.rank, rank)

    async def model_name(self) -> str:
        """The model to check settings against: the default, if the saved one is gone."""
        name, models = (await self.settings()).model, self.service.models
        return name if name in models.entries else models.default

    async def loaded_model(self) -> Backend | None:
        """For a quick check, which is not worth loading a model for."""
        return self.service.models.loaded(await self.model_name())

    async def pipeline(self) -> Pipeline:
        return self.service.parse_saved((await self.settings()).pipeline)


@dataclass(frozen=True)
class Choice:
    value: str
    label: str = ""


Arguments = Mapping[str, str | Upload]
# Given what has been typed for each option, offers values for one of them.
Completer = Callable[[Call, Mapping[str, str]], Awaitable[Iterable[Choice]]]
Handler = Callable[..., Awaitable[CommandResult | LiveReply]]
AnyHandler = TypeVar("AnyHandler", bound=Handler)


@dataclass(frozen=True)
class Option:
    name: str
    description: str
    required: bool = True
    kind: Literal["text", "flag", "file"] = "text"
    complete: Completer | None = None
    # The terminal has no named options. There, a word that does not match is for the next one.
    looks_like: str = ""


@dataclass(frozen=True)
class Command:
    # One word, or a group's and the command's own.
    name: str
    summary: str
    # Called with the Call, and with each option that was given as a keyword argument.
    run: Handler
    options: tuple[Option, ...] = ()
    rank: Rank = Rank.MEMBER
    owner_only: bool = False
    # In Discord, only the caller sees the answer.
    private: bool = False
    # Works whatever the access lists say, so that nobody is locked out of their data or rules.
    always_open: bool = False
    # Counts against the caller's requests a minute. Replies always do.
    costly: bool = False
    # Also in Discord's menu of a message, which it gets as its option `reply`.
    on_messages: bool = False

    @property
    def usage(self) -> str:
        words = (o.name.upper() if o.required else f"[{o.name.upper()}]" for o in self.options)
        return " ".join([f"/{self.name}", *words])


class Topic:
    """The commands of one module, under one heading in /help."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.commands: list[Command] = []

    def command(
        self, name: str, summary: str, *options: Option, rank: Rank = Rank.MEMBER, **traits: bool
    ) -> Callable[[AnyHandler], AnyHandler]:
        def declare(run: AnyHandler) -> AnyHandler:
            self.commands.append(Command(name, summary, run, options, rank, **traits))
            return run

        return declare


def offer(*values: object) -> Completer:
    async def complete(call: Call, typed: Mapping[str, str]) -> list[Choice]:
        return [Choice(str(value)) for value in values]

    return complete
