"""The sampling options of llama.cpp and of Ollama, which took their names from it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...config.language import listed, tr
from ..errors import clip
from . import wishes
from .document import PresetError, Settings, as_number
from .huggingface import SUPPRESSED
from .translation import Translation, read_breakers


@dataclass(frozen=True)
class Program:
    """What a program does where its settings are silent."""

    name: str
    # Only the defaults that turn a step on.
    defaults: Mapping[str, float]


LLAMA_CPP = Program("llama.cpp", {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05})
OLLAMA = Program("Ollama", {"temperature": 0.8, "top_k": 40, "top_p": 0.9, "repeat_penalty": 1.1})

_SHARED_KEYS = {"repeat_penalty", "repeat_last_n", "tfs_z"}
_OLLAMA_KEYS = {"num_ctx", "num_predict", "num_keep", "num_gpu", "num_thread", "num_batch"}
_SERVER_KEYS = {"samplers", "n_predict", "n_keep", "n_probs", "cache_prompt", "dynatemp_range"}
_WEBUI_KEYS = {"sampler_priority", "temperature_last", "repetition_penalty_range"}
_NOT_IN_OLLAMA = {"dry_multiplier", "xtc_probability", "top_n_sigma", "adaptive_target"}
_NOT_IN_OLLAMA |= {"logit_bias", "temp"}

# Each stage's letter in --sampler-seq and its steps here, in the default order.
_STAGES = {
    "penalties": ("e", ["repetition_penalty", "frequency_penalty", "presence_penalty"]),
    "dry": ("d", ["dry"]),
    "top_n_sigma": ("s", ["top_n_sigma"]),
    "top_k": ("k", ["top_k"]),
    "tfs_z": ("f", ["tail_free"]),
    "typ_p": ("y", ["typical"]),
    "top_p": ("p", ["top_p"]),
    "min_p": ("m", ["min_p"]),
    "xtc": ("x", ["xtc"]),
    "temperature": ("t", ["temperature", "dynamic_temperature"]),
    "adaptive_p": ("a", ["adaptive_p"]),
}
_LETTERS = {letter: stage for stage, (letter, _) in _STAGES.items()}
_OTHER_NAMES = {"temp": "temperature", "nucleus": "top_p", "tfs": "tfs_z"}
_OTHER_NAMES |= dict.fromkeys(["typical_p", "typical", "typ"], "typ_p")


def program_of(settings: Settings, is_json: bool) -> Program | None:
    """The program whose options these are, if it is one of the two."""
    keys = set(settings)
    if keys & _WEBUI_KEYS:
        return None
    if keys & _OLLAMA_KEYS and not keys & (_SERVER_KEYS | _NOT_IN_OLLAMA):
        return OLLAMA
    if keys & (_SHARED_KEYS | _OLLAMA_KEYS):
        return LLAMA_CPP if keys & (_SERVER_KEYS | _NOT_IN_OLLAMA) else OLLAMA
    if keys & _SERVER_KEYS and "temp" not in keys:
        return LLAMA_CPP
    # The "params" file of a model for Ollama.
    if is_json and "stop" in keys and keys <= {"stop", "seed", *LLAMA_CPP.defaults}:
        return OLLAMA
    return None


def translate(settings: Settings, program: Program) -> Translation:
    result = Translation(settings, program.name)
    result.add_biases(read_biases(settings.raw("logit_bias") or []))
    _add_penalties(result, program)
    _add_cuts(result, program)
    temperature = settings.number("temperature", "temp", default=program.defaults["temperature"])
    result.add_temperature(temperature)
    target = settings.number("adaptive_target", default=-1)
    decay = settings.number("adaptive_decay", default=0.9)
    result.add("adaptive_p", target >= 0, target=target, decay=decay)

    stages = _stages(result)
    mode = settings.whole("mirostat", "mirostat_mode")
    tau = settings.number("mirostat_tau", default=5)
    eta = settings.number("mirostat_eta", default=0.1)
    if mode == 2:
        _keep(result, program, ["temperature"], tr("mirostat replaces them"))
        result.add("mirostat", True, tau=tau, eta=eta)
    else:
        _keep(result, program, stages, tr("its list of samplers leaves them out"))
    if mode not in (0, 2):
        result.left_out.append(tr("mirostat {mode} (only version 2 is built in)", mode=mode))
    if temperature <= 0 and "temperature" in result.steps:
        result.make_greedy()
    _note_defaults(result, program)
    wishes.add_guidance(result)
    wishes.add_language(result)
    return result


def _add_penalties(result: Translation, program: Program) -> None:
    settings = result.settings
    # In these programs a window of 0 is off, and -1 is the whole context.
    window = settings.whole("repeat_last_n", default=64)
    default = program.defaults.get("repeat_penalty", 1)
    penalty = settings.number("repeat_penalty", "repetition_penalty", default=default)
    look_back = {"window": max(0, window), "scope": "context"}
    result.add("repetition_penalty", window != 0 and penalty != 1, penalty=penalty, **look_back)
    for step in ("frequency_penalty", "presence_penalty"):
        penalty = settings.number(step)
        result.add(step, window != 0 and penalty != 0, penalty=penalty, **look_back)

    multiplier = settings.number("dry_multiplier")
    dry_window = settings.whole("dry_penalty_last_n", default=-1)
    breakers = settings.raw("dry_sequence_breakers")
    result.add(
        "dry",
        multiplier > 0 and dry_window != 0,
        multiplier=multiplier,
        base=settings.number("dry_base", default=1.75),
        allowed_length=settings.whole("dry_allowed_length", default=2),
        window=max(0, dry_window),
        **({} if breakers is None else {"breakers": read_breakers(breakers)}),
    )


def _add_cuts(result: Translation, program: Program) -> None:
    settings = result.settings
    k = settings.whole("top_k", default=int(program.defaults["top_k"]))
    result.add("top_k", k > 0, k=k)
    top_p = settings.number("top_p", default=program.defaults["top_p"])
    result.add("top_p", top_p != 1, p=top_p)
    min_p = settings.number("min_p", default=program.defaults.get("min_p", 0))
    result.add("min_p", min_p > 0, p=min_p)
    result.add_simple("typical", "p", "typical_p", "typical", "typ_p", off=1)
    result.add_simple("tail_free", "z", "tfs_z", "tfs", off=1)
    n = settings.number("top_n_sigma")
    result.add("top_n_sigma", n > 0, n=n)
    chance = settings.number("xtc_probability")
    threshold = settings.number("xtc_threshold", default=0.1)
    result.add("xtc", chance > 0 and threshold <= 0.5, probability=chance, threshold=threshold)


def _stages(result: Translation) -> list[str]:
    """The stages that run, in their order."""
    written = result.settings.raw("samplers", "sampler_seq")
    if written is None:
        return [stage for stage in _STAGES if stage != "adaptive_p"]
    names = written if isinstance(written, list) else re.findall(r"[\w-]+", str(written))
    # One word that is no stage's name is a sequence of letters, such as "edskypmxt".
    if len(names) == 1 and _stage(names[0]) not in _STAGES and set(str(names[0])) <= set(_LETTERS):
        return [_LETTERS[letter] for letter in str(names[0])]
    stages = [_stage(name) for name in names]
    if unknown := [stage for stage in stages if stage not in _STAGES]:
        result.left_out += [tr("the sampler {stage}", stage=clip(stage)) for stage in unknown]
    return [stage for stage in stages if stage in _STAGES]


def _stage(name: Any) -> str:
    written = str(name).strip().lower().replace("-", "_")
    return _OTHER_NAMES.get(written, written)


def _keep(result: Translation, program: Program, stages: list[str], reason: str) -> None:
    """Keep only the steps of these stages, in their order."""
    # A picker comes last, wherever the list has it.
    stages = sorted(stages, key=lambda stage: stage == "adaptive_p")
    order = ["logit_bias", *(step for stage in stages for step in _STAGES[stage][1])]
    dropped = [step for step in result.steps if step not in order]
    asked_for = [step for step in dropped if step not in _default_steps(result, program)]
    if asked_for:
        names = listed(asked_for)
        result.notes.append(
            tr(
                "{name} would not run these steps, since {reason}: {names}.",
                name=program.name,
                reason=reason,
                names=names,
            )
        )
    for step in dropped:
        del result.steps[step]
    result.arrange(order)


def _default_steps(result: Translation, program: Program) -> dict[str, str]:
    """The steps that only a default turned on, each with that default's key."""
    spellings = {"temperature": "temp", "repeat_penalty": "repetition_penalty"}
    return {
        "repetition_penalty" if key == "repeat_penalty" else key: key
        for key in program.defaults
        if key not in result.settings and spellings.get(key, key) not in result.settings
    }


def _note_defaults(result: Translation, program: Program) -> None:
    settings = result.settings
    keys = [key for step, key in _default_steps(result, program).items() if step in result.steps]
    used = [f"{key} {program.defaults[key]}" for key in keys]
    if "repeat_last_n" not in settings and result.steps.keys() & _STAGES["penalties"][1]:
        used.append("repeat_last_n 64")
    if "samplers" not in settings and "sampler_seq" not in settings:
        used.append(tr("the order of the steps"))
    if used:
        names = listed(used)
        result.notes.append(
            tr(
                "Where the file is silent, {name}'s defaults apply: {names}.",
                name=program.name,
                names=names,
            )
        )


def read_biases(entries: Any) -> dict[str, float]:
    """Biases from a map, or a list of pairs or of objects. A bias of false bans the token."""
    if isinstance(entries, dict):
        entries = [[_id_or_text(key), bias] for key, bias in entries.items()]
    biases: dict[str, float] = {}
    for entry in entries if isinstance(entries, list) else [entries]:
        pair = [entry.get("token"), entry.get("bias")] if isinstance(entry, dict) else entry
        if not isinstance(pair, list) or len(pair) != 2:
            raise PresetError(
                tr("logit_bias must hold [token, bias] pairs, not {entry}.", entry=clip(str(entry)))
            )
        token, bias = pair
        key = token if isinstance(token, str) else f"#{int(as_number('logit_bias', token))}"
        is_ban = bias is False or str(bias).lower() == "-inf"
        biases[key] = SUPPRESSED if is_ban else as_number("logit_bias", bias)
    return biases


def _id_or_text(key: str) -> str:
    return f"#{key}" if key.isdecimal() else key
