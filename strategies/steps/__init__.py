"""The built-in steps. They register through the same hook as any other plugin."""

from ..hooks import hookimpl
from ..step import Step
from . import (
    cuts,
    grammars,
    guidance,
    lengths,
    penalties,
    phrases,
    pickers,
    populations,
    repeats,
    temperature,
    words,
)

# These came after the first release. A plugin that already had one of their names keeps it.
YIELDING_STEPS: tuple[type[Step], ...] = (
    grammars.Regex,
    grammars.Choice,
    grammars.JsonSchema,
    grammars.Grammar,
    lengths.MinLength,
    lengths.ThinkingBudget,
    phrases.BanPhrases,
    guidance.Guidance,
    populations.BestOfN,
    populations.BeamSearch,
    populations.PowerSampling,
)
# These need only one token's logits. Within a stage, this is the order of their default positions.
PLAIN_STEPS: tuple[type[Step], ...] = (
    words.Ban,
    words.LogitBias,
    repeats.NoRepeatNgram,
    temperature.Temperature,
    temperature.DynamicTemperature,
    temperature.Smoothing,
    penalties.RepetitionPenalty,
    penalties.FrequencyPenalty,
    penalties.PresencePenalty,
    repeats.Dry,
    cuts.TopNSigma,
    cuts.TopK,
    cuts.TopP,
    cuts.Typical,
    cuts.Epsilon,
    cuts.Eta,
    cuts.TailFree,
    cuts.TopA,
    cuts.TopH,
    cuts.PLess,
    cuts.MinP,
    cuts.Xtc,
    pickers.Multinomial,
    pickers.Greedy,
    pickers.Mirostat,
    pickers.AdaptiveP,
)
BUILT_IN_STEPS = PLAIN_STEPS + YIELDING_STEPS


@hookimpl
def sampling_steps() -> tuple[type[Step], ...]:
    return BUILT_IN_STEPS
