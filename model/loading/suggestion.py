"""Suggests a model for a machine."""

from dataclasses import dataclass

from ...config.language import sentences, tr, trn
from ...config.options import ModelOptions
from ..forward.architecture import BLOCK_FORMATS
from ..forward.machine import memory_bytes, thread_count
from .memory import OVERHEAD_BYTES, free_gpu_bytes, gibibytes

# Each model's number of weights, from the best model down. They are those that have been run.
_MODELS = {
    "HuggingFaceTB/SmolLM3-3B": 3.08e9,
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": 1.71e9,
    "HuggingFaceTB/SmolLM2-360M-Instruct": 0.362e9,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 0.135e9,
}
# The rest of the memory is for the KV cache, the bot and other programs.
_MEMORY_SHARE = 0.6
# A token reads every weight once. These rates are on the low side for a recent desktop.
_BYTES_A_SECOND_A_THREAD = 6e9
_MOST_BYTES_A_SECOND = 40e9
# About as fast as people read.
_TOKENS_A_SECOND = 8


@dataclass(frozen=True, kw_only=True)
class Machine:
    """What decides which model suits."""

    memory: int
    threads: int
    # The free memory of the GPU that would be used.
    gpu_memory: int | None = None
    has_kernel: bool = True

    @classmethod
    def here(cls, options: ModelOptions, has_kernel: bool) -> "Machine":
        return cls(
            memory=memory_bytes(),
            threads=thread_count(),
            gpu_memory=free_gpu_bytes(options.device),
            has_kernel=has_kernel,
        )

    def __str__(self) -> str:
        threads = trn("{count} thread", "{count} threads", self.threads)
        gpu = (
            tr("no GPU")
            if self.gpu_memory is None
            else tr("{size} on the GPU", size=gibibytes(self.gpu_memory))
        )
        return tr(
            "{size} of memory, {threads} and {gpu}",
            size=gibibytes(self.memory),
            threads=threads,
            gpu=gpu,
        )


@dataclass(frozen=True)
class Suggestion:
    """Values for the keys `model` and `weights`, and a sentence on why."""

    model: str
    weights: str
    reason: str


def suggest_model(machine: Machine) -> Suggestion:
    """The best model that leaves memory to spare and, on a CPU, keeps up with a reader."""
    on_gpu = machine.gpu_memory is not None
    memory = machine.memory if machine.gpu_memory is None else machine.gpu_memory
    room = _MEMORY_SHARE * memory - OVERHEAD_BYTES
    rate = min(machine.threads * _BYTES_A_SECOND_A_THREAD, _MOST_BYTES_A_SECOND)
    choices = [
        (model, weights, count * width)
        for model, count in _MODELS.items()
        for weights, width in _bytes_a_weight(machine).items()
    ]
    obstacle = ""
    for model, weights, size in choices:
        if size > room:
            obstacle = tr("A larger one would leave too little memory.")
        elif not on_gpu and rate / size < _TOKENS_A_SECOND:
            obstacle = tr(
                "A larger one would give under {tokens_a_second} tokens a second.",
                tokens_a_second=_TOKENS_A_SECOND,
            )
        else:
            most = room if on_gpu else min(room, rate / _TOKENS_A_SECOND)
            limit = obstacle or tr(
                "Any model of up to {size} would suit too.", size=gibibytes(most)
            )
            return Suggestion(
                model,
                weights,
                sentences(tr("Its weights take {size}.", size=gibibytes(size)), limit),
            )
    model, weights, _ = choices[-1]
    return Suggestion(model, weights, tr("It is the smallest, and even so the machine is tight."))


def _bytes_a_weight(machine: Machine) -> dict[str, float]:
    """For each value of `weights` that is worth having here, the more exact first."""
    if machine.gpu_memory is not None:
        return {"stored": 2}
    if not machine.has_kernel:
        return {"stored": 4}
    blocks = {name.lower(): BLOCK_FORMATS[name] for name in ("Q8_0", "Q4_0")}
    return {name: size / count for name, (count, size) in blocks.items()}
