"""Packing, expanding and multiplying each format, against the gguf package's expansion."""

import gguf
import pytest
import torch

from samplecord.model.forward.architecture import BLOCK_FORMATS, Linear
from samplecord.model.forward.cpu.packing import PackedWeights
from samplecord.model.forward.cpu.quantize import expand, quantize
from support.blocks import FORMATS, blocks_of, expanded, random_linear


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def product(linear, row):
    packed = PackedWeights([linear])
    return packed.multiply(packed.matrices[0], row)[: linear.shape[0]]


def exact_row(inputs):
    """Values that 8 bits hold exactly: each group has 0 and 255, and its own step and offset."""
    codes = torch.randint(256, (inputs // 32, 32)).float()
    codes[:, 3], codes[:, 20] = 0, 255
    return (codes * torch.rand(len(codes), 1) / 100 + torch.randn(len(codes), 1)).flatten()


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("outputs", [1, 33, 64])
@pytest.mark.parametrize("name", FORMATS)
def test_a_packed_matrix_has_the_file_s_weights_and_multiplies_by_them(name, outputs):
    linear, row = random_linear(name, outputs, 768, bias=True), exact_row(768)
    packed, weights = PackedWeights([linear]), expanded(linear)
    assert packed.expand(packed.matrices[0], outputs).equal(weights)
    assert (product(linear, row) - weights @ row - linear.bias).abs().max() < 1e-4


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("byte", [0, 127, 128, 255])
@pytest.mark.parametrize("name", BLOCK_FORMATS)
def test_the_largest_codes_do_not_overflow(name, byte):
    weights, size = BLOCK_FORMATS[name]
    contents = torch.full((1, 256 // weights, size), byte, dtype=torch.uint8)
    linear = blocks_of(name, contents, torch.ones(2, 1, 256 // weights))
    peaks = (torch.arange(256) % 32 == 0).float()
    for row in (peaks, -peaks):
        assert float(product(linear, row)) == pytest.approx(float(expanded(linear) @ row), abs=0.5)


@pytest.mark.parametrize("name", BLOCK_FORMATS)
def test_blocks_are_not_expanded_in_memory(name):
    linear = random_linear(name, 512, 2048)
    packed = PackedWeights([linear])
    assert packed.kernel.packed_bytes(packed.matrices[0]) < 1.03 * linear.weight.nbytes


def test_activations_are_rounded_more_finely_than_q8_0_would():
    linear, row = random_linear("Q8_0", 2048, 1024), torch.randn(1024) ** 3
    weights, symmetric = expanded(linear), expand(quantize(Linear(row[None]), "Q8_0"))[0]
    ours, theirs = product(linear, row) - weights @ row, weights @ (symmetric - row)
    assert ours.square().mean() < 0.7 * theirs.square().mean()


def test_level_and_tiny_activations_are_exact_and_broken_ones_stay_broken():
    linear = random_linear("Q4_0", 32, 64)
    for level in (0.0, 3.0, 1e-38):
        row = torch.full((64,), level)
        assert product(linear, row).allclose(expanded(linear) @ row, atol=1e-5)
    for broken in (torch.nan, torch.inf):
        row = torch.randn(64).index_fill(0, torch.tensor(41), broken)
        assert not product(linear, row).isfinite().any()


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0"])
def test_quantizing_gives_the_gguf_package_s_weights(name):
    weight = torch.randn(300, 1024)
    weight[5] = 0
    theirs = gguf.quantize(weight.numpy(), gguf.GGMLQuantizationType[name])
    differs = expand(quantize(Linear(weight), name)) != expanded(
        Linear(torch.from_numpy(theirs), None, name)
    )
    # A value that lies halfway between two codes may go either way.
    assert differs.float().mean() < 1e-4


def test_the_check_at_load_notices_a_wrong_product(monkeypatch):
    packed = PackedWeights([random_linear(name, 40, 256, bias=True) for name in FORMATS])
    packed.check()
    right = packed.multiply
    monkeypatch.setattr(packed, "multiply", lambda matrix, row: 1.05 * right(matrix, row))
    with pytest.raises(ValueError, match="products with F32 weights are wrong"):
        packed.check()


def test_a_matrix_of_part_of_a_group_is_refused():
    with pytest.raises(ValueError, match="50 inputs"):
        PackedWeights([Linear(torch.zeros(32, 50))])
