"""The shared parameters of the steps that read earlier tokens."""

from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from ..context import Context
from ..step import Step

Scope = Literal["context", "reply"]


def window_field(kw_only: bool = True) -> Any:
    description = "How many of the latest tokens count; 0 is all"
    return Field(0, ge=0, le=10**7, kw_only=kw_only, description=description, examples=[64, 0])


def scope_field(default: Scope, kw_only: bool = True) -> Any:
    return Field(default, kw_only=kw_only, description="The prompt and reply, or the reply alone")


class LookBack(Step):
    """A step that reads a stretch of the prompt and the reply."""

    window: int = window_field()
    scope: Scope = scope_field("context")
    # End-of-turn and template tokens occur in every turn; penalising them makes replies run on.
    spare_special: bool = Field(
        True, kw_only=True, description="Leave end and template tokens alone"
    )

    def _start(self, context: Context) -> int:
        """Where the stretch of prompt and reply that this step reads begins."""
        start = len(context.prompt) if self.scope == "reply" else 0
        return max(start, len(context.tokens) - self.window) if self.window else start

    def _unspared(self, tokens: Tensor, context: Context) -> Tensor:
        """A mask of the tokens that this step may act on."""
        if self.spare_special:
            return torch.from_numpy(~context.vocabulary.special_mask(tokens.numpy()))
        return torch.ones_like(tokens, dtype=torch.bool)

    def _seen(self, context: Context) -> Tensor:
        tokens = context.tokens.numpy()[self._start(context) :]
        if self.spare_special:
            tokens = tokens[~context.vocabulary.special_mask(tokens)]
        return torch.from_numpy(tokens)
