"""Chooses the forward pass of a GGUF file: the kernel if it fits, and otherwise llama.cpp."""

import logging
import sys

import torch

from ....config.language import tr
from ....config.options import ModelOptions
from ....strategies.errors import describe_fault
from ...forward.cpu.kernel_runner import KernelRunner, fits_kernel
from ...forward.llama_cpp.library import has_gpu, install_command, is_installed
from ...forward.machine import thread_count
from ...forward.runner import ForwardChunk, Runner
from ..devices import choose_device, is_out_of_memory
from .families import describe
from .file import GgufFile
from .problems import DamagedError, FileError, NoFastPathError
from .rope import fixed_longrope

log = logging.getLogger(__name__)


def wants_gpu(options: ModelOptions) -> bool:
    return options.device != "cpu" and (options.device != "auto" or has_gpu())


def gpu_problem(options: ModelOptions) -> str:
    """Why a GPU that is present stays unused, with the remedy."""
    if options.device != "auto" or has_gpu():
        return ""
    device, problem = choose_device("auto")
    if device.type == "cpu" and not problem:
        return ""
    return tr(
        "A GGUF file runs on a GPU only with a build of llama.cpp for it (see docs/models.md)."
    )


def choose_runner(file: GgufFile, options: ModelOptions, window: int) -> tuple[Runner, str]:
    """The runner and its device. Raises FileError or ModelError."""
    threads = options.threads or thread_count()
    torch.set_num_threads(threads)
    try:
        runner, device = _kernel_runner(file, options, window, threads), "cpu"
    except NoFastPathError as reason:
        if not is_installed():
            raise FileError(
                tr(
                    "needs llama.cpp, because {reason}. Run `{command}`.",
                    reason=reason,
                    command=install_command(),
                )
            ) from None
        log.info("%s runs in llama.cpp, because %s.", file.paths[0].name, reason)
        from ...forward.llama_cpp.runner import LlamaCppRunner

        runner = LlamaCppRunner(
            file.paths[0], options, window, threads, fixed_longrope(file, window)
        )
        device = runner.device
    # torch's idle threads would spin on the cores that the runner needs.
    torch.set_num_threads(1)
    return runner, device


def check_runner(runner: Runner, tokens: int) -> None:
    """Run one token. A file with spoilt weights would otherwise fail in every reply."""
    state = runner.new_state()
    logits = runner.forward([ForwardChunk(state, [0])])
    state.release()
    if logits.shape[1] < tokens:
        raise DamagedError(f"it has {tokens:,} tokens, and weights for {logits.shape[1]:,}")
    if logits.isnan().any() or not logits.max().isfinite():
        raise DamagedError("its weights give logits that are not numbers")


def _kernel_runner(file: GgufFile, options: ModelOptions, window: int, threads: int) -> Runner:
    if options.forward_pass == "llama.cpp":
        raise NoFastPathError("forward_pass asks for it")
    if wants_gpu(options):
        raise NoFastPathError("it is to run on a GPU")
    # The kernel needs POSIX's mmap and sched_yield, and a long of 64 bits.
    if sys.platform == "win32":
        raise NoFastPathError("the kernel does not run on Windows")
    architecture = describe(file, window)
    if not fits_kernel(architecture):
        raise NoFastPathError("its sizes do not fit the kernel")
    try:
        return KernelRunner(architecture, options, window, threads)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        log.warning("The kernel cannot run %s. %s", file.paths[0].name, describe_fault(error))
        raise NoFastPathError(f"the kernel fails ({describe_fault(error)})") from error
