"""Chooses the fastest forward pass that agrees with transformers on this model and machine."""

import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ....config.options import ModelOptions
from ....strategies import Vocabulary
from ....strategies.errors import describe_fault
from ...errors import ModelError
from ...forward.cpu.kernel_runner import KernelRunner, fits_kernel
from ...forward.machine import thread_count
from ...forward.paged_cache import PAGE
from ...forward.runner import ForwardChunk, Runner
from ...forward.torch_runner import TorchRunner
from ...forward.transformers_runner import TransformersRunner
from .description import describe
from .families import read_hyperparameters, why_no_fast_path
from .weights import Weights

log = logging.getLogger(__name__)

_SAMPLE = "A short text to check the model with: 1, 2, 3. Rain fell on the old roof all night. "
# The logits' error, as a share of their spread. A wrong pass is off by about 1.
_TOLERANCE, _COARSE_TOLERANCE = 0.01, 0.2
_CHECKED = 4


@dataclass(frozen=True)
class Checkpoint:
    """A transformers model, from which a runner is made."""

    model: Any
    # What to compute in. A model that a fast path will repack is still in its checkpoint's type.
    dtype: torch.dtype
    vocabulary: Vocabulary


def choose_runner(loaded: Checkpoint, options: ModelOptions, window: int) -> Runner:
    threads = options.threads or thread_count()
    torch.set_num_threads(threads)
    runner = _fast_runner(loaded, options, window, threads) or TransformersRunner(_widened(loaded))
    if isinstance(runner, KernelRunner):
        # torch's idle threads would spin on the cores that the kernel needs.
        torch.set_num_threads(1)
    elif options.int8_weights:
        log.warning("int8_weights has no effect on the %s forward pass.", runner.name)
    return runner


def _fast_runner(
    loaded: Checkpoint, options: ModelOptions, window: int, threads: int
) -> Runner | None:
    model = loaded.model
    if options.forward_pass == "transformers" or why_no_fast_path(model.config, window):
        return None
    makers: dict[str, Callable[[], Runner]] = {}
    precise = loaded.dtype == torch.float32
    # The kernel needs POSIX's mmap and sched_yield, and a long of 64 bits.
    has_kernel = model.device.type == "cpu" and sys.platform != "win32"
    architecture = describe(read_hyperparameters(model), Weights(model.state_dict()))
    if options.forward_pass == "auto" and has_kernel and precise and fits_kernel(architecture):
        makers["kernel"] = lambda: KernelRunner(architecture, options, window, threads)
    makers["torch"] = lambda: TorchRunner(architecture, options, window, model.device, loaded.dtype)
    tolerance = _TOLERANCE if precise and not options.int8_weights else _COARSE_TOLERANCE
    for name, make in makers.items():
        try:
            runner = make()
            _check(runner, loaded, tolerance)
            return runner
        except ModelError:
            raise
        except Exception as error:
            log.warning("Using a slower forward pass than %s. %s", name, describe_fault(error))
    return None


def _widened(loaded: Checkpoint) -> Any:
    model = loaded.model
    return model if model.dtype == loaded.dtype else model.to(loaded.dtype)


def _check(runner: Runner, loaded: Checkpoint, tolerance: float) -> None:
    """Prefill a text that crosses a page, in two chunks, and compare the last logits."""
    encoded = loaded.vocabulary.encode(_SAMPLE * 4)
    tokens = [token % loaded.model.config.vocab_size for token in encoded[: PAGE + _CHECKED]]
    state = runner.new_state()
    runner.forward([ForwardChunk(state, tokens[:-_CHECKED], 0)])
    logits = runner.forward([ForwardChunk(state, tokens[-_CHECKED:], _CHECKED)]).float()
    state.release()
    expected = _reference(loaded, tokens).float()
    error = float((logits - expected).std() / expected.std())
    if not error <= tolerance:
        raise ValueError(f"its logits are off by {error:.1%} from those of transformers")


@torch.no_grad()
def _reference(loaded: Checkpoint, tokens: list[int]) -> Tensor:
    ids = torch.tensor([tokens], device=loaded.model.device)
    with _Widening(loaded.dtype):
        return loaded.model(ids, use_cache=False, logits_to_keep=_CHECKED).logits[0]


class _Widening(TorchFunctionMode):
    """Converts each weight as it is used, so that the whole model is never held in float32."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        wide = [arg.to(self._dtype) if isinstance(arg, torch.nn.Parameter) else arg for arg in args]
        return func(*wide, **kwargs or {})
