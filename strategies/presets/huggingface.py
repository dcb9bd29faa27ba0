"""A model's generation_config.json, read as transformers reads it."""

from typing import Any

from ...config.language import tr
from ..errors import clip
from . import wishes
from .document import PresetError, Settings, as_number
from .translation import Translation

_MARKERS = ("transformers_version", "_from_model_config", "eos_token_id", "bos_token_id")
_SAMPLING = {"temperature", "top_h", "top_k", "top_p", "min_p", "typical_p"}
_SAMPLING |= {"epsilon_cutoff", "eta_cutoff"}
_KEYS = _SAMPLING | {"do_sample", "repetition_penalty", "no_repeat_ngram_size", "num_beams"}
_KEYS |= {"sequence_bias", "suppress_tokens", "bad_words_ids", "max_new_tokens", "max_length"}
_KEYS |= {"pad_token_id", "min_length", "min_new_tokens", "length_penalty", "penalty_alpha"}
_KEYS |= {"early_stopping"}

# Low enough that the token's probability is 0 in float32.
SUPPRESSED: float = -1000


def is_marked(settings: Settings) -> bool:
    """Whether the settings hold a key that only a generation config has."""
    return any(key in settings for key in _MARKERS)


def recognises(settings: Settings, is_json: bool) -> bool:
    """Whether the settings are a generation config.

    text-generation-webui uses many of the same keys, but saves YAML and has no token ids.
    """
    keys = set(settings)
    return is_marked(settings) or (is_json and bool(keys) and keys <= _KEYS)


def translate(settings: Settings) -> Translation:
    result = translate_sampling(settings)
    wishes.add_guidance(result)
    wishes.add_min_length(result, "min_new_tokens")
    if settings.whole("min_length") > 0 and "min_new_tokens" not in settings:
        result.left_out.append(tr("min_length (it counts the prompt too; use the step min_length)"))
    wishes.add_beams(result)
    return result


def translate_sampling(settings: Settings) -> Translation:
    """Only the steps that every model and every size of batch can run."""
    result = Translation(settings, "generation_config.json")
    result.add_biases(_biases(result))
    result.add_simple("repetition_penalty", "penalty", "repetition_penalty", off=1)
    size = settings.whole("no_repeat_ngram_size")
    result.add("no_repeat_ngram", size > 0, size=size, scope="context")

    has_values = any(key in settings for key in _SAMPLING)
    if has_values and "do_sample" not in settings:
        result.notes.append(
            tr("do_sample is not set. The file has sampling values, so they are used.")
        )
    if (
        settings.flag("do_sample", default=has_values)
        and settings.number("temperature", default=1) != 0
    ):
        _add_sampling(result, settings)
    else:
        # Mark them as read: under greedy they do nothing, so they need no note.
        settings.raw(*_SAMPLING)
        result.add("greedy", True)
    return result


def _add_sampling(result: Translation, settings: Settings) -> None:
    result.add_simple("temperature", "value", "temperature", off=1)
    result.add_simple("top_h", "h", "top_h")
    k = settings.whole("top_k", default=50)
    result.add("top_k", k > 0, k=k)
    if "top_k" not in settings:
        result.notes.append(tr("top_k is not set, so transformers' default of 50 applies."))
    result.add_simple("top_p", "p", "top_p", off=1)
    result.add_simple("min_p", "p", "min_p")
    result.add_simple("typical", "p", "typical_p", off=1)
    result.add_simple("epsilon", "cutoff", "epsilon_cutoff")
    result.add_simple("eta", "cutoff", "eta_cutoff")


def _biases(result: Translation) -> dict[str, float]:
    """The entries for single tokens. Those for sequences have no step here."""
    settings = result.settings
    entries = [("suppress_tokens", [id_], SUPPRESSED) for id_ in _list(settings, "suppress_tokens")]
    entries += [("bad_words_ids", ids, SUPPRESSED) for ids in _list(settings, "bad_words_ids")]
    for entry in _list(settings, "sequence_bias"):
        if not isinstance(entry, list) or len(entry) != 2:
            raise PresetError(
                tr(
                    "sequence_bias must hold [ids, bias] pairs, not {entry}.",
                    entry=clip(str(entry)),
                )
            )
        entries.append(("sequence_bias", entry[0], as_number("sequence_bias", entry[1])))
    biases: dict[str, float] = {}
    for key, ids, bias in entries:
        if isinstance(ids, list) and len(ids) == 1:
            biases.setdefault(f"#{int(as_number(key, ids[0]))}", bias)
        else:
            result.left_out.append(f"{key} {clip(str(ids))}")
    return biases


def _list(settings: Settings, key: str) -> list[Any]:
    value = settings.raw(key) or []
    if not isinstance(value, list):
        raise PresetError(tr("{key} must be a list, not {value}.", key=key, value=clip(str(value))))
    return value
