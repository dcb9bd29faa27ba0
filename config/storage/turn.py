"""One message of a conversation, as it is stored."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

from ..pictures import Picture
from .appearance import Appearance
from .placed_lore import PlacedLore


@dataclass(frozen=True)
class Attachment:
    """A text file or a picture that came with a message."""

    id: int
    name: str
    text: str
    # For a picture, the key under which it is stored.
    digest: str = ""
    # The picture itself, on its way into the database and among the latest of a history.
    picture: Picture | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Record:
    """What it takes to make a reply again.

    It names the turns that were read and holds no copy, so that deleting a message deletes it.
    """

    token_ids: tuple[int, ...]
    finish: str
    seed: int
    pipeline: str
    # The model's name in the config, then its id and a fingerprint of its weights.
    model_name: str
    model: str
    revision: str
    system: str
    stop: tuple[str, ...]
    max_tokens: int
    context_tokens: int
    bot_name: str
    turns_read: tuple[int, ...]
    prompt_hash: str
    # A fingerprint of the code of each plugin step in the pipeline, by the step's name.
    plugins: dict[str, str] = field(default_factory=dict)
    # A fingerprint of each file and secret that the pipeline names, by "file @x" or "secret @x".
    named: dict[str, str] = field(default_factory=dict)
    # The positions of the tokens that a person chose, by branching or by beginning the reply.
    chosen_at: tuple[int, ...] = ()
    # This many tokens at the start are a person's own words.
    begun: int = 0
    # This many tokens were drawn under another prompt, which had changed when the reply went on.
    under_other_prompt: int = 0
    # As in the request. The defaults are right for a reply that release 0.1.0 stored.
    thinking: bool | None = None
    asked_at: str = ""
    whole_quotes: bool = False
    # How the tokens were found: a `strategies.route.Route` as JSON. Empty for a plain reply.
    route: dict[str, Any] = field(default_factory=dict)
    # The constraints under which the reply is not valid, because it was cut off.
    unsatisfied: tuple[str, ...] = ()
    # What a character and its lore added to the prompt, apart from `system`.
    examples: tuple[str, ...] = ()
    postscript: str = ""
    lore: tuple[PlacedLore, ...] = ()

    @property
    def can_continue(self) -> bool:
        # A remote server gives no token ids to go on from.
        return bool(self.token_ids) and self.finish in ("length", "cancelled")


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One message of a conversation: a person's, the bot's, or a quoted one."""

    # A "quote" is a message that the bot saw only because someone replied to it.
    role: Literal["user", "assistant", "quote"]
    # For a reply, the person who asked.
    author: str
    speaker: str
    text: str = ""
    id: int = 0
    created: float = field(default_factory=time.time)
    status: Literal["done", "pending", "failed", "interrupted"] = "done"
    # A reply's question, or the turn that a question quotes.
    refers_to: int | None = None
    attachments: tuple[Attachment, ...] = ()
    reasoning: str = ""
    record: Record | None = None
    message_ids: tuple[int, ...] = ()
    # The speaker is a name that a proxy or a bridge gave the author, who may have many.
    is_alias: bool = False
    # The person who began this version of a reply or, if it has no record, wrote all of it.
    writer: str | None = None
    # Which of a reply's versions this is, counted from 1.
    version_number: int = 1
    version_count: int = 1
    # The character whose reply it is. A reply keeps the one under which it was first shown.
    appearance: Appearance | None = None

    @property
    def is_greeting(self) -> bool:
        """Whether it is a character's first message, which answers nobody."""
        return self.appearance is not None and self.refers_to is None
