"""Presets of text-generation-webui and SillyTavern, which differ mostly in their keys' names."""

import re
from typing import Any

from ...config.language import tr
from ..errors import clip
from ..pipeline.parameters import show_value
from ..pipeline.parser import MAX_CHARACTERS
from ..steps.words import LONGEST_WORD
from . import wishes
from .assembly import fitting
from .document import PresetError, Settings, as_number
from .huggingface import SUPPRESSED
from .translation import Translation, read_breakers

_SILLYTAVERN = ("rep_pen", "dynatemp", "freq_pen", "nsigma", "sampler_order", "genamt")
_CHAT_COMPLETION = ("chat_completion_source", "prompt_order", "openai_max_tokens")
# What is left for bans in a pipeline's text, beside the other steps.
_BAN_CHARACTERS = MAX_CHARACTERS - 1500
_TEMPERATURES = ["temperature", "dynamic_temperature", "smoothing"]
# For each penalty: SillyTavern's key, and the value at which it is off.
_PENALTIES = {
    "repetition_penalty": ("rep_pen", 1),
    "presence_penalty": ("presence_pen", 0),
    "frequency_penalty": ("freq_pen", 0),
}
_CUTS = ["top_k", "top_p", "typical", "epsilon", "eta", "tail_free", "top_a", "min_p", "xtc"]
_DEFAULT_ORDER = ["ban", "logit_bias", *_PENALTIES, "dry", "top_n_sigma", *_TEMPERATURES, *_CUTS]
_DEFAULT_ORDER += ["no_repeat_ngram"]
# Names in an order that differ from ours.
_OUR_NAMES = {
    "quadratic_sampling": ["smoothing"],
    "typical_p": ["typical"],
    "typ_p": ["typical"],
    "epsilon_cutoff": ["epsilon"],
    "eta_cutoff": ["eta"],
    "tfs": ["tail_free"],
    "tfs_z": ["tail_free"],
    "penalties": list(_PENALTIES),
    "0": ["top_k"],
    "1": ["top_a"],
    "2": ["top_p", "min_p"],
    "3": ["tail_free"],
    "4": ["typical"],
    "5": ["temperature", "smoothing", "top_n_sigma"],
    "6": list(_PENALTIES),
}


def is_sillytavern(settings: Settings) -> bool:
    return any(key in settings for key in _SILLYTAVERN)


def is_chat_completion(settings: Settings) -> bool:
    return any(key in settings for key in _CHAT_COMPLETION)


def recognises(settings: Settings) -> bool:
    """Whether the settings hold any key of text-generation-webui's."""
    unread = len(settings.unread())
    translate(settings, "")
    return len(settings.unread()) < unread or not set(settings).isdisjoint(
        ("penalty_alpha", "num_beams", "guidance_scale", "encoder_repetition_penalty")
    )


def translate(settings: Settings, program: str) -> Translation:
    result = Translation(settings, program)
    _add_words(result, settings)
    _add_penalties(result, settings)
    is_cold = _add_temperature(result, settings)
    _add_cuts(result, settings)
    # Twice, so that the steps that the file's order leaves out keep their default order.
    result.arrange(_DEFAULT_ORDER)
    result.arrange(_order(settings))
    _add_picker(result, settings, greedy=not settings.flag("do_sample", default=True) or is_cold)
    wishes.add_guidance(result)
    wishes.add_language(result)
    wishes.add_min_length(result, "min_length", "min_tokens", "min_new_tokens")
    wishes.add_beams(result)
    if is_chat_completion(settings):
        # Its other keys, some sixty, hold prompts and the names of providers' models.
        settings.raw(*(set(settings) - {"seed", "n", "openai_max_tokens"}))
        result.notes.append(
            tr("Only the sampling values of this chat completion preset are imported.")
        )
    return result


def _add_penalties(result: Translation, settings: Settings) -> None:
    window = max(0, settings.whole("rep_pen_range", "repetition_penalty_range"))
    for step, (short_key, off) in _PENALTIES.items():
        penalty = settings.number(short_key, step, default=off)
        result.add(step, penalty != off, penalty=penalty, window=window)
    size = settings.whole("no_repeat_ngram_size")
    result.add("no_repeat_ngram", size > 0, size=size)

    multiplier = settings.number("dry_multiplier")
    breakers = settings.raw("dry_sequence_breakers")
    result.add(
        "dry",
        multiplier > 0,
        multiplier=multiplier,
        base=settings.number("dry_base", default=1.75),
        allowed_length=settings.whole("dry_allowed_length", default=2),
        window=max(0, settings.whole("dry_penalty_last_n")),
        **(
            {"breakers": read_breakers(breakers)} if multiplier > 0 and breakers is not None else {}
        ),
    )


def _add_temperature(result: Translation, settings: Settings) -> bool:
    """Add the temperature steps, and return whether the temperature is 0, which means greedy."""
    dynamic = settings.flag("dynatemp", "dynamic_temperature")
    value = settings.number("temp", "temperature", default=1)
    if not dynamic:
        result.add_temperature(value)
    result.add(
        "dynamic_temperature",
        dynamic,
        low=settings.number("min_temp", "dynatemp_low", default=1),
        high=settings.number("max_temp", "dynatemp_high", default=1),
        exponent=settings.number("dynatemp_exponent", default=1),
    )
    factor = settings.number("smoothing_factor")
    curve = settings.number("smoothing_curve", default=1)
    result.add("smoothing", factor > 0, factor=factor, curve=curve)
    return value == 0 and "dynamic_temperature" not in result.steps


def _add_cuts(result: Translation, settings: Settings) -> None:
    k = settings.whole("top_k")
    result.add("top_k", k > 0, k=k)
    result.add_simple("top_p", "p", "top_p", off=1)
    result.add_simple("typical", "p", "typical_p", "typical", off=1)
    result.add_simple("tail_free", "z", "tfs", off=1)
    result.add_simple("top_a", "a", "top_a")
    result.add_simple("min_p", "p", "min_p")
    for step in ("epsilon", "eta"):
        # Both programs count these in units of 0.0001.
        cutoff = round(settings.number(f"{step}_cutoff") / 10_000, 12)
        result.add(step, cutoff > 0, cutoff=cutoff)
    chance = settings.number("xtc_probability")
    threshold = settings.number("xtc_threshold", default=0.1)
    result.add("xtc", chance > 0, probability=chance, threshold=threshold)
    n = settings.number("nsigma", "top_n_sigma")
    result.add("top_n_sigma", n > 0, n=n)


def _add_picker(result: Translation, settings: Settings, greedy: bool) -> None:
    mode = settings.whole("mirostat_mode", "mirostat")
    tau = settings.number("mirostat_tau", default=5)
    eta = settings.number("mirostat_eta", default=0.1)
    target = settings.number("adaptive_target")
    decay = settings.number("adaptive_decay", default=0.9)
    if greedy:
        result.make_greedy()
        return
    result.add("mirostat", mode == 2, tau=tau, eta=eta)
    result.add("adaptive_p", mode != 2 and target > 0, target=target, decay=decay)
    if mode not in (0, 2):
        result.left_out.append(tr("mirostat_mode {mode} (only version 2 is built in)", mode=mode))
    if mode == 2 and target > 0:
        result.left_out.append(tr("adaptive_target (mirostat is the picker)"))


def _order(settings: Settings) -> list[str]:
    written = [settings.raw(key) for key in ("sampler_priority", "samplers", "sampler_order")]
    names = next((names for names in written if names), _DEFAULT_ORDER)
    if not isinstance(names, list):
        names = re.findall(r"\w+", str(names))
    order: list[str] = []
    for name in names:
        name = str(name).strip().lower().removesuffix(".0")
        order += _OUR_NAMES.get(name, [name])
    # Orders other than sampler_priority have one entry for both kinds of temperature.
    if "temperature" in order and "dynamic_temperature" not in order:
        order.insert(order.index("temperature"), "dynamic_temperature")
    if settings.flag("temperature_last"):
        last = dict.fromkeys(name for name in (*order, *_TEMPERATURES) if name in _TEMPERATURES)
        order = [name for name in order if name not in last] + list(last)
    # KoboldCpp's numbers have no entry for XTC, which it always runs last.
    if names and str(names[0]).removesuffix(".0").isdecimal():
        order.append("xtc")
    return order


def _add_words(result: Translation, settings: Settings) -> None:
    """Add SillyTavern's bans and biases: a word, a "phrase", {exact text} or [token ids]."""
    words: list[str] = []
    phrases: list[str] = []
    biases: dict[str, float] = {}
    banned = settings.raw("banned_tokens") or []
    lines = banned if isinstance(banned, list) else str(banned).splitlines()
    if not settings.flag("send_banned_tokens", default=True):
        lines = []
    for line in lines:
        text = str(line).strip()
        if ids := _token_ids(text):
            biases |= dict.fromkeys(ids, SUPPRESSED)
        elif quoted := re.fullmatch(r'"(.*)"', text, re.DOTALL):
            phrases.append(quoted[1])
        elif " " in text:
            phrases.append(text)
        elif word := text.strip('"'):
            words.append(word)
    wishes.add_phrases(result, phrases)
    for text, bias in _bias_entries(settings.raw("logit_bias") or []):
        exact = re.fullmatch(r"\{(.+)\}", text, re.DOTALL)
        biases |= dict.fromkeys(_token_ids(text) or [exact[1] if exact else f" {text}"], bias)
    result.add_biases(biases)
    short = [word for word in words if len(word) <= LONGEST_WORD]
    kept = fitting(short, _BAN_CHARACTERS - len(show_value(biases)))
    if len(kept) < len(words):
        result.notes.append(
            tr(
                "{count} of the {total} banned_tokens are left out: they would not fit in a "
                "pipeline.",
                count=len(words) - len(kept),
                total=len(words),
            )
        )
    result.add("ban", bool(kept), words=kept)


def _bias_entries(entries: Any) -> list[tuple[str, float]]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise PresetError(
            tr(
                "logit_bias must be a list of text and value: {entries}.",
                entries=clip(str(entries)),
            )
        )
    read = [Settings(entry.items()) for entry in entries]
    pairs = [
        (entry.raw("text"), as_number("logit_bias", entry.raw("value") or 0)) for entry in read
    ]
    return [(str(text).strip(), bias) for text, bias in pairs if text and bias]


def _token_ids(text: str) -> list[str]:
    is_list = re.fullmatch(r"\[[0-9,\s]+\]", text)
    return [f"#{id_}" for id_ in re.findall(r"[0-9]+", text)] if is_list else []
