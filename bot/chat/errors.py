"""Sorts a person's mistake or an expected condition from a bug."""

import logging

from ...config.database import StorageError
from ...model.backend import ModelError
from ...model.fair_queue import QueueFullError
from ...model.request import RequestError
from ...strategies import PipelineError

log = logging.getLogger(__name__)


class ChatError(Exception):
    """A refusal. The message is for the person who asked."""


class NotAllowedError(ChatError):
    """The access lists rule this person or channel out. A plain message gets silence."""


def explain_error(error: Exception) -> str:
    """What to tell the person. A bug's details go only to the log: they could hold a secret."""
    if isinstance(error, ChatError | PipelineError | RequestError | QueueFullError | StorageError):
        return str(error)
    if isinstance(error, ModelError):
        # It may name a folder or an address, which is the operator's business.
        log.warning("%s", error)
        return "The model could not be started, and the bot's log says why. /model lists others."
    log.error("Unexpected error", exc_info=error)
    return "Something went wrong on my side. The bot's log has the details."
