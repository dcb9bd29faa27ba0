"""Named pipelines: the built-in ones, and files from this and other programs."""

import json
from collections.abc import Mapping
from typing import Any

from ...config.language import tr
from ..pipeline.parser import read_calls
from ..plugins.registry import Registry
from ..references import is_reference
from . import flags, huggingface, llama_cpp, modelfile, webui
from .document import PresetError, Settings, as_written, is_json, read_document
from .foreign import IMPORTED_FORMATS, refuse_foreign
from .translation import Imported, Translation

BUILT_IN_PRESETS = {
    "precise": "temperature(0.3) -> repetition_penalty(1.05) -> top_k(20) -> top_p(0.8)",
    "balanced": "temperature(0.7) -> repetition_penalty(1.1) -> top_k(50) -> top_p(0.9)",
    "creative": "dry(0.8) -> min_p(0.05) -> xtc(0.3) -> temperature(1.1)",
    "minimind": "temperature(0.85) -> top_k(50) -> top_p(0.85)",
}

_FORMAT = "samplecord-preset"
_VERSION = 1


def export_preset(name: str, pipeline: str) -> str:
    """The text of a preset file."""
    document = {"format": _FORMAT, "version": _VERSION, "name": name, "pipeline": pipeline}
    if note := note_on_references(pipeline):
        document["note"] = note
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def note_on_references(pipeline: str) -> str:
    """A sentence on what a preset file lacks of the pipeline, or "" if it is whole."""
    calls = read_calls(pipeline)
    values = [value for call in calls for value in (*call.arguments, *call.keywords.values())]
    names = ", ".join(dict.fromkeys(filter(is_reference, values)))
    if not names:
        return ""
    return tr(
        "The files and secrets that the pipeline names are not in the preset file: {names}.",
        names=names,
    )


def import_preset(
    text: str, registry: Registry, remedies: Mapping[str, str] = {}, may_save: bool = False
) -> Imported:
    """Read a preset file. The content decides its format, since extensions are often wrong.

    `remedies` says what to use for "seed", "stop", "max_tokens" or "system", which are not steps.
    `may_save` says that the caller will save the result's `files`, which hold long values.
    """
    text = as_written(text)
    if not is_json(text) and (translation := _translate_lines(text)):
        return translation.build(registry, remedies, may_save)
    wrapper, settings = read_document(text)
    if "pipeline" in settings:
        return _from_export(settings, registry)
    return _translate_document(wrapper, settings, is_json(text)).build(registry, remedies, may_save)


def from_generation_config(
    config: Mapping[str, Any], registry: Registry, remedies: Mapping[str, str] = {}
) -> Imported:
    """Read a model's own generation config. `remedies` is as for `import_preset`.

    Beams, guidance and a minimum length are only named, so that the result is never refused.
    """
    return huggingface.translate_sampling(Settings(config.items())).build(registry, remedies)


def _translate_lines(text: str) -> Translation | None:
    """Translate a format that is neither JSON nor YAML, if the text is in one."""
    if (settings := modelfile.read(text)) is not None:
        return llama_cpp.translate(settings, llama_cpp.OLLAMA)
    if not flags.recognises(text):
        return None
    settings, other_flags = flags.read(text)
    translation = llama_cpp.translate(settings, llama_cpp.LLAMA_CPP)
    translation.left_out += other_flags
    return translation


def _translate_document(wrapper: str, settings: Settings, from_json: bool) -> Translation:
    if webui.is_chat_completion(settings):
        return webui.translate(settings, "SillyTavern")
    refuse_foreign(settings)
    if wrapper == "options":
        return llama_cpp.translate(settings, llama_cpp.OLLAMA)
    # The answer of Ollama's /api/show.
    if "modelfile" in settings and (
        shown := _translate_lines(as_written(str(settings.raw("modelfile"))))
    ):
        return shown
    if webui.is_sillytavern(settings):
        return webui.translate(settings, "SillyTavern")
    if not huggingface.is_marked(settings) and (
        program := llama_cpp.program_of(settings, from_json)
    ):
        return llama_cpp.translate(settings, program)
    if huggingface.recognises(settings, from_json):
        return huggingface.translate(settings)
    if webui.recognises(settings):
        return webui.translate(
            settings, "SillyTavern" if "temp" in settings else "text-generation-webui"
        )
    raise PresetError(
        tr("This file has no sampling settings. Expected {formats}.", formats=tr(IMPORTED_FORMATS))
    )


def _from_export(settings: Settings, registry: Registry) -> Imported:
    if settings.number("version", default=_VERSION) > _VERSION:
        raise PresetError(tr("This preset is from a newer samplecord. Upgrade to import it."))
    pipeline = registry.parse(str(settings.raw("pipeline")))
    return Imported(pipeline, "samplecord", str(settings.raw("name") or ""), ())
