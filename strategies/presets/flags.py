"""Reads a llama.cpp command line, or just its flags, as pasted from a model card."""

import re
from typing import Any

from ...config.language import tr
from ..errors import clip
from .document import PresetError, Settings

# Flags whose key in llama-server's JSON is the same word.
_KEYS = {
    "temperature", "top_k", "top_p", "min_p", "typical_p", "top_n_sigma", "xtc_probability",
    "xtc_threshold", "repeat_penalty", "repeat_last_n", "presence_penalty", "frequency_penalty",
    "dry_multiplier", "dry_base", "dry_allowed_length", "dry_penalty_last_n", "dynatemp_range",
    "adaptive_target", "adaptive_decay", "mirostat", "samplers", "sampler_seq", "grammar",
    "json_schema", "cfg_scale", "cfg_negative_prompt",
}  # fmt: skip
_SAMPLING = {key: key for key in _KEYS} | {
    "temp": "temperature",
    "j": "json_schema",
    "typical": "typical_p",
    "tfs": "tfs_z",
    "top_nsigma": "top_n_sigma",
    "repetition_penalty": "repeat_penalty",
    "dynatemp_exp": "dynatemp_exponent",
    "mirostat_ent": "mirostat_tau",
    "mirostat_lr": "mirostat_eta",
    "sampling_seq": "sampler_seq",
    "dry_sequence_breaker": "dry_sequence_breakers",
    **dict.fromkeys(["l", "logit_bias"], "logit_bias"),
}
# Flags that shape a reply, but are not steps.
_NOT_STEPS = {
    **dict.fromkeys(["s", "seed"], "seed"),
    **dict.fromkeys(["n", "predict", "n_predict"], "n_predict"),
    **dict.fromkeys(["r", "reverse_prompt"], "stop"),
    **dict.fromkeys(["sys", "system_prompt"], "system"),
}
# Settings whose value is free text, in which every character counts.
_TEXTS = ("grammar", "json_schema", "cfg_negative_prompt")
# A quote opens only at the start of a word, so that an apostrophe in a sentence does no harm.
_WORD = re.compile(r"""#[^\n]*|--?[\w-]+=|"(?:\\.|[^"\\])*"|'[^']*'|\S+""", re.DOTALL)
_FLAG = re.compile(r"--?[A-Za-z][\w-]*=?")
_OTHER_PROGRAMS = re.compile(r"\b(vllm|sglang|mlx_lm|koboldcpp|aphrodite)\b", re.IGNORECASE)
_PLAIN_MARKS = str.maketrans("“”‘’`−", "\"\"'' -")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def recognises(text: str) -> bool:
    """Whether the text has a sampling flag, or starts as a command line does."""
    words = _words(text)
    starts_so = bool(words) and re.search(r"llama-(cli|server)|^--[a-z]", words[0]) is not None
    return starts_so or any(word.startswith("--") and _name(word) in _SAMPLING for word in words)


def read(text: str) -> tuple[Settings, list[str]]:
    """The settings under llama-server's keys, and the flags that are not among them."""
    words = _words(text)
    flags = [index for index, word in enumerate(words) if _FLAG.fullmatch(word)]
    # The name may follow "python -m".
    program = [word for word in words[:3] if not word.endswith(".gguf")]
    if other := _OTHER_PROGRAMS.search(" ".join(program)):
        raise PresetError(
            tr("These are flags of {other}. Only llama.cpp's can be imported.", other=other[0])
        )
    pairs: list[tuple[str, Any]] = []
    others: list[str] = []
    for index in flags:
        flag = words[index].removesuffix("=")
        if key := _SAMPLING.get(_name(flag)) or _NOT_STEPS.get(_name(flag)):
            if index + 1 == len(words) or _FLAG.fullmatch(words[index + 1]):
                raise PresetError(tr("{flag} has no value.", flag=clip(flag)))
            word = words[index + 1]
            if key not in _TEXTS:
                pairs.append((key, _value(word)))
            elif _value(word) in text:
                pairs.append((key, _shell_text(word)))
            else:
                others.append(
                    tr("{flag} (a curly quote, a backtick or a line's end is unclear)", flag=flag)
                )
        else:
            others.append(clip(flag))
    if not any(key in _SAMPLING.values() for key, _ in pairs):
        raise PresetError(tr("This llama.cpp command line has no sampling flag, such as --temp."))
    return Settings(_with_lists(pairs)), list(dict.fromkeys(others))


def _words(text: str) -> list[str]:
    # Editors turn two hyphens into a dash. A line goes on after \ in a shell and ^ in Windows.
    text = re.sub(r"(?<!\S)[–—](?=[a-z])", "--", text.translate(_PLAIN_MARKS))
    text = re.sub(r"[\\^][ \t]*(?:\r?\n|\r|\Z)", " ", text)
    return [word for word in _WORD.findall(text) if not word.startswith("#") and word != "="]


def _name(flag: str) -> str:
    return flag.strip("-=").replace("-", "_").lower()


def _value(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] and word[0] in "\"'":
        return word[1:-1]
    # In a sentence, a value may have a comma or a full stop after it.
    return word.rstrip(",;.") or word


def _shell_text(word: str) -> str:
    """The value without the backslashes that a shell removes inside double quotes."""
    return re.sub(r'\\(["\\$])', r"\1", _value(word)) if word[0] == '"' else _value(word)


def _with_lists(pairs: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """The pairs, with one list for each flag that may be repeated."""
    readers = {"dry_sequence_breakers": _unescaped, "logit_bias": _bias, "stop": str}
    lists: dict[str, list[Any]] = {}
    for key, value in pairs:
        if key in readers:
            lists.setdefault(key, []).append(readers[key](value))
    if "none" in lists.get("dry_sequence_breakers", []):
        lists["dry_sequence_breakers"] = []
    return [*(pair for pair in pairs if pair[0] not in readers), *lists.items()]


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text)


def _bias(text: str) -> list[str]:
    if not (match := re.fullmatch(r"([0-9]+)([-+].+)", text)):
        raise PresetError(
            tr(
                "--logit-bias must be a token's id and a bias, such as 7-1: {text}.",
                text=clip(text),
            )
        )
    return [f"#{match[1]}", match[2].removeprefix("+")]
