"""The ways in which a model or a request can fail."""

import enum


class ErrorCode(enum.StrEnum):
    """The kind of a failure. A front end chooses its advice, or its status, by this."""

    # A pipeline or an option that this model cannot run.
    INVALID_REQUEST = enum.auto()
    # The last message can never fit the context, so later prompts must leave it out.
    MESSAGE_TOO_LONG = enum.auto()
    SYSTEM_TOO_LONG = enum.auto()
    # The messages, with the tokens that the reply begins with, leave no room for more.
    CONTEXT_FULL = enum.auto()
    QUEUE_FULL = enum.auto()
    # A redraw needs logits that the model must compute again first.
    NOT_KEPT = enum.auto()
    STEP_FAILED = enum.auto()
    STEP_SWITCHED_OFF = enum.auto()
    OUT_OF_MEMORY = enum.auto()
    # The model's worker, server or replica is down, busy or refusing.
    UNAVAILABLE = enum.auto()
    INTERNAL = enum.auto()


class ModelError(Exception):
    """A model cannot be started. The message names the cause and the remedy, for the operator."""


class RequestError(Exception):
    """A request cannot be served. The message is for the person who made it."""

    def __init__(
        self, message: str, code: ErrorCode = ErrorCode.INVALID_REQUEST, step: str = ""
    ) -> None:
        super().__init__(message)
        self.code = code
        # The name of the step at fault, if there is one.
        self.step = step
