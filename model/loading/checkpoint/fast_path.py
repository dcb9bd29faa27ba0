"""Makes the fastest runner that agrees with transformers on this model and machine."""

import logging
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from ....config.options import ModelOptions
from ....strategies import Vocabulary
from ....strategies.errors import describe_fault
from ...errors import ModelError
from ...forward.architecture import BLOCK_FORMATS, FLOAT_FORMATS, Architecture
from ...forward.cpu.kernel_runner import KernelRunner, fits_kernel
from ...forward.machine import thread_count
from ...forward.runner import Runner
from ...forward.torch_runner import TorchRunner
from .check import Sample, take_samples
from .description import describe
from .families import Hyperparameters, read_hyperparameters
from .quantized import BlockFormat, QuantizedCopy
from .weights import Weights, map_weights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    """A checkpoint, and how it is to run."""

    # A hub id, or the folder's whole path.
    name: str
    folder: Path
    options: ModelOptions
    window: int
    device: torch.device
    # What to compute in.
    dtype: torch.dtype


@dataclass(frozen=True)
class Recipe:
    """How to make a runner that has passed the check, without transformers."""

    runner: Literal["kernel", "torch"]
    block_format: BlockFormat | None
    hyperparameters: Hyperparameters
    sample: Sample


@dataclass(frozen=True)
class Choice:
    """A runner that is ready."""

    runner: Runner
    # The format of its weights, such as BF16.
    weights: str
    # None if it is not worth keeping, because a faster runner may work at the next start.
    recipe: Recipe | None = None


def choose_fast_path(model: Any, vocabulary: Vocabulary, target: Target) -> Choice | None:
    """The first runner that passes the check. The model is on the CPU, in its stored type."""
    has_failed = False
    for name in ("kernel", "torch"):
        try:
            hyperparameters, weights = read_hyperparameters(model), text_weights(model)
            if name == "kernel" and not _suits_kernel(describe(hyperparameters, weights), target):
                continue
            block_format = target.options.block_format if name == "kernel" else None
            if block_format:
                copy = QuantizedCopy(target.name, target.folder, block_format)
                weights = copy.read() or copy.make(weights)
            # Before the runner takes the GPU's memory.
            whole, short = take_samples(model, weights, vocabulary, target.device)
            recipe = Recipe(name, block_format, hyperparameters, short)
            runner, weight_format = _make(recipe, weights, whole, target)
            return Choice(runner, weight_format, None if has_failed else recipe)
        except ModelError:
            raise
        except Exception as error:
            has_failed = True
            log.warning("Using a slower forward pass than %s. %s", name, describe_fault(error))
    return None


def follow_recipe(recipe: Recipe, target: Target) -> Choice:
    """Make the runner again from the files. It raises an error if anything is not as it was."""
    if not recipe.block_format:
        weights = map_weights(target.folder)
    elif not (weights := QuantizedCopy(target.name, target.folder, recipe.block_format).read()):
        raise ValueError("the quantised copy is missing or damaged")
    return Choice(*_make(recipe, weights, recipe.sample, target), recipe)


def text_weights(model: Any) -> Weights:
    """A transformers model's tensors, each once, without those that read pictures."""
    text = {*model.get_decoder().parameters(), *model.lm_head.parameters()}
    return Weights({name: each.detach() for name, each in model.named_parameters() if each in text})


def kernel_may_run(options: ModelOptions, device: torch.device, dtype: torch.dtype) -> bool:
    # The kernel needs POSIX's mmap and sched_yield, and a long of 64 bits.
    has_kernel = device.type == "cpu" and sys.platform != "win32"
    return has_kernel and options.forward_pass == "auto" and dtype == torch.float32


def kernel_weight_bytes(options: ModelOptions) -> float:
    """The least that the kernel needs for one weight."""
    weights, size = BLOCK_FORMATS[options.block_format] if options.block_format else (1, 2)
    return size / weights


def _suits_kernel(architecture: Architecture, target: Target) -> bool:
    may_run = kernel_may_run(target.options, target.device, target.dtype)
    return may_run and fits_kernel(architecture)


def _make(recipe: Recipe, weights: Weights, sample: Sample, target: Target) -> tuple[Runner, str]:
    """A runner that agrees with the sample, and the format of its weights."""
    architecture, options = describe(recipe.hyperparameters, weights), target.options
    if recipe.runner == "kernel":
        threads = options.threads or thread_count()
        runner = KernelRunner(architecture, options, target.window, threads)
        weight_format = architecture.layers[0].query.format
    else:
        runner = TorchRunner(architecture, options, target.window, target.device, target.dtype)
        weight_format = FLOAT_FORMATS[target.dtype]
    sample.check(runner, is_coarse=target.dtype != torch.float32 or bool(recipe.block_format))
    return runner, weight_format
