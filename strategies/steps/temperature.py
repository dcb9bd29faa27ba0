"""Steps that sharpen or flatten the distribution."""

import functools
import math
from typing import Self

import torch
from pydantic import Field, model_validator

from ...config.language import tr
from ..candidates import Candidates
from ..context import Context
from ..step import Step, StepFacts
from .cuts import entropy

_COLDEST = 1e-5
_FLOAT32_MAX = torch.finfo(torch.float32).max

_temperature_facts = functools.partial(StepFacts, stage="temperature", keeps_top_token=True)


class Temperature(Step):
    """Sharpen (below 1) or flatten (above 1) the distribution.

    Divides each logit by the value. Below 0.00001 only the top token is kept.
    """

    name = "temperature"
    credit = "Ackley, Hinton and Sejnowski, A Learning Algorithm for Boltzmann Machines (1985)"
    value: float = Field(
        ge=0, le=100, description="1 changes nothing", examples=[0.7, 0.3, 1.0, 1.5]
    )

    def step_facts(self) -> StepFacts:
        return _temperature_facts(is_noop=self.value == 1, leaves_one_token=self.value < _COLDEST)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return _divided(candidates, self.value)


class DynamicTemperature(Step):
    """Use a low temperature where the model is sure and a high one where it is not.

    The temperature is low + (high - low) * (H / ln N)^exponent.
    """

    name = "dynamic_temperature"
    credit = "kalomaze, in koboldcpp and llama.cpp"
    low: float = Field(ge=0, le=100, description="Temperature at no entropy", examples=[0.5])
    high: float = Field(ge=0, le=100, description="Temperature at full entropy", examples=[1.5])
    exponent: float = Field(1, ge=0, le=10, description="Above 1 stays near low for longer")

    def step_facts(self) -> StepFacts:
        return _temperature_facts(leaves_one_token=self.high < _COLDEST)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low > self.high:
            raise ValueError(tr("low must not be above high"))
        return self

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if len(candidates) == 1:
            return candidates
        doubt = min(1.0, entropy(candidates.probs) / math.log(len(candidates)))
        return _divided(candidates, self.low + (self.high - self.low) * doubt**self.exponent)


class Smoothing(Step):
    """Bring the leading tokens closer together and push the rest further down.

    With d = z - z_max, a logit becomes
    z_max - factor * (3 - curve) / 2 * d^2 + factor * (curve - 1) / 2 * d^3.
    """

    name = "smoothing"
    credit = "kalomaze's quadratic sampling, in text-generation-webui"
    factor: float = Field(ge=0, le=10, description="Higher is sharper; 0 is off", examples=[0.3])
    curve: float = Field(1, ge=1, le=10, description="Above 1 cuts the tail more steeply")

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="temperature", is_noop=self.factor == 0)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if self.factor == 0:
            return candidates
        logits = candidates.logits.double()
        gap = logits - logits.max()
        bend = (self.curve - 1) / 2 * gap - (3 - self.curve) / 2
        smoothed = logits.max() + self.factor * bend * gap**2
        return candidates.with_logits(smoothed.clamp(-_FLOAT32_MAX, _FLOAT32_MAX))


def _divided(candidates: Candidates, temperature: float) -> Candidates:
    # Never shifted: the repetition penalty reads each logit's sign.
    return candidates.top(1) if temperature < _COLDEST else candidates.divided_by(temperature)
