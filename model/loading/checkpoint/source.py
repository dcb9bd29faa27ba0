"""Where a checkpoint is: in a folder or on the hub, and at which revision."""

import contextlib
import json
import re
from pathlib import Path

from huggingface_hub import (
    HfFileMetadata,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub import errors as hub_errors

from ....config.language import tr
from ...errors import ModelError
from ..fingerprint import fingerprint
from ..hub import HUB_SECONDS, hub_problem

_SUFFIXES = (".json", ".jinja", ".safetensors", ".bin", ".model")
# In the order in which transformers looks for them.
_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


class Source:
    """A folder or a hub id. Making one asks the hub once for its latest commit."""

    def __init__(self, name: str, offline: bool) -> None:
        self._is_folder = is_folder(name)
        # The same for every way to write a folder's path.
        self.name = str(Path(name).resolve()) if self._is_folder else name
        self.offline = offline
        # Why the hub cannot supply the model.
        self.unreachable: str | None = None
        self._latest_commit: str | None = None
        if not self._is_folder and not offline:
            try:
                self._latest_commit = latest_commit(name)
            except ModelError as error:
                self.unreachable = str(error)

    def folder(self) -> Path | None:
        """Where the files are on this machine. None until a download has begun."""
        if self._is_folder:
            return Path(self.name)
        try:
            config = try_to_load_from_cache(self.name, "config.json")
        except hub_errors.HFValidationError:
            return None
        return Path(config).parent if isinstance(config, str) else None

    def revision(self) -> str:
        """The hub's commit, or a fingerprint of the files."""
        if self._is_folder:
            return fingerprint(model_files(Path(self.name)))
        folder = self.folder()
        return folder.name if folder else ""

    def is_latest(self) -> bool:
        """Whether no newer revision is known than the one on this machine."""
        return self._latest_commit is None or self._latest_commit == self.revision()

    def download_bytes(self) -> int:
        """The size of the weights if they are yet to be downloaded and the hub tells it, or 0."""
        if self._latest_commit is None:
            return 0
        for file in _WEIGHT_FILES:
            # A checkpoint has one of these. If the hub fails, the download says why.
            with contextlib.suppress(Exception):
                return self._download_bytes(file)
        return 0

    def _download_bytes(self, file: str) -> int:
        if file.endswith(".json"):
            _ask_hub(self.name, file)
            index = json.loads(Path(hf_hub_download(self.name, file)).read_bytes())
            files, size = {*index["weight_map"].values()}, index["metadata"]["total_size"]
        else:
            files, size = {file}, _ask_hub(self.name, file).size
        is_here = all(isinstance(try_to_load_from_cache(self.name, each), str) for each in files)
        return 0 if is_here else int(size or 0)


def model_files(folder: Path) -> list[Path]:
    """The configs, tokenizer and weights, without whatever else is kept beside them."""
    return [
        path for path in sorted(folder.iterdir()) if path.suffix in _SUFFIXES and path.is_file()
    ]


def is_folder(name: str) -> bool:
    path = Path(name)
    if path.is_file():
        raise ModelError(
            tr("{name} is a file, but not in GGUF. Give the folder with config.json.", name=name)
        )
    if path.is_dir() and not (path / "config.json").is_file():
        raise ModelError(
            tr("The folder {name} has no config.json. Give a model's own folder.", name=name)
        )
    if not path.is_dir() and not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise ModelError(
            tr(
                "There is no model folder {name}. Give a folder that exists, or a hub id "
                "such as HuggingFaceTB/SmolLM2-360M-Instruct.",
                name=name,
            )
        )
    return path.is_dir()


def latest_commit(name: str) -> str | None:
    """Or ModelError if the hub cannot supply it. One quick request, where a download retries."""
    try:
        return _ask_hub(name, "config.json").commit_hash
    except hub_errors.EntryNotFoundError as error:
        raise ModelError(
            tr(
                "{name} has no config.json. If it holds GGUF files, name a quantisation, as "
                "in {name}:Q4_K_M.",
                name=name,
            )
        ) from error
    except Exception as error:
        raise ModelError(hub_problem(name, error)) from error


def _ask_hub(name: str, file: str) -> HfFileMetadata:
    return get_hf_file_metadata(hf_hub_url(name, file), timeout=HUB_SECONDS)
