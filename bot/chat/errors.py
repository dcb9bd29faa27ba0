"""The chat's refusals, and what to tell a person about any error."""

import logging
from collections.abc import Sequence

from ...config.language import marked, sentences, tr
from ...config.storage.database import StorageError
from ...model.errors import ErrorCode, ModelError, RequestError
from ...model.events import Failed
from ...strategies import PipelineError

log = logging.getLogger(__name__)

NEEDS_LOGITS = marked("That needs a local or Ray model: a remote server gives text and no logits.")
NOT_STARTED = marked("This channel's model has not started yet. Send it a message first.")
NOT_A_REPLY = marked("That is not a reply of mine in this conversation, or it has been deleted.")
QUESTION_DELETED = marked("The message that this reply answers has been deleted.")

# The model layer says what failed. What to do about it depends on the front end.
_ADVICE = {
    ErrorCode.SYSTEM_TOO_LONG: marked(
        "Shorten it with /setsystem, or a character's with /character edit."
    ),
    ErrorCode.CONTEXT_FULL: "Try /regenerate.",
    ErrorCode.OUT_OF_MEMORY: marked("Try again, or shorten the context with /reset."),
    ErrorCode.STEP_SWITCHED_OFF: (
        marked("It stays off until /plugins reload. Take it out with /pipeline remove {step}.")
    ),
}


class ChatError(Exception):
    """A refusal. The message is for the person who asked."""


class NotAllowedError(ChatError):
    """The access lists rule this person or channel out. A plain message gets silence."""


def explain_failure(failure: Failed) -> str:
    """The failure's message, with the command that helps, if one does."""
    advice = tr(_ADVICE.get(failure.code, ""), step=failure.step)
    return sentences(failure.message, advice)


def explain_unsatisfied(constraints: Sequence[str]) -> str:
    """The note under a reply that ended before these constraints were satisfied."""
    names = tr(" and ").join(dict.fromkeys(constraints))
    return tr("The reply was cut off before it was valid under {names}.", names=names)


def explain_error(error: Exception) -> str:
    """What to tell the person. A bug's details go only to the log: they could hold a secret."""
    if isinstance(error, RequestError):
        return explain_failure(Failed.from_error(error))
    if isinstance(error, ChatError | PipelineError | StorageError):
        return str(error)
    if isinstance(error, ModelError):
        # It may name a folder or an address, which is the operator's business.
        log.warning("%s", error)
        return tr(
            "The model could not be started, and the bot's log says why. /model lists others."
        )
    log.error("Unexpected error", exc_info=error)
    return tr("Something went wrong on my side. The bot's log has the details.")
