"""Quantises a checkpoint's weights once, and keeps the result in the cache folder."""

import json
import logging
import zlib
from pathlib import Path
from typing import Literal

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from ...forward.architecture import BLOCK_FORMATS, Linear
from ...forward.cpu import quantize as quantizer
from . import cache
from .weights import Weights

log = logging.getLogger(__name__)

BlockFormat = Literal["Q8_0", "Q4_0"]


class QuantizedCopy:
    """The file that holds one checkpoint's weights in one block format."""

    def __init__(self, name: str, folder: Path, block_format: BlockFormat) -> None:
        """`name` is a hub id or a whole path. A new revision replaces the copy of the old one."""
        self._block_format: BlockFormat = block_format
        file_name = f"{Path(name).name[:60]}-{block_format}-{cache.digest(name)[:8]}.safetensors"
        self._path = cache.cache_folder() / "weights" / file_name
        sources = [folder / "config.json", *folder.glob("*.safetensors"), *folder.glob("*.bin")]
        code = [Path(file).read_bytes() for file in (__file__, quantizer.__file__)]
        self._stamp = cache.stamp(sources, code)

    def read(self) -> Weights | None:
        """None if the copy is missing, stale or damaged."""
        try:
            with safe_open(self._path, "pt") as file:
                notes = file.metadata() or {}
                if notes["stamp"] != self._stamp:
                    return None
                tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
            weights = Weights(tensors, json.loads(notes["block_formats"]))
            return weights if notes["checksum"] == _checksum(weights) else None
        except (OSError, SafetensorError, KeyError, ValueError):
            return None

    def make(self, stored: Weights) -> Weights:
        log.warning("Quantising the model to %s. Later starts reuse it.", self._block_format)
        weights = _quantized(stored, self._block_format)
        notes = {
            "stamp": self._stamp,
            "block_formats": json.dumps(weights.block_formats),
            "checksum": _checksum(weights),
        }
        is_stored = cache.store(self._path, lambda path: save_file(weights.tensors, path, notes))
        # Unlike the tensors in memory, the file's are given back while the kernel copies them.
        return (self.read() if is_stored else None) or weights


def _quantized(stored: Weights, block_format: BlockFormat) -> Weights:
    weights = Weights(dict(stored.tensors))
    for name, tensor in stored.tensors.items():
        if tensor.ndim == 2 and tensor.shape[1] % BLOCK_FORMATS[block_format][0] == 0:
            # An error in the output matrix reaches the logits directly, so it keeps 8 bits.
            chosen = block_format if "layers." in name else "Q8_0"
            weights.tensors[name] = quantizer.quantize(Linear(tensor), chosen).weight
            weights.block_formats[name] = chosen
    return weights


def _checksum(weights: Weights) -> str:
    checksum = 0
    for name, tensor in sorted(weights.tensors.items()):
        label = repr((name, tensor.dtype, tensor.shape, weights.block_formats.get(name)))
        checksum = zlib.crc32(label.encode(), checksum)
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return str(checksum)
