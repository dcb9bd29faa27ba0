"""The check at load: a fast runner's logits, against those of transformers."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ....strategies import Vocabulary
from ...forward.architecture import Linear
from ...forward.cpu.quantize import expand
from ...forward.paged_cache import PAGE
from ...forward.runner import ForwardChunk, Runner
from .weights import Weights

_TEXT = "A short text to check the model with: 1, 2, 3. Rain fell on the old roof all night. "
_CHECKED = 4
_KEPT_LOGITS = 256
_ROWS_AT_ONCE = 4096
# The logits' error, as a share of their spread. A wrong pass is off by about 1.
_TOLERANCE, _COARSE_TOLERANCE = 0.01, 0.2


@dataclass(frozen=True)
class Sample:
    """Some tokens, and the first logits that transformers gives after each of the last few."""

    tokens: list[int]
    logits: list[list[float]]

    def check(self, runner: Runner, is_coarse: bool) -> None:
        """Raise ValueError unless the runner agrees. `is_coarse` allows for 8 or 16 bits."""
        expected = torch.tensor(self.logits)
        count, width = expected.shape
        state = runner.new_state()
        if earlier := self.tokens[:-_CHECKED]:
            runner.forward([ForwardChunk(state, earlier, 0)])
        logits = runner.forward([ForwardChunk(state, self.tokens[-_CHECKED:], count)])
        state.release()
        error = float((logits[:, :width].float().cpu() - expected).std() / expected.std())
        if not error <= (_COARSE_TOLERANCE if is_coarse else _TOLERANCE):
            raise ValueError(f"its logits are off by {error:.1%} from those of transformers")


@torch.no_grad()
def take_samples(
    model: Any, weights: Weights, vocabulary: Vocabulary, device: torch.device
) -> tuple[Sample, Sample]:
    """A sample that crosses a page, and one that is small enough to store and quick to check.

    transformers computes them in float32 from `weights`, so quantising counts as no error.
    """
    vocab = model.config.get_text_config().vocab_size
    tokens = [token % vocab for token in vocabulary.encode(_TEXT * 4)[: PAGE + _CHECKED]]
    with _Widening(model, weights, device):
        logits = model(torch.tensor([tokens], device=device), use_cache=False).logits[0]
    return (
        Sample(tokens, logits[-_CHECKED:].tolist()),
        Sample(tokens[:_CHECKED], logits[1:_CHECKED, :_KEPT_LOGITS].tolist()),
    )


class _Widening(TorchFunctionMode):
    """Converts weights as they are used, so that no large matrix is ever held in float32."""

    def __init__(self, model: Any, weights: Weights, device: torch.device) -> None:
        super().__init__()
        self._device = device
        self._quantized = {
            id(parameter): weights.linear(name.removesuffix(".weight"))
            for name, parameter in model.named_parameters()
            if name in weights.block_formats
        }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.embedding:
            tokens, weight = args[:2]
            return self._expand(weight, tokens[0].cpu())[None]
        if func is functional.linear:
            inputs, weight, bias = args
            parts = [
                func(inputs, self._expand(weight, slice(start, start + _ROWS_AT_ONCE)))
                for start in range(0, len(weight), _ROWS_AT_ONCE)
            ]
            return torch.cat(parts, -1) + (0 if bias is None else self._widen(bias))
        return func(*map(self._widen, args), **kwargs or {})

    def _expand(self, weight: Tensor, rows: Tensor | slice) -> Tensor:
        linear = self._quantized.get(id(weight)) or Linear(weight)
        if linear.block_format:
            return expand(Linear(linear.weight[rows], None, linear.block_format))
        return linear.weight[rows].to(self._device).float()

    def _widen(self, argument: Any) -> Any:
        is_vector = isinstance(argument, torch.nn.Parameter) and argument.ndim == 1
        return argument.to(self._device).float() if is_vector else argument
