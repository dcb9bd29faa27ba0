"""Named pipelines: the built-in ones, and files from this and other programs."""

import json
from collections.abc import Mapping
from typing import Any

from ..plugins.registry import Registry
from . import huggingface, webui
from .document import PresetError, Settings, read_document
from .translation import Imported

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
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def import_preset(text: str, registry: Registry, remedies: Mapping[str, str] = {}) -> Imported:
    """Read a preset file. The content decides its format, since extensions are often wrong.

    `remedies` says what to use for a "seed", "stop" or "max_tokens" setting, which is not a step.
    """
    settings, is_json = read_document(text)
    if "pipeline" in settings:
        return _from_export(settings, registry)
    if webui.is_sillytavern(settings):
        translation = webui.translate(settings, "SillyTavern")
    elif huggingface.recognises(settings, is_json):
        translation = huggingface.translate(settings)
    elif webui.recognises(settings):
        translation = webui.translate(settings, "text-generation-webui")
    else:
        raise PresetError(
            "This file has no sampling settings. Expected a preset from samplecord, SillyTavern "
            "or text-generation-webui, or a generation_config.json."
        )
    return translation.build(registry, remedies)


def from_generation_config(
    config: Mapping[str, Any], registry: Registry, remedies: Mapping[str, str] = {}
) -> Imported:
    """Read a model's generation config. `remedies` is as for `import_preset`."""
    return huggingface.translate(Settings(config.items())).build(registry, remedies)


def _from_export(settings: Settings, registry: Registry) -> Imported:
    if settings.number("version", default=_VERSION) > _VERSION:
        raise PresetError("This preset is from a newer samplecord. Upgrade to import it.")
    pipeline = registry.parse(str(settings.raw("pipeline")))
    return Imported(pipeline, "samplecord", str(settings.raw("name") or ""), ())
