"""The built-in steps. They register through the same hook as any other plugin."""

from ..hooks import hookimpl
from ..step import Step
from . import cuts, penalties, pickers, repeats, temperature, words

# Within a stage, this is also the order of their default positions.
BUILT_IN_STEPS: tuple[type[Step], ...] = (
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


@hookimpl
def sampling_steps() -> tuple[type[Step], ...]:
    return BUILT_IN_STEPS
