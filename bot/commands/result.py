"""What a command gives back. It is all plain text: each front end escapes it in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..chat.live_reply import LiveReply
from ..lab.views.figures import Figure


@dataclass(frozen=True)
class Code:
    """Text to show exactly, such as a pipeline or someone's prompt."""

    text: str


@dataclass(frozen=True)
class Link:
    """A line that the front end itself made, and so may hold its markup."""

    text: str


@dataclass(frozen=True)
class File:
    """A file to attach or save."""

    name: str
    data: bytes
    # What a picture shows, for screen readers.
    description: str = ""


@dataclass(frozen=True)
class Form:
    """Text to edit, and then to submit as the first argument of another command."""

    title: str
    text: str
    command: str
    # The command's other arguments.
    arguments: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Action:
    """A button that runs a command."""

    label: str
    command: str
    arguments: Mapping[str, str]
    enabled: bool = True


@dataclass(frozen=True)
class Menu(Action):
    """A list to choose from. The chosen value goes to the command's option `option`."""

    option: str = ""
    # Each value with its label.
    choices: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Greeting:
    """A character's stored first message. Where it can, a front end shows it as a reply."""

    reply: LiveReply

    @property
    def text(self) -> str:
        return f"{self.reply.turn.speaker}: {self.reply.text}"


Block = str | Code | Link | Figure | Greeting


class CommandResult:
    """Blocks of text, with any files, form or controls that go with them."""

    def __init__(
        self,
        *blocks: Block | None,
        files: Sequence[File] = (),
        form: Form | None = None,
        controls: Sequence[Action] = (),
        hint: str = "",
        confirm: Action | None = None,
        private: bool = False,
        controls_last: bool = False,
    ) -> None:
        self.blocks = [block for block in blocks if block]
        self.files = files
        # Shown in place of the blocks where the front end can.
        self.form = form
        self.controls = controls
        # They are for after reading it all, so it is shown in full and they come at its end.
        self.controls_last = controls_last
        # What to type, where there are no controls.
        self.hint = hint
        # The blocks are a question, and this runs if the answer is yes. A script is not asked.
        self.confirm = confirm
        # In Discord only the caller sees it, even if the command's other results are public.
        self.private = private or confirm is not None

    def __str__(self) -> str:
        return "\n".join(block if isinstance(block, str) else block.text for block in self.blocks)
