"""A plugin whose steps script a real model's reply, or misbehave on purpose."""

import os
import re
import time

import torch

from samplecord.strategies import Candidates, Picker, Step, hookimpl


class Say(Picker):
    """Say this text, then the end token or `end`."""

    name = "say"
    text: str
    end: int | None = None

    def pick(self, candidates, context):
        end = min(context.vocabulary.end_ids) if self.end is None else self.end
        return [*context.vocabulary.encode(self.text), end][len(context.reply)]


class Slow(Step):
    """Take a while over each token."""

    name = "slow"
    seconds: float = 0.05

    def apply(self, candidates, context):
        time.sleep(self.seconds)
        return candidates


class Misbehave(Step):
    """Go wrong in the named way, at the second token."""

    name = "misbehave"
    how: str

    def apply(self, candidates, context):
        if not context.reply:
            return candidates
        match self.how:
            case "raise":
                raise KeyError("oops")
            case "interrupt":
                raise KeyboardInterrupt
            case "exit":
                raise SystemExit(3)
            case "nan" | "inf":
                return candidates.with_logits(candidates.logits * 0 + float(self.how))
            case "nan_in_place":
                candidates.logits[0] = float("nan")
                return candidates
            case "foreign":
                return Candidates(torch.tensor([10**6]), torch.tensor([0.0]))
            case "twice":
                return Candidates(candidates.ids[[0, 0]], torch.zeros(2))
            case "tensor":
                return candidates.logits
            case "print":
                print("chatter on standard output", flush=True)
                return candidates
            case "hang":
                # Backtracking in C holds the GIL, so no thread in the worker could notice.
                re.match(r"(a+)+$", "a" * 100 + "b")
            case "crash":
                os._exit(7)
        return None


@hookimpl
def sampling_steps():
    return [Say, Slow, Misbehave]
