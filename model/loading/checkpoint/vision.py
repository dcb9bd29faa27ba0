"""Decides whether a checkpoint is shown pictures, and loads what prepares them."""

import logging
from collections.abc import Mapping
from typing import Any

import torch

from ....config.options import ModelOptions
from ....strategies.errors import describe_fault
from ...prompt.pictures import PictureProcessor

log = logging.getLogger(__name__)

# The families whose prompts the tests compare with those of transformers, logit by logit.
_BY_SIDE = ("idefics3", "smolvlm")
_BY_AREA = ("qwen2_vl", "qwen2_5_vl", "qwen3_vl")
VISION_FAMILIES = (*_BY_SIDE, *_BY_AREA, "gemma3", "llava")
# The encoder's time grows with the area. SmolVLM's own size is 17 times this one's.
_SIDE_ON_CPU = 512


def load_processor(
    config: Any, options: ModelOptions, device: torch.device, access: Mapping[str, bool]
) -> PictureProcessor | None:
    """What prepares the model's pictures, or None if it is to read only text."""
    if config.model_type not in VISION_FAMILIES:
        return None
    name = options.model
    try:
        processor = _without_video(config).from_pretrained(name, video_processor=None, **access)
    except Exception as error:
        log.warning("%s reads only text: its processor fails. %s", name, describe_fault(error))
        return None
    tokenizer = processor.tokenizer
    tokenizer.chat_template = processor.chat_template or tokenizer.chat_template
    if not tokenizer.chat_template:
        log.warning("%s reads only text: it has no chat template.", name)
        return None
    side = options.picture_size or (_SIDE_ON_CPU if device.type == "cpu" else 0)
    settings = _size_settings(config.model_type, processor.image_processor.size, side)
    return PictureProcessor(processor, config.image_token_id, settings)


def _without_video(config: Any) -> Any:
    """The family's processor class, less its part for video, which would need torchvision."""
    from transformers.models.auto.processing_auto import PROCESSOR_MAPPING

    whole: Any = PROCESSOR_MAPPING[type(config)]
    parts = [part for part in whole.get_attributes() if part != "video_processor"]
    return type(whole.__name__, (whole,), {"get_attributes": classmethod(lambda _: parts)})


def _size_settings(family: str, own: Any, side: int) -> dict[str, Any]:
    """The processor's arguments for a smaller size than its own. Some families have only one."""
    if side and family in _BY_SIDE:
        return {"size": {"longest_edge": min(own["longest_edge"], side)}}
    if side and family in _BY_AREA:
        # Their "edges" are numbers of pixels.
        return {"size": {key: min(own[key], side**2) for key in ("shortest_edge", "longest_edge")}}
    return {}
