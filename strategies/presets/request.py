"""The sampler fields of a request to OpenAI, llama-server or text-generation-webui, as steps."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...config.language import listed, tr
from ..pipeline.pipeline import show_step
from ..plugins.registry import Registry
from ..steps.lengths import MinLength
from . import llama_cpp, webui, wishes
from .assembly import MOST_FILE_BYTES, Assembly, Wish
from .document import PresetError, Settings, as_number
from .huggingface import SUPPRESSED
from .translation import Translation, is_active

# A field that a request leaves out is off.
_LLAMA_SERVER = llama_cpp.Program("llama-server", {"temperature": 1, "top_k": 0, "top_p": 1})
# The fields that say what the reply may hold, and not how its tokens are drawn.
_RULES = {"logit_bias", "custom_token_bans", "banned_tokens", "banned_strings"}
_RULES |= {"grammar", "grammar_string", "json_schema", "json_schema_allow_empty"}
_RULES |= {"min_length", "min_tokens", "min_new_tokens", "ignore_eos", "ban_eos_token"}
# OpenAI's own limit, and about what a pipeline's text can hold.
_MOST_BIASES = 300
_NO_STEP = ("penalty_alpha", "encoder_repetition_penalty", "min_keep")


@dataclass(frozen=True)
class RequestedSteps:
    """What a request's fields ask for, as pipeline text."""

    # Bans, biases and constraints, each of which can stand in front of any pipeline.
    rules: list[str]
    # The steps that shape the draw, and the picker. Empty if no field speaks of the draw.
    draw: str
    # The text of each file that the steps name, for values too long for a pipeline's text.
    files: dict[str, str]


def from_request(
    fields: Mapping[str, Any], registry: Registry, max_tokens: int, may_draw: bool = True
) -> RequestedSteps:
    """Translate the fields, or only the rules among them. Unknown ones are passed over.

    Unlike an import, it raises PresetError for a known field that it cannot follow.
    """
    lowered = {key.lower(): value for key, value in fields.items()}
    rule_fields = {key: value for key, value in lowered.items() if key in _RULES}
    rules = _assemble(_translate_rules(rule_fields, max_tokens), registry)
    # In a preset, `format` is Ollama's schema. In a request it could be anything.
    others = {key: value for key, value in lowered.items() if key not in (*_RULES, "format")}
    draw = _translate_draw(Settings(others.items())) if may_draw else None
    return RequestedSteps(
        [show_step(step) for step in rules.pipeline.steps[:-1]],
        str(_assemble(draw, registry).pipeline) if draw else "",
        rules.files,
    )


def _translate_rules(fields: Mapping[str, Any], max_tokens: int) -> Translation:
    for key, value in fields.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if len(text.encode()) > MOST_FILE_BYTES:
            raise PresetError(
                tr("{key} may have {limit} MiB.", key=key, limit=MOST_FILE_BYTES // 2**20)
            )
    settings = Settings(fields.items())
    result = Translation(settings, "")
    biases = llama_cpp.read_biases(settings.raw("logit_bias") or [])
    biases |= _bans(settings.raw("custom_token_bans", "banned_tokens") or [])
    if len(biases) > _MOST_BIASES:
        raise PresetError(
            tr(
                "logit_bias and custom_token_bans may name {limit} tokens in all.",
                limit=_MOST_BIASES,
            )
        )
    result.add_biases(biases)
    wishes.add_phrases(result)
    wishes.add_language(result)
    if settings.flag("ignore_eos", "ban_eos_token"):
        result.wishes.append(Wish("ignore_eos", MinLength, {"tokens": max_tokens}))
    else:
        wishes.add_min_length(result, "min_tokens", "min_new_tokens", "min_length")
    return result


def _bans(written: Any) -> dict[str, float]:
    """Biases that ban token ids, from a list or from text with commas."""
    ids = written if isinstance(written, list) else re.findall(r"[^,\s]+", str(written))
    return {f"#{int(as_number('custom_token_bans', token))}": SUPPRESSED for token in ids}


def _translate_draw(settings: Settings) -> Translation | None:
    """llama-server's way if a field is its own, or else the webui's, which includes OpenAI's."""
    dialects = [_as_llama_server, _as_webui]
    own, other = dialects if llama_cpp.program_of(settings, is_json=False) else dialects[::-1]
    result = own(settings)
    unread = settings.unread()
    result.left_out += [key for key in _NO_STEP if is_active(key, unread.get(key, 0))]
    # SillyTavern sends many settings twice, once under each program's name.
    mixed_in = other(Settings(unread.items()))
    lost = [wish.setting for wish in mixed_in.wishes]
    if "greedy" not in result.steps:
        lost += [step for step in mixed_in.steps if step not in result.steps]
    if lost:
        raise PresetError(
            tr(
                "The request mixes the fields of {program} with those of {mixed_in_program}, "
                "which ask for {lost}. Keep to one program's fields, or send a pipeline.",
                program=result.program,
                mixed_in_program=mixed_in.program,
                lost=listed(lost),
            )
        )
    return result if result.left_out or len(unread) < len(list(settings)) else None


def _as_llama_server(settings: Settings) -> Translation:
    return llama_cpp.translate(settings, _LLAMA_SERVER)


def _as_webui(settings: Settings) -> Translation:
    return webui.translate(settings, "text-generation-webui")


def _assemble(translation: Translation, registry: Registry) -> Assembly:
    assembly = translation.assemble(registry, may_save=True)
    if translation.left_out:
        raise PresetError(
            tr("Not supported: {left_out}.", left_out="; ".join(translation.left_out[:10]))
        )
    if assembly.left_out:
        raise PresetError(
            tr("Cannot be used as given: {left_out}.", left_out="; ".join(assembly.left_out[:10]))
        )
    return assembly
