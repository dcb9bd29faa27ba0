"""Loads a model and its tokenizer from the hub or a folder, or says in one line why it cannot."""

import hashlib
import logging
import re
import sys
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
from .devices import choose_device, choose_dtype

log = logging.getLogger(__name__)

_HUB_SECONDS = 10
_WINDOW_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
# What transformers needs for each kind of quantised checkpoint. Its own errors name one at a time.
_QUANTIZATION_PACKAGES = {
    "fp8": "accelerate",
    "mxfp4": "accelerate",
    "awq": "accelerate gptqmodel",
    "gptq": "accelerate optimum gptqmodel",
    "bitsandbytes": "accelerate bitsandbytes",
    "compressed-tensors": "accelerate compressed-tensors",
}


def load_model(options: ModelOptions, offline: bool = False) -> LoadedModel:
    """`offline` uses the downloaded copy without asking the hub for a newer one."""
    name = options.model
    device, gpu_problem = choose_device(options.device)
    if gpu_problem:
        log.warning("The model runs on the CPU. %s", gpu_problem)
    is_folder = _is_folder(name)
    unreachable = None if is_folder or offline else _hub_problem(name)
    source = {"local_files_only": offline or bool(unreachable), "trust_remote_code": False}
    quantization = None
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
        config = transformers.AutoConfig.from_pretrained(name, **source)
        quantization = _quantization_of(config)
        dtype = choose_dtype(options.dtype, device, config)
        as_stored = device.type == "cpu" and options.dtype == "auto" and has_fast_path(config)
        # "auto" then follows the weights themselves, which a config may describe wrongly.
        config.dtype = None if as_stored else dtype
        causal: Any = transformers.AutoModelForCausalLM
        model, report = causal.from_pretrained(
            name,
            config=config,
            dtype="auto" if as_stored else dtype,
            # Quantised weights can be neither moved nor converted once they are loaded.
            device_map={"": device} if quantization else None,
            output_loading_info=True,
            **source,
        )
        model = (model if quantization else model.to(device)).eval()
    except Exception as error:
        raise ModelError(_load_problem(name, error, quantization, unreachable)) from error
    if quantization:
        dtype = model.dtype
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
        gpu_problem,
    )


def is_out_of_memory(error: BaseException) -> bool:
    worded = re.search(r"out of memory|can(?:'|no)t allocate memory", str(error), re.IGNORECASE)
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or worded is not None


def _quantization_of(config: Any) -> str | None:
    """The method by which a checkpoint is quantised, such as "awq"."""
    for part in (config, config.get_text_config()):
        if settings := getattr(part, "quantization_config", None):
            is_bitsandbytes = settings.get("load_in_4bit") or settings.get("load_in_8bit")
            return "bitsandbytes" if is_bitsandbytes else settings.get("quant_method", "unknown")
    return None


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


def _load_problem(
    name: str, error: Exception, quantization: str | None, unreachable: str | None
) -> str:
    """The cause of a failed load. The hub is blamed only for what a missing file explains."""
    reason = clip(str(error), 240)
    if is_out_of_memory(error):
        return f"{name} does not fit in memory. Choose a smaller model."
    if "trust_remote_code" in str(error):
        return f"{name} needs its own code, which samplecord does not run. Choose another model."
    if "Unrecognized configuration class" in str(error):
        return f"{name} is not a causal language model. Choose a text-generation model."
    if quantization and not isinstance(error, OSError):
        return _quantization_problem(name, quantization, error)
    if isinstance(error, ImportError):
        return f"{name} needs a package that is not installed ({reason})."
    may_lack_download = isinstance(error, OSError) and not Path(name).is_dir()
    network = " and that the network is up" if may_lack_download else ""
    return unreachable or (
        f"{name} could not be loaded ({reason}). Check that its files are whole{network}, or "
        "choose another model."
    )


def _quantization_problem(name: str, method: str, error: Exception) -> str:
    packages = _QUANTIZATION_PACKAGES.get(method)
    lead, reason = f"{name} is quantised with {method}", clip(str(error), 240)
    if packages and (isinstance(error, ImportError) or "accelerate" in str(error)):
        return (
            f"{lead}, which needs more packages. Run `{sys.executable} -m pip install --upgrade "
            f"{packages}`, or choose an unquantised model."
        )
    return f"{lead}, and cannot be loaded here ({reason}). Choose an unquantised model."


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
