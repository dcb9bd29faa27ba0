"""Loads a checkpoint as transformers does, which downloads it if need be."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from ....config.language import tr
from ...errors import ModelError
from .problems import load_problem, quantization_of
from .vision import VISION_FAMILIES

_WINDOW_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


class Pretrained:
    """A checkpoint's tokenizer and config, and its model on demand. Failures are ModelErrors."""

    def __init__(self, name: str, offline: bool, unreachable: str | None) -> None:
        """`unreachable` is why the hub cannot supply what is not downloaded yet."""
        self._name = name
        self._unreachable = unreachable
        self.access = {
            "local_files_only": offline or bool(unreachable),
            "trust_remote_code": False,
        }
        # The method by which the checkpoint is quantised, such as "awq".
        self.quantization: str | None = None
        with self._explaining():
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, **self.access)
            self.config: Any = transformers.AutoConfig.from_pretrained(name, **self.access)
            self.quantization = quantization_of(self.config)

    def window(self, wanted: int) -> int:
        """The context to use: `wanted`, or the model's own window if that is smaller."""
        sizes = (getattr(self.config.get_text_config(), key, None) for key in _WINDOW_KEYS)
        own = next((size for size in sizes if isinstance(size, int) and size > 0), wanted)
        return min(own, wanted)

    def bytes_in_memory(self, file_bytes: int, weight_bytes: float) -> int:
        """What files of this size become if each weight takes `weight_bytes`."""
        if self.quantization:
            return file_bytes
        return int(file_bytes / (self.config.dtype or torch.float32).itemsize * weight_bytes)

    def stored_model(self) -> Any:
        """On the CPU and in the weights' own type, which a config may describe wrongly."""
        return self.model(torch.device("cpu"), None)

    def model(self, device: torch.device, dtype: torch.dtype | None) -> Any:
        self.config.dtype = dtype
        causal: Any = transformers.AutoModelForCausalLM
        if self.config.model_type in VISION_FAMILIES:
            causal = transformers.AutoModelForImageTextToText
        with self._explaining():
            model, report = causal.from_pretrained(
                self._name,
                config=self.config,
                dtype=dtype or "auto",
                # Quantised weights can be neither moved nor converted once they are loaded.
                device_map={"": device} if self.quantization else None,
                output_loading_info=True,
                **self.access,
            )
            model = (model if self.quantization else model.to(device)).eval()
        if report["missing_keys"]:
            raise ModelError(
                tr(
                    "{name} lacks weights that a causal language model needs, such as {weight}. "
                    "Choose a text-generation model.",
                    name=self._name,
                    weight=min(report["missing_keys"]),
                )
            )
        return model

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            problem = load_problem(self._name, error, self.quantization, self._unreachable)
            raise ModelError(problem) from error


def end_ids_of(model: Any) -> list[int]:
    found: list[int] = []
    for config in (model.generation_config, model.config.get_text_config()):
        ids = getattr(config, "eos_token_id", None)
        found += [ids] if isinstance(ids, int) else ids or []
    return found
