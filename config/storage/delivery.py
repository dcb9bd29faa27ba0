"""A reply or refusal that Discord does not yet show in full, as it is stored."""

import time
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Content:
    """What a delivery's messages should say. It is deleted with its turn, or by its author."""

    text: str = ""
    notes: tuple[str, ...] = ()
    error: str = ""
    # Whether the reply had ended. If not, the text is as far as it was shown.
    is_final: bool = False


@dataclass
class Posting:
    """A message that Discord may have posted, though its id is not known."""

    nonce: str
    started: float = field(default_factory=time.time)
    # Of each version that was sent, to recognise it once Discord has forgotten the nonce.
    checksums: list[int] = field(default_factory=list)


@dataclass
class InteractionToken:
    """The token through which a command or a button is answered, for 15 minutes."""

    token: str = field(repr=False)
    application: int
    created: float
    # The messages that it can edit: its response or the button's message, then its follow-ups.
    messages: list[int] = field(default_factory=list)


@dataclass
class Progress:
    """Where a delivery goes, and which messages it has there. It holds nobody's words."""

    reply_to: int | None = None
    interaction: InteractionToken | None = None
    messages: list[int] = field(default_factory=list)
    # No longer part of the reply, and yet to be deleted.
    surplus: list[int] = field(default_factory=list)
    posting: Posting | None = None
    # The error of a reply that deleted its own turn, and so its content.
    withdrawal: str = ""
    # Its only message is a command's first response, which shows none of the reply yet.
    is_placeholder: bool = False
    # The webhook that posts it as a character, and the webhook of each message that one posted.
    webhook: int | None = None
    posted_by: dict[int, int] = field(default_factory=dict)
    # The line above its text: a character's name, or what it answers. None until that is chosen.
    heading: str | None = None


@dataclass
class Delivery:
    """A debt to a channel. It is stored until Discord is known to show all of it."""

    conversation: str
    # None for what is outside the conversation, such as a refusal or a replay.
    turn: int | None
    progress: Progress
    id: int = 0
