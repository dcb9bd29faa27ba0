"""What loading says about checkpoints that need more than is installed."""

import importlib.util
import json
import shutil
from unittest import mock

import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.errors import ModelError
from samplecord.model.loading.checkpoint import source
from samplecord.model.loading.loader import load_model


@pytest.mark.skipif(importlib.util.find_spec("accelerate"), reason="accelerate is installed")
@pytest.mark.parametrize(
    ("settings", "packages"),
    [
        ({"quant_method": "fp8"}, "accelerate"),
        ({"quant_method": "mxfp4"}, "accelerate"),
        ({"quant_method": "awq", "bits": 4}, "accelerate gptqmodel"),
        ({"quant_method": "gptq", "bits": 4}, "accelerate optimum gptqmodel"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "accelerate bitsandbytes"),
        ({"load_in_8bit": True}, "accelerate bitsandbytes"),
    ],
)
def test_a_quantised_checkpoint_names_what_to_install_even_with_the_hub_down(
    tiny_folder, tmp_path, monkeypatch, settings, packages
):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    monkeypatch.setattr(source, "is_folder", lambda name: False)
    monkeypatch.setattr(source, "get_hf_file_metadata", mock.Mock(side_effect=ConnectionError))
    with pytest.raises(ModelError, match=f"pip install --upgrade {packages}`") as raised:
        load_model(ModelOptions(model=str(folder)))
    assert "network" not in str(raised.value)
