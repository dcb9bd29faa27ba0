"""Loads a model and its tokenizer from the hub or a folder, or says in one line why it cannot."""

import hashlib
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import errors as hub_errors
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

from ...config.options import ModelOptions
from ...strategies import Vocabulary
from ...strategies.errors import clip
from ..errors import ModelError
from ..forward.family import has_fast_path
from ..forward.runner import LoadedModel
from ..prompt.marks import find_marks

_HUB_SECONDS = 10
_WINDOW_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


def load_model(options: ModelOptions, offline: bool = False) -> LoadedModel:
    """`offline` uses the downloaded copy without asking the hub for a newer one."""
    name, device = options.model, choose_device(options.device)
    is_folder = _is_folder(name)
    unreachable = None if is_folder or offline else _hub_problem(name)
    source = {"local_files_only": offline or bool(unreachable), "trust_remote_code": False}
    dtype = _choose_dtype(options.dtype, device)
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
        config = transformers.AutoConfig.from_pretrained(name, **source)
        as_stored = device.type == "cpu" and options.dtype == "auto" and has_fast_path(config)
        # "auto" then follows the weights themselves, which a config may describe wrongly.
        config.dtype = None if as_stored else dtype
        causal: Any = transformers.AutoModelForCausalLM
        model, report = causal.from_pretrained(
            name,
            config=config,
            dtype="auto" if as_stored else dtype,
            output_loading_info=True,
            **source,
        )
        model = model.to(device).eval()
    except Exception as error:
        raise ModelError(unreachable or _load_problem(name, error)) from error
    if report["missing_keys"]:
        raise ModelError(
            f"{name} lacks weights that a causal language model needs, such as "
            f"{min(report['missing_keys'])}. Choose a text-generation model."
        )
    marks = find_marks(tokenizer, options.template_arguments, _end_ids(model))
    vocabulary = Vocabulary.from_tokenizer(tokenizer, end_ids=marks.end_ids)
    if len(vocabulary) <= len(vocabulary.special_ids):
        raise ModelError(unreachable or f"{name} has no tokenizer files. Add its tokenizer.json.")
    return LoadedModel(
        model,
        dtype,
        tokenizer,
        vocabulary,
        marks,
        _fingerprint(Path(name)) if is_folder else _cached_commit(name),
        _window(model.config.get_text_config()),
        model.generation_config.to_diff_dict(),
    )


def choose_device(wanted: str) -> torch.device:
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if wanted == "auto":
        return torch.device(next(kind for kind, present in available.items() if present))
    if not available[wanted.partition(":")[0]]:
        raise ModelError(f'torch finds no {wanted} device on this machine. Set device = "auto".')
    return torch.device(wanted)


def is_out_of_memory(error: BaseException) -> bool:
    worded = re.search(r"out of memory|can(?:'|no)t allocate memory", str(error), re.IGNORECASE)
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or worded is not None


def _choose_dtype(wanted: str, device: torch.device) -> torch.dtype:
    if wanted != "auto":
        return getattr(torch, wanted)
    if device.type == "cpu":
        # In bfloat16, greedy output leaves float32's within a dozen tokens.
        return torch.float32
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


def _is_folder(name: str) -> bool:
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


def _hub_problem(name: str) -> str | None:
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


def _load_problem(name: str, error: Exception) -> str:
    if is_out_of_memory(error):
        return f"{name} does not fit in memory. Choose a smaller model."
    if "trust_remote_code" in str(error):
        return f"{name} needs its own code, which samplecord does not run. Choose another model."
    if "Unrecognized configuration class" in str(error):
        return f"{name} is not a causal language model. Choose a text-generation model."
    return (
        f"{name} could not be loaded ({clip(str(error), 240)}). Check that its files are whole "
        "and that the network is up, or choose another model."
    )


def _end_ids(model: Any) -> list[int]:
    found: list[int] = []
    for config in (model.generation_config, model.config.get_text_config()):
        ids = getattr(config, "eos_token_id", None)
        found += [ids] if isinstance(ids, int) else ids or []
    return found


def _window(config: Any) -> int | None:
    sizes = (getattr(config, key, None) for key in _WINDOW_KEYS)
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)


def _cached_commit(name: str) -> str:
    path = try_to_load_from_cache(name, "config.json")
    return Path(path).parent.name if isinstance(path, str) else ""


def _fingerprint(folder: Path) -> str:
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
