"""Loads a GGUF model, with its own tokenizer and chat template, from a path or the hub."""

import difflib
import functools
import logging
import os
from pathlib import Path
from typing import Any

from ....config.language import sentences, tr
from ....config.options import ModelOptions
from ....strategies import Vocabulary
from ....strategies.errors import clip
from ...errors import ModelError
from ...prompt.marks import find_marks
from ..devices import is_out_of_memory
from ..fingerprint import fingerprint
from ..loaded import Facts, LoadedModel
from ..memory import free_gpu_bytes, require_memory
from .download import fetch
from .file import GgufFile
from .names import HubName, files_in, hub_name, is_gguf_repository, listed, models_among
from .problems import FileError
from .purpose import require_language_model
from .selection import check_runner, choose_runner, gpu_problem, wants_gpu
from .tokenizer import end_ids, read_tokenizer

log = logging.getLogger(__name__)

# The keys under general.sampling, and their names in a checkpoint's generation_config.json.
_SAMPLING = {
    "temp": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "penalty_repeat": "repetition_penalty",
}


def load_gguf(options: ModelOptions, offline: bool) -> LoadedModel:
    name = options.model
    if options.forward_pass in ("torch", "transformers"):
        raise ModelError(
            tr(
                'forward_pass = "{forward_pass}" runs only checkpoints, and {name} is in '
                'GGUF. Set forward_pass = "auto" or "llama.cpp".',
                forward_pass=options.forward_pass,
                name=name,
            )
        )
    try:
        return _load(GgufFile(_locate(options, offline)), options)
    except FileError as error:
        raise ModelError(f"{name} {error}") from None
    except (MemoryError, OSError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise ModelError(
                tr("{name} does not fit in memory. Choose a smaller model.", name=name)
            ) from error
        if isinstance(error, OSError):
            raise ModelError(
                tr("{name} cannot be read: {error}.", name=clip(name, 200), error=error.strerror)
            ) from error
        raise


def _locate(options: ModelOptions, offline: bool) -> Path:
    name, path = options.model, Path(options.model)
    on_hub = HubName(name) if is_gguf_repository(name) else hub_name(name)
    if on_hub and not os.path.exists(name):  # noqa: PTH110 (this allows a name that is too long)
        return fetch(on_hub, offline, functools.partial(_require_memory, options))
    if path.is_dir():
        models = models_among(files_in(path))
        if len(models) != 1:
            problem = tr("The folder {name} has {count} GGUF models.", name=name, count=len(models))
            choices = tr("Give one of its files: {models}.", models=listed(models))
            raise ModelError(sentences(problem, choices if models else tr("Give a model's file.")))
        return path / models[0]
    if not path.is_file():
        close = difflib.get_close_matches(path.name, files_in(path.parent), n=1)
        hint = tr("Give a file that exists, or a repository on the hub as OWNER/REPO:Q4_K_M.")
        if close:
            hint = tr("Did you mean {path}?", path=path.parent / close[0])
        raise ModelError(sentences(tr("There is no file {name}.", name=name), hint))
    return path


def _require_memory(options: ModelOptions, size: int) -> None:
    """The layers that do not fit on a GPU stay in the main memory."""
    on_gpu = (wants_gpu(options) and free_gpu_bytes(options.device)) or 0
    require_memory(options.model, size - on_gpu, options.model_copy(update={"device": "cpu"}))


def _load(file: GgufFile, options: ModelOptions) -> LoadedModel:
    require_language_model(file)
    _require_memory(options, file.nbytes)
    tokenizer = read_tokenizer(file)
    marks = find_marks(tokenizer, options.template_arguments, end_ids(file, tokenizer))
    vocabulary = Vocabulary.from_tokenizer(tokenizer, end_ids=marks.end_ids)
    own_window = file.get(f"{file.architecture}.context_length", int, 0)
    window = min(options.context_tokens, own_window) if own_window > 0 else options.context_tokens
    runner, device = choose_runner(file, options, window)
    check_runner(runner, len(vocabulary))
    facts = Facts(
        revision=fingerprint(file.paths),
        device=device,
        window=window,
        options=options,
        weights=file.quantization,
        generation_config=_generation_config(file),
        gpu_problem=gpu_problem(options),
    )
    if facts.gpu_problem:
        log.warning("The model runs on the CPU. %s", facts.gpu_problem)
    if options.block_format:
        log.warning("The key weights is for checkpoints. This file stays in %s.", facts.weights)
    if not tokenizer.chat_template:
        log.warning(
            "%s has no chat template, so it may be no chat model. It is given a plain transcript.",
            options.model,
        )
    return LoadedModel(runner, tokenizer, vocabulary, marks, facts)


def _generation_config(file: GgufFile) -> dict[str, Any]:
    """The sampling that the model's makers advise."""
    advised: dict[str, Any] = {}
    for key, name in _SAMPLING.items():
        if isinstance(value := file.metadata.get(f"general.sampling.{key}"), int | float):
            # Rounded, because 0.6 in float32 is 0.60000002.
            advised |= {"do_sample": True, name: round(value, 6)}
    return advised
