"""Steps that each break one rule of the contract."""

import random
import threading
import time
from typing import ClassVar

import torch
from pydantic import Field

from samplecord.strategies import (
    Candidates,
    Constraint,
    FileName,
    Hold,
    Picker,
    Population,
    Rewind,
    Rewinder,
    Secret,
    Step,
)

SEEN = []


class Named(Step):
    name = "broken"


class SecondBest(Named):
    def apply(self, candidates, context):
        return candidates.keep(candidates.logits >= candidates.logits.topk(2).values[1])


class IndexForId(Named, Picker):
    def pick(self, candidates, context):
        return int(candidates.logits.argmax())


class AssumesOneBest(Named):
    def apply(self, candidates, context):
        best = candidates.ids[candidates.logits == candidates.logits.max()].item()
        return candidates.keep(candidates.ids != best)


class OwnSoftmax(Named):
    def apply(self, candidates, context):
        weights = candidates.logits.exp()
        return candidates.with_logits((weights / weights.sum()).log())


class DividesByItsBound(Named):
    value: float = Field(1, ge=0, le=2)

    def apply(self, candidates, context):
        return candidates.with_logits(candidates.logits / self.value)


class Unbounded(Named):
    count: int = 1

    def apply(self, candidates, context):
        return candidates.keep(candidates.logits >= candidates.logits.topk(self.count).values[-1])


class GlobalRandom(Named):
    def apply(self, candidates, context):
        return candidates.with_logits(candidates.logits * random.uniform(0.5, 1))


class TorchRandom(Named, Picker):
    def pick(self, candidates, context):
        return int(candidates.ids[torch.multinomial(candidates.probs, 1)])


class ModuleState(Named):
    def apply(self, candidates, context):
        return candidates.keep(~torch.isin(candidates.ids, torch.tensor(SEEN)))

    def accept(self, token, context):
        SEEN.append(token)


class ClassStateThatIsReset(Named):
    seen: ClassVar[list] = []

    def prepare(self, context):
        self.seen.clear()

    def apply(self, candidates, context):
        return candidates.keep(~torch.isin(candidates.ids, torch.tensor(self.seen)))

    def accept(self, token, context):
        self.seen.append(token)


class CountsInApply(Named):
    _calls: int = 0

    def apply(self, candidates, context):
        self._calls += 1
        return candidates.with_logits(candidates.logits / self._calls)


class Slow(Named):
    def apply(self, candidates, context):
        time.sleep(0.21 * (len(candidates) > 100_000))
        return candidates


class ReturnsNothing(Named):
    def apply(self, candidates, context):
        candidates.keep(candidates.probs > 0.1)


class InventsIds(Named):
    def apply(self, candidates, context):
        return Candidates(candidates.ids + 1, candidates.logits)


class KeepsALockWithItsState(Named):
    _state: dict

    def prepare(self, context):
        self._state = {"lock": threading.Lock(), "seen": []}

    def apply(self, candidates, context):
        return candidates.without(self._state["seen"])

    def accept(self, token, context):
        self._state["seen"].append(token)


class KeepsStateInAClosure(Named):
    def prepare(self, context):
        seen = []
        self._remember = lambda *tokens: seen.extend(tokens) or seen

    def apply(self, candidates, context):
        return candidates.without(self._remember())

    def accept(self, token, context):
        self._remember(token)


class CatchesUpInApply(Named):
    _seen: list = []

    def apply(self, candidates, context):
        self._seen += context.reply[len(self._seen) :]
        return candidates.without(self._seen)


class CountsInReview(Named, Rewinder):
    _reviews: int = 0

    def review(self, context):
        self._reviews += 1
        return Hold(self._reviews // 2)


class ForcesWhatItForbids(Named, Constraint):
    def forced(self, context):
        return [100]

    def allowed(self, candidates, context):
        return candidates.ids != 100


class EndsWhileInvalid(Named, Constraint):
    def is_satisfied(self, context):
        return context.text.endswith(".")


class GivesWay(Named, Constraint):
    def allowed(self, candidates, context):
        return candidates.ids < 0

    def apply(self, candidates, context):
        return candidates.keep(self.allowed(candidates, context))


class NeverHolds(Named, Rewinder):
    phrase: str = "purple prose"

    def review(self, context):
        if self.phrase and self.phrase in context.text:
            return Rewind(context.token_at(context.text.index(self.phrase)))
        return None


class NeverContent(Named, Rewinder):
    def review(self, context):
        return Rewind(0)


class ForgetsItsCompanion(Named):
    def apply(self, candidates, context):
        return candidates.with_logits(context.companion_log_probs[candidates.ids])


class CompanionByIndex(Named):
    def prepare(self, context):
        context.add_companion(system="")

    def apply(self, candidates, context):
        return candidates.with_logits(candidates.logits - context.companion_log_probs)


class Pair(Named, Population):
    def population_size(self):
        return 2


class Grows(Pair):
    def select(self, replies, context):
        return [reply.go_on() for reply in replies for _ in range(2)]


class ChoosesAtRandom(Pair):
    def choose(self, replies, context):
        return random.choice(replies)

    def population_size(self):
        return 8

    def select(self, replies, context):
        return [random.choice(replies).go_on() for _ in replies]


class AssumesNoneHasEnded(Pair):
    def select(self, replies, context):
        return [reply.go_on() for reply in replies if len(reply.candidates)]


class ReadsItsOwnFormat(Named):
    table: FileName
    key: Secret

    def prepare(self, context):
        assert context.read_secret(self.key)
        self._token = int(context.read_file(self.table))

    def apply(self, candidates, context):
        return candidates.without([self._token])
