"""Which of our steps each kind of server has, and what it calls them."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from ...config.language import listed, tr
from ...strategies.step import Step
from ...strategies.steps.cuts import Xtc
from ...strategies.steps.lookback import LookBack
from ...strategies.steps.penalties import FrequencyPenalty, PresencePenalty, RepetitionPenalty
from ...strategies.steps.pickers import AdaptiveP, Mirostat
from ...strategies.steps.repeats import Dry
from ...strategies.steps.temperature import DynamicTemperature, Temperature
from ...strategies.steps.words import Ban, LogitBias, token_id, word_forms
from . import constraints
from .constraints import Fields
from .translation import Translator, first_value

_PENALTIES = {
    "repetition_penalty": "repeat_penalty",
    "frequency_penalty": "frequency_penalty",
    "presence_penalty": "presence_penalty",
}


class OpenAiSampler(Translator):
    """The steps of OpenAI's API."""

    neutral: ClassVar[Mapping[str, Any]] = {"temperature": 1, "top_p": 1}
    # Hosted APIs do not state an order. This is the usual one.
    order = ("logit_bias", "frequency_penalty", "presence_penalty", "temperature", "top_p")
    constraint_fields = constraints.openai_fields

    def _fields_of(self, step: Step) -> Fields | None:
        match step:
            case Temperature():
                return {"temperature": self._clamped(step.name, step.value, 0, 2)}
            case FrequencyPenalty() | PresencePenalty():
                self._looks_back(step, "reply", window=0)
                return {step.name: self._clamped(step.name, step.penalty, -2, 2)}
            case LogitBias():
                return self._biases(step)
        return {"top_p": first_value(step)} if step.name == "top_p" else None

    def _biases(self, step: LogitBias) -> Fields:
        if any(token_id(key) is None for key in step.biases):
            self._note(tr('logit_bias leaves out tokens given as text. Write ids, such as "#7".'))
        biases = {
            str(token_id(key)): self._clamped(tr("logit_bias of {key}", key=key), amount, -100, 100)
            for key, amount in step.biases.items()
            if token_id(key) is not None
        }
        return {"logit_bias": biases} if biases else {}


class VllmSampler(OpenAiSampler):
    """The steps of vLLM, which extends OpenAI's API."""

    neutral: ClassVar[Mapping[str, Any]] = {
        **OpenAiSampler.neutral,
        # Newer versions also take 0 for "all", but older ones refuse it.
        "top_k": -1,
        "min_p": 0,
        "repetition_penalty": 1,
    }
    order = ("ban", "logit_bias", *_PENALTIES, "temperature", "min_p", "top_k", "top_p")
    constraint_fields = constraints.vllm_fields

    def _fields_of(self, step: Step) -> Fields | None:
        match step:
            case RepetitionPenalty():
                self._looks_back(step, "context", window=0)
                return {step.name: step.penalty}
            case Ban():
                self._note(tr("ban stops only the tokenizer's usual spelling of each word."))
                forms = {form for word in step.words for form in word_forms(word)}
                return {"bad_words": sorted(forms)}
        if step.name in ("top_k", "min_p"):
            return {step.name: first_value(step)}
        return super()._fields_of(step)


class _LlamaCppSampler(Translator):
    """What llama-server and Ollama share."""

    neutral: ClassVar[Mapping[str, Any]] = {
        **OpenAiSampler.neutral,
        "top_k": 0,
        "min_p": 0,
        "repeat_penalty": 1,
        "frequency_penalty": 0,
        "presence_penalty": 0,
    }

    def _fields_of(self, step: Step) -> Fields | None:
        if isinstance(step, LookBack) and step.name in _PENALTIES:
            # The three penalties share one window. A window of 0 would turn them off.
            window = self._fields.get("repeat_last_n") or self._window_of(step)
            self._looks_back(step, "context", self._as_written(step, window))
            return {_PENALTIES[step.name]: first_value(step), "repeat_last_n": window}
        if step.name in ("temperature", "top_k", "top_p", "min_p"):
            return {step.name: first_value(step)}
        return {"typical_p": first_value(step)} if step.name == "typical" else None

    def _window_of(self, step: LookBack) -> int:
        return min(step.window or self._window, self._window)

    def _as_written(self, step: LookBack, window: int) -> int:
        if window == self._window_of(step):
            return step.window
        return 0 if window == self._window else window


class OllamaSampler(_LlamaCppSampler):
    """The steps of Ollama, which runs them in a fixed order."""

    order = (*_PENALTIES, "top_k", "typical", "top_p", "min_p", "temperature")
    constraint_fields = constraints.ollama_fields

    def _arrange(self, sent: Sequence[Step]) -> Sequence[str]:
        # Ollama has a second engine with a smaller sampler, and does not say which a model gets.
        names = [step.name for step in sent]
        if ignored := [name for name in names if name in (*_PENALTIES, "typical")]:
            self._note(
                tr("with some models, Ollama ignores {names}.", names=tr(" and ").join(ignored))
            )
        if "temperature" in names and (cuts := [n for n in names if n in ("top_p", "min_p")]):
            self._note(
                tr(
                    "with some models, Ollama runs temperature before {names}.",
                    names=tr(" and ").join(cuts),
                )
            )
        return self.order


class LlamaServerSampler(_LlamaCppSampler):
    """The steps of llama-server, which runs them in the order that it is given."""

    neutral: ClassVar[Mapping[str, Any]] = {
        **_LlamaCppSampler.neutral,
        "typical_p": 1,
        "dynatemp_range": 0,
        "mirostat": 0,
        "min_keep": 0,
        "logit_bias": [],
    }
    constraint_fields = constraints.llama_server_fields
    # Our names that differ from those in the request's `samplers`.
    _STAGES: ClassVar[Mapping[str, str]] = dict.fromkeys(_PENALTIES, "penalties") | {
        "typical": "typ_p",
        "dynamic_temperature": "temperature",
        "greedy": "temperature",
    }

    def _fields_of(self, step: Step) -> Fields | None:
        match step:
            case DynamicTemperature():
                return {
                    "temperature": (step.low + step.high) / 2,
                    "dynatemp_range": (step.high - step.low) / 2,
                    "dynatemp_exponent": step.exponent,
                }
            case Xtc():
                self._note(tr("xtc may remove an end token."))
                return {"xtc_probability": step.probability, "xtc_threshold": step.threshold}
            case Dry():
                return self._dry(step)
            case LogitBias():
                pairs = ((token_id(key), key, amount) for key, amount in step.biases.items())
                return {"logit_bias": [[key if id_ is None else id_, by] for id_, key, by in pairs]}
            case Mirostat():
                return {"mirostat": 2, "mirostat_tau": step.tau, "mirostat_eta": step.eta}
            case AdaptiveP():
                decay = self._clamped("adaptive_p's decay", step.decay, 0, 0.99)
                return {"adaptive_target": step.target, "adaptive_decay": decay}
        if step.name == "top_n_sigma":
            return {step.name: first_value(step)}
        return super()._fields_of(step)

    def _steps_that_matter(self, steps: list[Step]) -> list[Step]:
        steps = super()._steps_that_matter(steps)
        if not (steps and type(steps[-1]) is Mirostat):
            return steps
        kept = ("logit_bias", "temperature", "mirostat")
        if lost := [step.name for step in steps if step.name not in kept]:
            self._note(tr("with mirostat, the server leaves out {lost}.", lost=listed(lost)))
        return [step for step in steps if step.name in kept]

    def _dry(self, step: Dry) -> Fields:
        self._looks_back(step, "context", step.window)
        return {
            "dry_multiplier": step.multiplier,
            "dry_base": step.base,
            "dry_allowed_length": step.allowed_length,
            "dry_penalty_last_n": self._window_of(step),
            # An empty list is refused, so this stands for it: a non-character that no text holds.
            "dry_sequence_breakers": step.breakers or ["\ufdd0"],
        }

    def _arrange(self, sent: Sequence[Step]) -> Sequence[str]:
        names = [step.name for step in sent if step.name not in ("logit_bias", "mirostat")]
        stages = list(dict.fromkeys(self._STAGES.get(name, name) for name in names))
        self._fields["samplers"] = stages
        order = ["logit_bias"]
        for stage in stages:
            order += [stage, *(name for name, its in self._STAGES.items() if its == stage)]
        return order
