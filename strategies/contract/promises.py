"""Checks of what only a constraint, a rewinder or a population promises."""

import contextlib
import json
import re
from typing import cast

import torch

from ..candidates import Candidates, whole_vocabulary
from ..errors import DeadEndError, clip
from ..primitives import Constraint, Rewind
from ..sampler import Sampler
from ..step import values_of
from . import rig
from .rig import BrokenContractError, Rig

_TOKENS = 24
_SEEDS = range(4)
_LONGEST_TEXT = 300
_REPETITIVE = (
    "Hello, Hello, the cat sat on the mat. The cat sat on the mat.\n\nyes yes yes no no no"
)


def keeps_its_rule(on: Rig) -> None:
    for seed in _SEEDS:
        sampler = on.start(seed)
        with contextlib.suppress(DeadEndError):
            for row in rig.ordinary(_TOKENS, seed):
                candidates = rig.narrowed(sampler, row)
                _require_agreement(sampler, whole_vocabulary(row), candidates)
                sampler.accept(sampler.pick(candidates))
                if sampler.progress.reply[-1] == rig.END:
                    break


def holds_text_back(on: Rig) -> str:
    # A rewinder's own parameters and file are the texts most likely to make it go back.
    quoted = re.findall(r'"((?:[^"\\]|\\.)+)"', json.dumps(list(values_of(on.step).values())))
    texts = [_REPETITIVE, on.file, *(json.loads(f'"{text}"') for text in quoted[:20])]
    replies = [_spelled(f"So {text[:_LONGEST_TEXT]} it is.") for text in texts]
    replies += [rig.ordinary(_TOKENS, seed).argmax(1).tolist() for seed in _SEEDS]
    rewinds = [reply for reply in replies if _goes_back(on.start(), [*reply, rig.END])]
    return f"it went back in {len(rewinds)} of the {len(replies)} texts tried"


def early_endings(on: Rig) -> None:
    for seed in _SEEDS:
        rows = rig.ordinary(_TOKENS, seed)
        # The end token is as likely as the best of the others.
        rows[:, rig.END] = rows.amax(1)
        list(on.rounds(rows, seed))


def _require_agreement(sampler: Sampler, given: Candidates, left: Candidates) -> None:
    """Compare what the constraint left of the candidates with what its methods say."""
    step = cast(Constraint, sampler.steps[0])
    where = f"After {clip(sampler.context(0).text)!r}"
    with sampler.running(step):
        mask = step.allowed(given, sampler.context(0))
    if mask is not None and not torch.as_tensor(mask)[left.ids].all():
        raise BrokenContractError(
            f"{where}, a token got through that allowed() removes. Override that, and not apply()."
        )
    if (forced := sampler.forced()) and forced[0] not in left:
        raise BrokenContractError(
            f"{where}, forced() names the id {forced[0]}, which allowed() removes."
        )
    if rig.END in left and sampler.unsatisfied():
        raise BrokenContractError(
            f"{where}, the reply may end although is_satisfied() is false. Remove the end tokens "
            "in allowed() until it is true."
        )


def _spelled(text: str) -> list[int]:
    """A token for each character that the stand-in vocabulary has."""
    texts = rig.vocabulary(rig.SMALL).texts
    return [texts.index(character) for character in text if character in texts]


def _goes_back(sampler: Sampler, tokens: list[int]) -> bool:
    """Whether the rewinder takes any of the tokens back. Raises if it had made those final."""
    final, row = 0, rig.ordinary(1)[0]
    for token in tokens:
        rig.narrowed(sampler, row)
        sampler.accept(token)
        verdict, _ = sampler.review()
        if not isinstance(verdict, Rewind):
            final = max(final, min(verdict.position, len(sampler.progress.reply)))
        elif max(verdict.position, 0) < final:
            raise BrokenContractError(
                f"After {clip(sampler.context(0).text[-40:])!r}, it went back into text that it "
                "had made final, which stays. Return Hold for whatever it may yet take back."
            )
        else:
            return True
    return False
