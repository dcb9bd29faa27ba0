"""Refuses a model that will not fit in memory."""

import contextlib

import torch

from ...config.language import sentences, tr
from ...config.options import ModelOptions
from ..errors import ModelError
from ..forward.gpu_memory import free_bytes
from ..forward.machine import memory_bytes
from .devices import choose_device

# The least that is needed beside the weights: Python and torch, or activations on a GPU.
OVERHEAD_BYTES = 2**29


def require_memory(name: str, weight_bytes: int, options: ModelOptions) -> None:
    """Raise ModelError if weights of this size cannot fit on the device that the options choose.

    The bound is generous: it refuses only what could not run on an otherwise idle machine.
    """
    if not options.check_memory:
        return
    needed, on_gpu = weight_bytes + OVERHEAD_BYTES, free_gpu_bytes(options.device)
    room = memory_bytes() if on_gpu is None else on_gpu
    if needed <= room:
        return
    if on_gpu is None:
        problem = tr(
            "{name} needs at least {needed} of memory, but this machine or container "
            "has {room}. Choose a smaller or quantised model (`samplecord doctor` "
            "suggests one).",
            name=name,
            needed=gibibytes(needed),
            room=gibibytes(room),
        )
    else:
        problem = tr(
            "{name} needs at least {needed} of memory, but the GPU has {room} free. "
            "Choose a smaller or quantised model (`samplecord doctor` suggests one) or "
            'set device = "cpu".',
            name=name,
            needed=gibibytes(needed),
            room=gibibytes(room),
        )
    raise ModelError(sentences(problem, tr("To try it anyway, set check_memory = false.")))


def free_gpu_bytes(wanted_device: str) -> int | None:
    """The free memory of the GPU that torch would use, or None if it would use none."""
    device = torch.device("cpu")
    # Whether the device exists is for the loader to say: llama.cpp may find one that torch cannot.
    with contextlib.suppress(ModelError):
        device, _ = choose_device(wanted_device)
    return free_bytes(device)


def gibibytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB"
