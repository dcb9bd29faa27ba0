"""The forward pass through llama.cpp: any GGUF file that it can load, on a CPU or a GPU."""

import logging
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy
import torch
from torch import Tensor

from ....config.language import tr
from ....config.options import ModelOptions
from ....strategies.errors import clip
from ...errors import ModelError
from ..runner import ForwardChunk
from .context import Context, LlamaCppError, Model, Row
from .library import has_gpu, install_command, load_library
from .states import LlamaCppKVState, Slots
from .trial import try_file

log = logging.getLogger(__name__)

# The shares of the layers that are tried on the GPU, until they fit.
_GPU_SHARES = (1, 0.75, 0.5, 0.25, 0)
_GPU_DRAFT_BUDGET = 8
_LONGEST_CAUSE = 300


class LlamaCppRunner:
    """A batched forward pass in llama.cpp. Making one raises ModelError if it cannot run."""

    name = "llama.cpp"
    resumable = True
    batches = True

    def __init__(
        self,
        path: Path,
        options: ModelOptions,
        window: int,
        threads: int,
        overrides: Mapping[str, int] | None = None,
    ) -> None:
        try:
            load_library()
            context = _open(path, options, window, threads, overrides)
            self.slots = Slots(context, window)
        except ImportError as error:
            raise ModelError(
                tr(
                    "{name} needs llama.cpp, which cannot be imported: {error}. Run `{command} "
                    "--force-reinstall --no-deps`.",
                    name=path.name,
                    error=clip(str(error), _LONGEST_CAUSE),
                    command=install_command(),
                )
            ) from error
        except LlamaCppError as error:
            cause = clip(str(error), _LONGEST_CAUSE)
            if "unknown" in cause:
                cause += tr(
                    ". A later release may know it: `{command} --upgrade`",
                    command=install_command(),
                )
            raise ModelError(
                tr("llama.cpp cannot run {name}: {cause}.", name=path.name, cause=cause)
            ) from error
        self._window = window
        self.vocab = context.model.vocab
        self.device = _device_name(options.device) if context.model.uses_gpu else "cpu"
        # On a CPU, each further token costs llama.cpp most of a pass. A recurrent state would
        # have to be computed again after each wrong draft.
        can_draft = context.model.uses_gpu and not self.slots.is_recurrent
        self.draft_budget = _GPU_DRAFT_BUDGET if can_draft else 1

    def new_state(self) -> LlamaCppKVState:
        return LlamaCppKVState(self.slots)

    def forward(self, chunks: Sequence[ForwardChunk]) -> Tensor:
        for chunk in chunks:
            self._check(chunk)
        parts: list[numpy.ndarray] = []
        most = self.slots.context.most_slots
        try:
            for start in range(0, len(chunks), most):
                parts += self._run(chunks[start : start + most])
        except MemoryError:
            for chunk in chunks:
                chunk.state.undo_pass()
            raise
        except BaseException:
            # There is no telling how much of the batch llama.cpp has taken in.
            for chunk in chunks:
                chunk.state.forget()
            raise
        for chunk in chunks:
            chunk.state.tokens += chunk.tokens
        return torch.from_numpy(parts[0] if len(parts) == 1 else numpy.concatenate(parts))

    def _check(self, chunk: ForwardChunk) -> None:
        length = len(chunk.state.tokens) + len(chunk.tokens)
        if length > self._window:
            raise ValueError(f"{length} tokens do not fit in a context of {self._window}")
        if min(chunk.tokens) < 0 or max(chunk.tokens) >= self.vocab:
            raise ValueError("a token is outside the model's vocabulary")
        if not 0 <= chunk.outputs <= len(chunk.tokens):
            raise ValueError("more logits were asked for than there are tokens")

    def _run(self, chunks: Sequence[ForwardChunk]) -> list[numpy.ndarray]:
        context, busy = self.slots.context, {chunk.state for chunk in chunks}
        rows = [row for chunk in chunks for row in _rows(chunk, self.slots.seat(chunk.state, busy))]
        for chunk in chunks:
            chunk.state.keep_checkpoint()
        parts, size = [], context.batch_size
        for start in range(0, len(rows), size):
            while (logits := context.decode(rows[start : start + size])) is None:
                self.slots.make_room(busy)
            parts.append(logits)
        for chunk in chunks:
            chunk.state.computed = len(chunk.state.tokens) + len(chunk.tokens)
        return parts


def _rows(chunk: ForwardChunk, slot: int) -> list[Row]:
    """The chunk's tokens, after any that a rewind has left to be computed again."""
    state = chunk.state
    tokens = [*state.tokens[state.computed :], *chunk.tokens]
    first_output = len(tokens) - chunk.outputs
    return [
        Row(token, state.computed + index, slot, index >= first_output)
        for index, token in enumerate(tokens)
    ]


def _open(
    path: Path,
    options: ModelOptions,
    window: int,
    threads: int,
    overrides: Mapping[str, int] | None,
) -> Context:
    """The model and a context for one window, with as many layers on the GPU as fit there."""
    uses_gpu = options.device != "cpu" and has_gpu()
    if options.device not in ("auto", "cpu") and not uses_gpu:
        raise ModelError(
            tr(
                "This build of llama.cpp finds no {device} device (see docs/models.md). "
                'Install one for your GPU, or set device = "cpu".',
                device=options.device,
            )
        )
    # The output's matrix counts as a layer.
    layers = try_file(path, threads) + 1
    index = options.device.partition(":")[2]
    for share in _GPU_SHARES if uses_gpu else (0,):
        gpu_layers, model = int(share * layers), None
        try:
            model = Model(path, gpu_layers, int(index) if index else None, overrides)
            # One slot more, from which a cached prefix can be copied.
            return Context(model, window, options.parallel_replies + 1, threads)
        except LlamaCppError as error:
            if model:
                model.close()
            if not share:
                raise
            log.warning("%d of %d layers cannot go to the GPU: %s.", gpu_layers, layers, error)
    raise AssertionError("the last share is 0")


def _device_name(wanted: str) -> str:
    if wanted != "auto":
        return wanted
    return "mps" if sys.platform == "darwin" else "gpu"
