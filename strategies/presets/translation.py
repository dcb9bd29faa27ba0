"""Collects another program's settings as steps, and names those that have no step here."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...config.language import listed, tr
from ..errors import clip
from ..pipeline.parameters import build_step
from ..pipeline.pipeline import Pipeline
from ..plugins.registry import Registry
from .assembly import BEFORE_GREEDY, Assembly, Wish
from .document import PresetError, Settings

_MOST_NAMED = 30

# Settings that say nothing about how a token is chosen.
_IRRELEVANT = {
    "name", "extensions", "transformers_version", "_from_model_config", "_commit_hash", "use_cache",
    "chat_format", "cache_implementation", "bos_token_id", "eos_token_id", "pad_token_id",
    "decoder_start_token_id", "max_length", "output_attentions", "output_hidden_states",
    "output_scores", "output_logits", "return_dict_in_generate", "add_bos_token",
    "skip_special_tokens", "spaces_between_special_tokens", "streaming", "stream", "max_context",
    "truncation_length", "rep_pen_size", "include_reasoning", "samplers_priorities",
    "json_schema_allow_empty", "max_tokens_second", "speculative_ngram", "length_penalty",
    "early_stopping", "renormalize_logits", "remove_invalid_values", "trust_remote_code",
    "num_ctx", "num_keep", "num_gpu", "num_thread", "num_batch", "main_gpu", "use_mmap", "model",
    "n_ctx", "n_keep", "n_probs", "cache_prompt", "max_context_length",
}  # fmt: skip

# Values at which a setting does nothing. For every setting, so do 0, false and an empty value.
_NEUTRAL = {
    "num_beams": 1,
    "num_beam_groups": 1,
    "num_return_sequences": 1,
    "n": 1,
    "guidance_scale": 1,
    "encoder_rep_pen": 1,
    "encoder_repetition_penalty": 1,
    "rep_pen_slope": 1,
    "min_keep": 1,
    "seed": -1,
    "num_predict": -1,
    "n_predict": -1,
    "max_tokens": -1,
}
# Settings that are not steps, and the key in `remedies` for each.
_REMEDY_KEYS = {
    "seed": "seed",
    "system": "system",
    **dict.fromkeys(["stop", "stop_strings", "stopping_strings", "stop_sequence"], "stop"),
    **dict.fromkeys(["genamt", "max_new_tokens", "openai_max_tokens"], "max_tokens"),
    **dict.fromkeys(["max_tokens", "num_predict", "n_predict"], "max_tokens"),
}
# Other programs' keys for a step, where the key is not the step's name.
_STEP_KEYS = {
    **dict.fromkeys(["repeat_penalty", "repeat_last_n", "rep_pen"], "repetition_penalty"),
    **dict.fromkeys(["tfs", "tfs_z"], "tail_free"),
    "temp": "temperature",
    "nsigma": "top_n_sigma",
    **dict.fromkeys(["min_length", "min_new_tokens", "min_tokens"], "min_length"),
    "banned_strings": "ban_phrases",
    "guidance_scale": "guidance",
    "num_beams": "beam_search",
    "custom_token_bans": "logit_bias",
}


@dataclass(frozen=True)
class Imported:
    """A preset that has been read, with notes on what did not carry over."""

    pipeline: Pipeline
    program: str
    # The name stored in the file, if it has one.
    name: str
    notes: Sequence[str]
    # The text of each file that the pipeline names and that must be saved with it, by name.
    files: Mapping[str, str] = field(default_factory=dict)


class Translation:
    """The steps that a file's settings have become so far, each with its values."""

    def __init__(self, settings: Settings, program: str) -> None:
        self.settings = settings
        self.program = program
        self.steps: dict[str, dict[str, Any]] = {}
        self.wishes: list[Wish] = []
        self.notes: list[str] = []
        self.left_out: list[str] = []

    def add(self, step: str, active: bool, **values: Any) -> None:
        if active:
            self.steps[step] = values

    def add_simple(self, step: str, parameter: str, *keys: str, off: float = 0) -> None:
        """Add a step whose one parameter is the setting's value."""
        value = self.settings.number(*keys, default=off)
        self.add(step, value != off, **{parameter: value})

    def add_biases(self, biases: dict[str, float]) -> None:
        self.add("logit_bias", bool(biases), biases=biases)
        if any(re.fullmatch(r"#[0-9]+", key) for key in biases):
            self.notes.append(
                tr("Token ids mean the same only with the tokenizer they were made for.")
            )

    def add_temperature(self, value: float) -> None:
        """Add a temperature, which dynatemp_range widens in llama.cpp and KoboldCpp."""
        spread = self.settings.number("dynatemp_range")
        exponent = self.settings.number("dynatemp_exponent", default=1)
        low, high = max(0, round(value - spread, 6)), round(value + spread, 6)
        self.add("temperature", spread <= 0 and value != 1, value=value)
        self.add("dynamic_temperature", spread > 0, low=low, high=high, exponent=exponent)

    def make_greedy(self) -> None:
        self.steps = {name: values for name, values in self.steps.items() if name in BEFORE_GREEDY}
        self.add("greedy", True)

    def arrange(self, order: Sequence[str]) -> None:
        """Sort the steps. Those that are missing from the order run first."""
        names = sorted(self.steps, key=lambda name: order.index(name) if name in order else -1)
        self.steps = {name: self.steps[name] for name in names}

    def assemble(self, registry: Registry, may_save: bool) -> Assembly:
        steps = [build_step(registry.find(name), values) for name, values in self.steps.items()]
        assembly = Assembly(steps, registry, may_save)
        for wish in self.wishes:
            assembly.add(wish)
        return assembly

    def build(
        self, registry: Registry, remedies: Mapping[str, str], may_save: bool = False
    ) -> Imported:
        assembly = self.assemble(registry, may_save)
        self.notes += assembly.notes
        unused = list(self.left_out)
        for key, value in self.settings.unread().items():
            if key not in _IRRELEVANT and is_active(key, value):
                remedy = remedies.get(_REMEDY_KEYS.get(key, "")) or _step_for(key, registry)
                unused.append(
                    tr("{key} (use {remedy})", key=clip(key), remedy=remedy)
                    if remedy
                    else clip(key)
                )
        if len(unused) > _MOST_NAMED:
            unused[_MOST_NAMED:] = [tr("and {count} more", count=len(unused) - _MOST_NAMED)]
        if unused:
            names = listed(unused)
            self.notes.append(tr("Not imported: {names}.", names=names))
        name = str(self.settings.raw("name") or "")
        return Imported(assembly.pipeline, self.program, name, self.notes, assembly.files)


def read_breakers(value: Any) -> list[str]:
    """DRY's breakers, from a list or from JSON in a string, with or without its brackets."""
    if isinstance(value, str):
        text = value.strip()
        try:
            value = json.loads(text if text.startswith("[") else f"[{text}]", strict=False)
        except (ValueError, RecursionError):
            value = None
    if not isinstance(value, list):
        raise PresetError(tr('dry_sequence_breakers must be a list of quoted texts: ["\\n", ":"].'))
    return [breaker for breaker in value if breaker != ""]


def _step_for(key: str, registry: Registry) -> str:
    """The step for a setting that the file's own program does not have, if there is one."""
    name = _STEP_KEYS.get(key) or re.sub(r"_(multiplier|probability|cutoff|factor)$", "", key)
    return tr("the step {name}", name=name) if name in registry.steps else ""


def is_active(key: str, value: Any) -> bool:
    """Whether a setting does something at this value."""
    try:
        return float(value) not in (0, _NEUTRAL.get(key, 0))
    except (TypeError, ValueError, OverflowError):
        return str(value).strip().lower() not in ("false", "no", "off", "[]", "{}")
