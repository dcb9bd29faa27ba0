"""What the page sends to have a reply written, or its steps run again. The server keeps nothing."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from ....config.language import tr
from ....config.schema import MAX_SYSTEM_CHARACTERS, Thinking
from ....model.request import Message, Request
from ....strategies.route import Route
from ...chat.planning import THINKING
from ...commands import values
from ..bodies import Body

Index = Annotated[int, Field(ge=0, le=2**31)]
TokenIds = Annotated[tuple[Index, ...], Field(max_length=2**20)]


class Turn(Body):
    """One message of a chat."""

    role: Literal["user", "assistant"]
    text: str


class Recipe(Body):
    """All that decides a reply. It has `messages` for a chat, or a `prompt` to continue."""

    model: str = ""
    messages: tuple[Turn, ...] = ()
    prompt: str | None = None
    system: str = Field("", max_length=MAX_SYSTEM_CHARACTERS)
    thinking: Thinking = "default"
    # For a chat template that prints the date.
    asked_at: AwareDatetime | None = None
    pipeline: str
    # Both as they are typed. JavaScript's numbers cannot hold every seed.
    seed: str = Field(max_length=100)
    stop: str = Field("", max_length=10_000)
    max_tokens: int = Field(ge=1)
    # The tokens that a branch begins with, and the indexes of those that a person chose.
    prefix: TokenIds = ()
    chosen_at: TokenIds = ()
    route: Route = Route()

    def as_request(self, pipeline: str) -> Request:
        """The request for a traced reply, given the pipeline's text as it runs."""
        asked_at = self.asked_at.astimezone().isoformat(timespec="seconds") if self.asked_at else ""
        is_chat = self.prompt is None
        return Request(
            conversation="",
            messages=tuple(Message(turn.role, turn.text) for turn in self.messages),
            prompt=self.prompt,
            system=self.system if is_chat else "",
            thinking=THINKING[self.thinking] if is_chat else None,
            asked_at=asked_at,
            label_speakers=False,
            trim=False,
            pipeline=pipeline,
            seed=values.whole_number(self.seed, 0, 2**63 - 1, tr("The seed")),
            stop=tuple(values.stop_strings(self.stop or "none")),
            max_tokens=self.max_tokens,
            prefix=self.prefix,
            route=self.route,
            trace=True,
            keep_logits=True,
        )


class NewReply(Recipe):
    """A recipe, and the candidate or the text that a person chose to follow its prefix."""

    candidate: Index | None = None
    typed: str = Field("", max_length=10_000)


class WrittenReply(Recipe):
    """A reply's tokens and route, with its recipe under the pipeline and seed to try."""

    token_ids: TokenIds


class WrittenToken(WrittenReply):
    """One token of a reply."""

    index: Index
    # In hexadecimal: the start of a character that the tokens before it leave unfinished.
    pending: str = Field("", pattern=r"^([0-9a-f]{2}){0,3}$")
