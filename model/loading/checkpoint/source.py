"""Where a checkpoint is: in a folder or on the hub, and at which revision."""

import hashlib
import re
from pathlib import Path

from huggingface_hub import errors as hub_errors
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

from ....strategies.errors import clip
from ...errors import ModelError

_HUB_SECONDS = 10


def is_folder(name: str) -> bool:
    path = Path(name)
    if path.is_file():
        raise ModelError(f"{name} is a file. Give the folder with config.json and the weights.")
    if path.is_dir() and not (path / "config.json").is_file():
        raise ModelError(f"The folder {name} has no config.json. Give a model's own folder.")
    if not path.is_dir() and not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise ModelError(
            f"There is no model folder {name}. Give a folder that exists, or a hub id such as "
            "HuggingFaceTB/SmolLM2-360M-Instruct."
        )
    return path.is_dir()


def hub_problem(name: str) -> str | None:
    """Why the hub cannot supply the model. One quick request, where a download would retry."""
    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=_HUB_SECONDS)
    except hub_errors.GatedRepoError:
        return f"{name} is gated. Accept its terms on huggingface.co and set HF_TOKEN."
    except hub_errors.EntryNotFoundError:
        return f"{name} has no config.json. Choose a model in transformers' format, not GGUF."
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, hub_errors.HFValidationError):
            return (
                f"The model {name} was not found on the Hugging Face hub or as a folder. Check "
                "its spelling, and set HF_TOKEN if it is private."
            )
        return (
            f"{name} is not downloaded yet and the Hugging Face hub cannot be reached "
            f"({clip(str(error), 100)}). Check the network, or give a folder with --model."
        )
    return None


def cached_commit(name: str) -> str:
    path = try_to_load_from_cache(name, "config.json")
    return Path(path).parent.name if isinstance(path, str) else ""


def fingerprint(folder: Path) -> str:
    """Hashes each file's size and both ends: quick, and the same for a copy of the folder."""
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".jinja", ".safetensors", ".bin", ".model") and path.is_file():
            size = path.stat().st_size
            with path.open("rb") as file:
                digest.update(f"{path.name}:{size}".encode() + file.read(2**20))
                file.seek(max(0, size - 2**20))
                digest.update(file.read())
    return digest.hexdigest()[:40]
