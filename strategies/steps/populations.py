"""Steps that write several replies and choose one."""

from collections.abc import Sequence

import numpy
import torch
from pydantic import Field

from ..candidates import Candidates
from ..context import Context
from ..primitives import Continuation, Population, Reply


class BestOfN(Population):
    """Write n replies, and give the one that the model finds the most likely.

    That is the one with the highest mean log-probability of its tokens.
    """

    name = "best_of_n"
    credit = "Adiwardana et al., Towards a Human-like Open-Domain Chatbot (2020)"
    n: int = Field(ge=1, le=256, description="How many replies", examples=[4])

    def population_size(self) -> int:
        return self.n


class BeamSearch(Population):
    """Keep the width most likely beginnings at each token, and give the best ending.

    It draws nothing, and works as transformers' generate() does. An ended reply's score is its
    log-probability divided by length^length_penalty.
    """

    name = "beam_search"
    credit = "Lowerre, The Harpy Speech Recognition System (1976)"
    width: int = Field(ge=1, le=256, description="How many beams", examples=[4])
    length_penalty: float = Field(
        1, ge=-10, le=10, kw_only=True, description="Higher favours longer replies"
    )

    def population_size(self) -> int:
        return self.width

    def score(self, reply: Reply) -> float:
        return reply.weight / len(reply.tokens) ** self.length_penalty

    def select(self, replies: Sequence[Reply], context: Context) -> list[Continuation]:
        ended = [reply for reply in replies if reply.candidates is None]
        ended = sorted(ended, key=self.score, reverse=True)[: self.width]
        kept = [reply.go_on() for reply in ended]
        # At the start, all replies are the same one.
        beams = {reply.tokens: reply for reply in replies if reply.candidates}.values()
        if len(ended) == self.width and all(
            self.score(beam) <= self.score(ended[-1]) for beam in beams
        ):
            return kept
        end_ids, running = context.vocabulary.end_ids, 0
        options = [option for beam in beams for option in _best(beam, self.width + len(end_ids))]
        for rank, option in enumerate(sorted(options, key=lambda option: -option.weight)):
            if option.token in end_ids:
                if rank < self.width:
                    kept.append(option)
            elif running < self.width:
                kept.append(option)
                running += 1
        return kept


class PowerSampling(Population):
    """Draw whole replies in proportion to p(reply)^alpha, which a low temperature does not.

    Each particle is written at temperature 1/alpha, and at each token its log-weight gains the
    logarithm of the sum of p^alpha. The particles are resampled when fewer than half of them count,
    and at the end one is drawn by weight.
    """

    name = "power_sampling"
    credit = "Azizi et al., Power-SMC (2026)"
    alpha: float = Field(ge=1, le=100, description="1 is plain sampling", examples=[4.0])
    particles: int = Field(4, ge=1, le=256, description="How many replies are written")

    def population_size(self) -> int:
        return self.particles

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates.with_logits(self.alpha * candidates.logits.log_softmax(0))

    def select(self, replies: Sequence[Reply], context: Context) -> list[Continuation]:
        log_weights = [
            reply.weight + (float(reply.candidates.logits.logsumexp(0)) if reply.candidates else 0)
            for reply in replies
        ]
        shares = _shares(log_weights)
        if 1 / (shares**2).sum() >= self.particles / 2:
            return [
                reply.go_on(weight=log) for reply, log in zip(replies, log_weights, strict=True)
            ]
        # Systematic resampling: one draw places evenly spaced points on the weights.
        points = (context.rng.random() + numpy.arange(self.particles)) / self.particles
        return [replies[index].go_on(weight=0) for index in _drawn(shares, points)]

    def score(self, reply: Reply) -> float:
        return reply.weight

    def choose(self, replies: Sequence[Reply], context: Context) -> Reply:
        shares = _shares([reply.weight for reply in replies])
        return replies[_drawn(shares, [context.rng.random()])[0]]


def _best(beam: Reply, count: int) -> list[Continuation]:
    """The beam's likeliest continuations, each with the log-probability of all its tokens."""
    candidates = beam.candidates
    assert candidates
    offset = beam.weight - float(candidates.logits.logsumexp(0))
    if len(candidates) < beam.context.logit_count:
        # What the steps removed stays lost, or a beam would gain from having few choices.
        offset += float(beam.context.log_probs[candidates.ids].logsumexp(0))
    best = candidates.top(count)
    pairs = zip(best.ids.tolist(), best.logits.tolist(), strict=True)
    return [beam.go_on(token, offset + logit) for token, logit in pairs]


def _shares(log_weights: Sequence[float]) -> numpy.ndarray:
    return torch.tensor(log_weights, dtype=torch.float64).softmax(0).numpy()


def _drawn(shares: numpy.ndarray, points: Sequence[float] | numpy.ndarray) -> list[int]:
    return numpy.minimum(shares.cumsum().searchsorted(points, "right"), len(shares) - 1).tolist()
