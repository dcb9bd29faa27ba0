"""The names that a request's `model` can have: the config's models, and presets on them."""

from dataclasses import dataclass
from typing import Any

from ....model.pool import ModelPool
from ....strategies.errors import clip, did_you_mean
from ...chat.saved_items import MODEL_PRESET
from ..errors import WebError
from ..services import Services


@dataclass(frozen=True)
class ServedModel:
    """One of the config's models, alone or with a preset."""

    id: str
    model: str
    # The preset's pipeline.
    pipeline: str = ""

    def as_json(self, models: ModelPool) -> dict[str, Any]:
        return {
            "id": self.id,
            "object": "model",
            "created": 0,
            "owned_by": "samplecord",
            "context_length": models.context_tokens(self.model),
            "pipeline": self.pipeline or None,
        }


async def list_models(services: Services) -> list[ServedModel]:
    """The models, and then each one's presets. Those of the default model go by their own names."""
    models = services.generator.models
    listed = [ServedModel(name, name) for name in models.entries]
    for name in models.entries:
        for preset, pipeline in (await _presets(services, name)).items():
            # Clients send the word "model" when they have no name to give.
            is_short = name == models.default and preset != MODEL_PRESET
            is_short = is_short and not _model_called(models, preset)
            listed.append(ServedModel(preset if is_short else f"{name}:{preset}", name, pipeline))
    return listed


async def find_model(services: Services, wanted: str) -> ServedModel:
    """What MODEL, PRESET or MODEL:PRESET stands for. Raises a 404 if it is none of them."""
    models = services.generator.models
    if name := _model_called(models, wanted):
        return ServedModel(wanted or name, name)
    base, _, preset = wanted.rpartition(":")
    name = _model_called(models, base)
    if name and (pipeline := (await _presets(services, name)).get(preset.lower())):
        return ServedModel(wanted, name, pipeline)
    known = [served.id for served in await list_models(services)]
    hint = did_you_mean(wanted, known) or f" Use {models.default}, or one from /v1/models."
    raise WebError(
        f"There is no model or preset called {clip(wanted, 100)}.{hint}",
        404,
        code="model_not_found",
        param="model",
    )


def _model_called(models: ModelPool, wanted: str) -> str | None:
    """The model with this name, or with this hub id or path, in any letter case."""
    names = dict.fromkeys(["", "default", MODEL_PRESET], models.default)
    names |= {entry.model.lower(): name for name, entry in reversed(list(models.entries.items()))}
    names |= {name.lower(): name for name in models.entries}
    return names.get(wanted.lower())


async def _presets(services: Services, model: str) -> dict[str, str]:
    return await services.chat.presets.all(await services.caller(model))
