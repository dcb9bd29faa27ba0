"""The choice of device and dtype. No GPU is needed: torch's answers are patched."""

import os
import sys
from types import SimpleNamespace

import pytest
import torch

from samplecord.model.errors import ModelError
from samplecord.model.loading.devices import build_runs_on, choose_device, choose_dtype
from support.command_line import run

BUILD = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120"]
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


@pytest.fixture
def with_card(monkeypatch, tmp_path):
    """A machine whose driver knows a card that torch does not see."""
    if sys.platform == "win32":
        pytest.skip("the stand-in for nvidia-smi is a shell script")
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'NVIDIA GeForce RTX 3060, 470.57'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)


@pytest.mark.parametrize(
    ("cuda", "words"), [(None, "built without CUDA"), ("13.0", "Update the driver")]
)
def test_a_card_that_torch_does_not_see_is_named_with_the_remedy(
    with_card, monkeypatch, cuda, words
):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    device, problem = choose_device("auto")
    assert device == CPU and "RTX 3060 with driver 470.57" in problem and words in problem
    with pytest.raises(ModelError, match=words):
        choose_device("cuda")
    assert choose_device("cpu") == (CPU, "")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device("auto") == (CPU, "")


def test_a_card_that_the_build_lacks_is_not_used(with_card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: BUILD)
    monkeypatch.setattr(torch.cuda, "get_device_name", ["GTX 1080", "RTX 4090"].__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_capability", [(6, 1), (8, 9)].__getitem__)
    device, problem = choose_device("auto")
    assert device == CPU and "GTX 1080 has compute capability 6.1" in problem
    assert choose_device("cuda:1") == (torch.device("cuda:1"), "")
    with pytest.raises(ModelError, match="no cuda:2"):
        choose_device("cuda:2")


def test_machine_code_runs_within_a_major_version_and_ptx_on_any_later_card():
    cards = [(6, 1), (7, 0), (7, 5), (8, 9), (9, 0), (12, 1), (13, 0)]
    assert [card for card in cards if not build_runs_on(BUILD, card)] == [(6, 1), (7, 0), (13, 0)]
    assert build_runs_on(["compute_120"], (13, 0)) and not build_runs_on(["compute_120"], (9, 0))


@pytest.mark.skipif(torch.cuda.is_available(), reason="the worker's torch would see a real card")
def test_doctor_and_the_workers_start_name_an_unusable_card(with_card, tiny_folder, tmp_path):
    ran = run(tmp_path, "doctor", "--model", tiny_folder)
    assert "warn  gpu       This machine has the GPU NVIDIA GeForce RTX 3060" in ran.stdout
    assert "The model runs on the CPU" in ran.stderr and ran.returncode == 0


@pytest.mark.parametrize("wanted", ["auto", "float16"])
@pytest.mark.parametrize("family", ["gemma2", "gemma3", "gemma3_text"])
def test_gemma_never_gets_float16(monkeypatch, family, wanted):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    gemma, llama = SimpleNamespace(model_type=family), SimpleNamespace(model_type="llama")
    assert choose_dtype(wanted, CUDA, gemma) == torch.float32
    assert choose_dtype(wanted, torch.device("mps"), gemma) == torch.bfloat16
    assert choose_dtype(wanted, CUDA, llama) == torch.float16
