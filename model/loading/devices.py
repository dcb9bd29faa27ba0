"""Chooses the device and the dtype, and says why a GPU that is present cannot be used."""

import logging
import os
import re
import subprocess
from collections.abc import Sequence
from typing import Any

import torch

from ...config.language import sentences, tr
from ...strategies.errors import clip
from ..errors import ModelError

log = logging.getLogger(__name__)

# The activations of these families exceed float16's range.
_OVERFLOW_FLOAT16 = ("gemma2", "gemma3", "gemma3_text", "gemma3n", "gemma3n_text", "glm4")
_QUERY_SECONDS = 10


def choose_device(wanted: str) -> tuple[torch.device, str]:
    """The device and, if it is the CPU only because the GPU is unusable, the cause and remedy."""
    kind, _, index = wanted.partition(":")
    problem = _gpu_problem(int(index or 0)) if kind in ("auto", "cuda") else ""
    if problem and kind == "cuda":
        raise ModelError(sentences(problem, tr('Or set device = "cpu".')))
    available = {
        "cuda": torch.cuda.is_available() and not problem,
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if kind == "auto":
        return torch.device(next(name for name, present in available.items() if present)), problem
    if not available[kind]:
        raise ModelError(
            tr(
                'torch finds no {wanted} device on this machine. Set device = "auto".',
                wanted=wanted,
            )
        )
    return torch.device(wanted), ""


def choose_dtype(wanted: str, device: torch.device, config: Any) -> torch.dtype:
    overflows = config.model_type in _OVERFLOW_FLOAT16
    if wanted == "float16" and overflows:
        log.warning("dtype = float16 is ignored, because %s overflows in it.", config.model_type)
    elif wanted != "auto":
        return getattr(torch, wanted)
    if device.type == "cpu":
        # In bfloat16, greedy output leaves float32's within a dozen tokens.
        return torch.float32
    if device.type == "mps":
        return torch.bfloat16 if overflows else torch.float16
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float32 if overflows else torch.float16


def is_out_of_memory(error: BaseException) -> bool:
    worded = re.search(r"out of memory|can(?:'|no)t allocate memory", str(error), re.IGNORECASE)
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or worded is not None


def build_runs_on(architectures: Sequence[str], capability: tuple[int, int]) -> bool:
    """Whether a build for these architectures, such as sm_86 or compute_90, runs on a card.

    Machine code (sm) runs on later cards of its major version, and PTX (compute) on all later ones.
    """
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures)):
        is_older = (int(major), int(minor)) <= capability
        if is_older and (kind == "compute" or int(major) == capability[0]):
            return True
    return False


def _gpu_problem(index: int) -> str:
    """Why torch cannot use an NVIDIA GPU. It is empty if torch can, or if there is none."""
    if not torch.cuda.is_available():
        return _unseen_gpu_problem()
    if index >= torch.cuda.device_count():
        return tr(
            "There is no cuda:{index}. The last GPU is cuda:{last}.",
            index=index,
            last=torch.cuda.device_count() - 1,
        )
    try:
        name = torch.cuda.get_device_name(index)
        major, minor = torch.cuda.get_device_capability(index)
    except RuntimeError as error:
        return tr(
            "CUDA does not start ({error}). Check the driver (see GPUs in docs/deployment.md).",
            error=clip(str(error), 200),
        )
    architectures = torch.cuda.get_arch_list()
    if torch.version.hip or not architectures or build_runs_on(architectures, (major, minor)):
        return ""
    return tr(
        "The {name} has compute capability {major}.{minor}, but torch {version} is "
        "built for {architectures}. Install a build for this card (see GPUs in "
        "docs/deployment.md).",
        name=name,
        major=major,
        minor=minor,
        version=torch.__version__,
        architectures=", ".join(architectures),
    )


def _unseen_gpu_problem() -> str:
    is_hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden_on_purpose or not (card := _installed_card()):
        return ""
    if torch.version.cuda is None:
        return tr(
            "This machine has {card}, but torch {version} is built without CUDA. "
            "Install a CUDA build (see GPUs in docs/deployment.md).",
            card=card,
            version=torch.__version__,
        )
    return tr(
        "This machine has {card}, which torch's CUDA {cuda} cannot use. Update the "
        "driver and reboot, or install torch for an older CUDA (see GPUs in "
        "docs/deployment.md).",
        card=card,
        cuda=torch.version.cuda,
    )


def _installed_card() -> str:
    """The first GPU, as the driver's own tool names it. Without a driver it is empty."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        ran = subprocess.run(query, capture_output=True, timeout=_QUERY_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    answer = ran.stdout.decode(errors="replace").strip().partition("\n")[0].strip()
    if ran.returncode:
        # After an update, the driver's library and its kernel module differ until a reboot.
        return (
            tr("an NVIDIA driver that fails ({answer})", answer=answer)
            if "mismatch" in answer
            else ""
        )
    name, _, driver = answer.rpartition(", ")
    return tr("the GPU {name} with driver {driver}", name=name, driver=driver) if name else ""
