"""Steps that read a second context."""

from pydantic import Field

from ..candidates import Candidates
from ..context import Context
from ..step import Step, StepFacts


class Guidance(Step):
    """Push the reply away from what the model would say under another system prompt.

    The second context is the same conversation with negative as its system prompt. With l and
    l_neg the two log-probabilities, a token's score is l_neg + scale * (l - l_neg).
    """

    name = "guidance"
    credit = "Sanchez et al., Stay on Topic with Classifier-Free Guidance (2023)"
    scale: float = Field(ge=-100, le=100, description="1 changes nothing", examples=[1.5, 3.0])
    negative: str = Field("", description="The second context's system prompt")

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="first", is_noop=self.scale == 1)

    def prepare(self, context: Context) -> None:
        if self.scale != 1:
            context.add_companion(system=self.negative)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if self.scale == 1:
            return candidates
        # As a shift, so that what earlier steps did to the logits stays.
        gap = (context.log_probs - context.companion_log_probs).nan_to_num(0, 1e4, -1e4)
        shift = (self.scale - 1) * gap[candidates.ids]
        return candidates.with_logits(candidates.logits.log_softmax(0) + shift)
