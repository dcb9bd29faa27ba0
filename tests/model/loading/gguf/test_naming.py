"""The names of GGUF models: paths, folders and repositories on a hub of our own."""

import errno
import json
import os
import sys
from unittest import mock

import pytest
from huggingface_hub import HfApi, constants

from samplecord.config.loader import ConfigSources
from samplecord.model.errors import ModelError
from samplecord.model.loading import memory
from samplecord.model.loading.gguf.names import HubName, choose_file, hub_name
from support import command_line
from support.hub_server import Hub, running_hub
from support.plugins import write_plugin

REPOSITORY = Hub.repository
FILES = [
    "README.md",
    "imatrix_maker.gguf",
    "mmproj-F16.gguf",
    "Qwen3-4B-BF16.gguf",
    "Qwen3-4B-IQ4_XS.gguf",
    "Qwen3-4B-Q4_K_M.gguf",
    "Qwen3-4B-Q4_K_S.gguf",
    "Qwen3-4B-Q6_K_L.gguf",
    "Qwen3-4B-UD-Q4_K_XL.gguf",
    "qwen3-4b.q5_0.GGUF",
    "Qwen3-4B-Q2_K.gguf",
    "Qwen3-4B-Q2_K-00001-of-00001.gguf",
    "Q8_0/Qwen3-4B-Q8_0-00002-of-00002.gguf",
    "Q8_0/Qwen3-4B-Q8_0-00001-of-00002.gguf",
    "Qwen3-4B-Q4_0.gguf",
    "Qwen3-4B-qat-Q4_0.gguf",
]


@pytest.fixture
def hub(tmp_path, monkeypatch, tiny_bytes):
    """The client reads HF_ENDPOINT when it is imported, so this sets what it has made of it."""
    with running_hub() as hub:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        hub.files = {"tiny-Q8_0.gguf": tiny_bytes, "tiny-Q4_0.gguf": tiny_bytes + bytes(32)}
        yield hub


@pytest.mark.parametrize(
    ("name", "choice"),
    [
        ("a/b:Q4_K_M", "Q4_K_M"),
        ("hf.co/a/b:q8_0", "q8_0"),
        ("https://huggingface.co/a/b/blob/main/x/my%20file.gguf", "x/my file.gguf"),
        ("https://huggingface.co/a/b/resolve/main/f.gguf?download=true", "f.gguf"),
    ],
)
def test_the_ways_to_name_a_file_on_the_hub(name, choice):
    assert hub_name(name) == HubName("a/b", choice)


@pytest.mark.parametrize("name", ["a/b", "a/b.gguf", "C:\\models\\a.gguf", "./a:b", "/a/b:Q4_0"])
def test_other_names_are_not_taken_for_one(name):
    assert hub_name(name) is None


@pytest.mark.parametrize(
    ("choice", "file"),
    [
        ("q4_k_m", "Qwen3-4B-Q4_K_M.gguf"),
        ("Q5_0", "qwen3-4b.q5_0.GGUF"),
        ("Q4_K_XL", "Qwen3-4B-UD-Q4_K_XL.gguf"),
        ("ud-q4_k_xl", "Qwen3-4B-UD-Q4_K_XL.gguf"),
        ("Q2_K", "Qwen3-4B-Q2_K.gguf"),
        ("Q8_0", "Q8_0/Qwen3-4B-Q8_0-00001-of-00002.gguf"),
        ("qwen3-4b-q8_0-00002-of-00002.gguf", "Q8_0/Qwen3-4B-Q8_0-00001-of-00002.gguf"),
        ("Qwen3-4B-Q4_0.gguf", "Qwen3-4B-Q4_0.gguf"),
        ("qat-Q4_0", "Qwen3-4B-qat-Q4_0.gguf"),
    ],
)
def test_a_choice_finds_its_file(choice, file):
    assert choose_file(HubName("a/b", choice), FILES) == file


@pytest.mark.parametrize("choice", ["F16", "Q6_K", "Q4_K", "Q4_XS", "", "(["])
def test_a_choice_that_is_missing_gets_choices_that_each_work(choice):
    with pytest.raises(ModelError, match="as in a/b:Q4_K_M") as raised:
        choose_file(HubName("a/b", choice), FILES)
    offered = str(raised.value).partition("one of ")[2].split(", ")[:-1]
    assert len({choose_file(HubName("a/b", each), FILES) for each in offered}) == 11


def test_an_ambiguous_choice_gets_its_files():
    with pytest.raises(
        ModelError, match=r"2 files.* of Qwen3-4B-Q4_0.gguf, Qwen3-4B-qat-Q4_0.gguf,"
    ):
        choose_file(HubName("a/b", "q4_0"), FILES)


def test_only_the_chosen_file_is_downloaded_and_only_once(hub, load):
    first = load(f"{REPOSITORY}:q8_0")
    hub.files["README.md"] = b"A new commit"
    assert load(f"{REPOSITORY}:Q8_0").facts.revision == first.facts.revision
    assert hub.downloads == ["tiny-Q8_0.gguf"]


def test_a_newer_file_is_fetched_but_not_by_a_restart(hub, load):
    name = f"{REPOSITORY}:Q8_0"
    old = load(name).facts.revision
    hub.files["tiny-Q8_0.gguf"] += bytes(64)
    hub.requests.clear()
    assert load(name, offline=True).facts.revision == old
    assert not hub.requests
    assert old != load(name).facts.revision == load(name, offline=True).facts.revision


def test_a_downloaded_file_works_without_the_hub(hub, load, problem, monkeypatch):
    name = f"{REPOSITORY}:Q8_0"
    revision = load(name).facts.revision
    del hub.files["tiny-Q8_0.gguf"]
    load(f"{REPOSITORY}:Q4_0")
    assert load(name).facts.revision == revision
    hub.refusal = (503, "")
    assert load(name).facts.revision == revision
    assert "not downloaded yet" in problem(f"{REPOSITORY}:Q5_0")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load(name).facts.revision == revision


def test_all_parts_of_a_split_file_are_fetched(hub, load, problem, write):
    parts = write(format="F16", split_max_tensors=8).parent.glob("*.gguf")
    hub.files = {f"F16/{part.name}": part.read_bytes() for part in parts}
    last = hub.files.pop("F16/tiny-00003-of-00003.gguf")
    assert "lacks the part F16/tiny-00003" in problem(f"{REPOSITORY}:F16")
    assert not hub.downloads
    hub.files["F16/tiny-00003-of-00003.gguf"] = last
    assert load(f"{REPOSITORY}:F16").facts.weights == "F16"
    assert sorted(hub.downloads) == sorted(hub.files)


def test_a_model_that_will_not_fit_is_refused_before_the_download(hub, problem, monkeypatch):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 2**20)
    assert "of memory" in problem(f"{REPOSITORY}:Q8_0")
    assert not hub.downloads


def test_the_hubs_refusals_name_their_cause(hub, problem):
    assert "maker/other:Q8_0 was not found" in problem("maker/other:Q8_0")
    assert "has no Q5_0. Choose one of Q4_0, Q8_0" in problem(f"{REPOSITORY}:Q5_0")
    assert "several GGUF files. Choose one of Q4_0, Q8_0" in problem(REPOSITORY)
    hub.file_refusal = (403, "GatedRepo")
    assert "is gated" in problem(f"{REPOSITORY}:Q8_0")
    hub.files = {"model.safetensors": b""}
    assert "has no GGUF model" in problem(f"{REPOSITORY}:Q8_0")


def test_a_full_disk_is_not_blamed_on_the_network(hub, problem, monkeypatch):
    full = OSError(errno.ENOSPC, "No space left on device")
    monkeypatch.setattr(HfApi, "hf_hub_download", mock.Mock(side_effect=full))
    assert "No space left on device). Make room" in problem(f"{REPOSITORY}:Q8_0")


def test_a_folder_with_one_model_and_a_file_without_a_suffix_load(
    tmp_path, tiny_bytes, load, problem
):
    for name in ("sha256-1f", "模型 1.GGUF", "mmproj.gguf"):
        (tmp_path / name).write_bytes(tiny_bytes)
    assert load(tmp_path / "sha256-1f").facts.weights == load(tmp_path).facts.weights == "Q8_0"
    (tmp_path / "other.gguf").touch()
    assert "Give one of its files: other.gguf, 模型 1.GGUF" in problem(tmp_path)


def test_a_path_that_is_no_file_gets_a_hint(tmp_path, problem):
    (tmp_path / "model-Q4_0.gguf").touch()
    assert f"Did you mean {tmp_path}/model-Q4_0.gguf?" in problem(tmp_path / "model-q4_0.gguf")
    assert "There is no file models/absent.gguf" in problem("models/absent.gguf")
    assert "too long" in problem("x" * 5000 + ".gguf")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe")
def test_a_pipe_is_not_waited_for(tmp_path, problem):
    os.mkfifo(tmp_path / "pipe.gguf")
    assert "There is no file" in problem(tmp_path / "pipe.gguf")


def test_a_config_files_paths_start_at_its_folder(tmp_path):
    (tmp_path / "a.gguf").touch()
    (path := tmp_path / "bot.toml").write_text(
        'model = "a.gguf"\n[models.b]\nmodel = "./a.gguf"\n[models.c]\nmodel = "o/r:Q4_0"'
    )
    models = {
        name: table.model for name, table in ConfigSources(file=path).load().all_models().items()
    }
    assert models == dict.fromkeys(["a.gguf", "b"], str(tmp_path / "a.gguf")) | {"c": "o/r:Q4_0"}


def test_the_files_window_and_advice_on_sampling_are_facts(write, load):
    keys = {"llama.context_length": 128, "general.sampling.temp": 0.6, "general.sampling.top_k": 20}
    facts = load(write(metadata=keys)).facts
    assert facts.window == 128
    assert facts.generation_config == {"do_sample": True, "temperature": 0.6, "top_k": 20}


def test_the_forward_passes_of_checkpoints_are_refused(write, problem):
    assert "runs only checkpoints" in problem(write(), forward_pass="transformers")


@pytest.mark.slow
def test_the_command_downloads_with_a_bar_and_chats_with_a_plugin(hub, tmp_path):
    write_plugin(tmp_path / "plugin.py")
    ran = command_line.run(
        tmp_path,
        *["chat", "--json", "--model", f"{REPOSITORY}:q8_0", "--plugin", "plugin.py"],
        typed="/pipeline set cutoff\n/setmaxtokens 5\n你好\n/explain\n".encode(),
        HF_ENDPOINT=hub.url,
        HF_HUB_CACHE=str(tmp_path / "cache"),
        HF_HUB_DISABLE_IMPLICIT_TOKEN="1",
        HF_HUB_OFFLINE="0",
        # Shows the bar although this is no terminal.
        TQDM_POSITION="-1",
        PYTHONPROFILEIMPORTTIME="1",
    )
    lines = [json.loads(line) for line in ran.stdout.splitlines()]
    assert ["error" in line for line in lines] == [False] * 4, lines
    assert "cutoff" in lines[-1]["message"]
    assert "tiny-Q8_0.gguf" in ran.stderr and "100%" in ran.stderr
    assert "gguf.families" in ran.stderr and "transformers.modeling_" not in ran.stderr
