"""The shortcut that finds the top tokens of a large vocabulary, against a stable sort."""

import pytest
import torch


@pytest.mark.parametrize("size", [12_799, 12_800, 49152, 151_937])
@pytest.mark.parametrize("layout", ["random", "tied", "rising", "one column"])
def test_top_k_keeps_what_a_sort_keeps(registry, size, layout):
    noise = torch.randn(size, generator=torch.Generator().manual_seed(size))
    logits = {
        "random": noise,
        "tied": noise.round(),
        "rising": torch.arange(size) / size,
        "one column": noise + 9 * (torch.arange(size) % (size // 64) == 5),
    }[layout]
    kept = registry.parse("top_k(50)").start(prompt=[], seed=0).probabilities(logits).nonzero()
    expected = logits.argsort(descending=True, stable=True)[:50]
    assert kept.flatten().tolist() == sorted(expected.tolist())
