"""Loads a checkpoint and its tokenizer from the hub or a folder."""

import logging
from pathlib import Path
from typing import Any

import transformers

from ....config.options import ModelOptions
from ....strategies import Vocabulary
from ...errors import ModelError
from ...forward.architecture import FLOAT_FORMATS
from ...forward.torch_runner import TorchRunner
from ...prompt.marks import find_marks
from ..devices import choose_device, choose_dtype
from ..loaded import Facts, LoadedModel
from . import source
from .families import why_no_fast_path
from .problems import load_problem, quantization_of
from .selection import Checkpoint, choose_runner

log = logging.getLogger(__name__)

_WINDOW_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


def load_checkpoint(options: ModelOptions, offline: bool) -> LoadedModel:
    name = options.model
    device, gpu_problem = choose_device(options.device)
    if gpu_problem:
        log.warning("The model runs on the CPU. %s", gpu_problem)
    is_folder = source.is_folder(name)
    if options.forward_pass == "llama.cpp":
        raise ModelError(
            f"llama.cpp runs only GGUF files, and {name} is none. Choose a GGUF model, or set "
            'forward_pass = "auto".'
        )
    unreachable = None if is_folder or offline else source.hub_problem(name)
    access = {"local_files_only": offline or bool(unreachable), "trust_remote_code": False}
    quantization = None
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **access)
        config = transformers.AutoConfig.from_pretrained(name, **access)
        quantization = quantization_of(config)
        dtype = choose_dtype(options.dtype, device, config)
        has_fast_path = not why_no_fast_path(config, options.context_tokens)
        as_stored = device.type == "cpu" and options.dtype == "auto" and has_fast_path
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
            **access,
        )
        model = (model if quantization else model.to(device)).eval()
    except Exception as error:
        raise ModelError(load_problem(name, error, quantization, unreachable)) from error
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
    own_window = _window(model.config.get_text_config())
    window = min(options.context_tokens, own_window or options.context_tokens)
    runner = choose_runner(Checkpoint(model, dtype, vocabulary), options, window)
    facts = Facts(
        revision=source.fingerprint(Path(name)) if is_folder else source.cached_commit(name),
        device=str(model.device),
        window=window,
        options=runner.options if isinstance(runner, TorchRunner) else options,
        weights=quantization or FLOAT_FORMATS[model.dtype],
        generation_config=model.generation_config.to_diff_dict(),
        gpu_problem=gpu_problem,
    )
    return LoadedModel(runner, tokenizer, vocabulary, marks, facts)


def _end_ids(model: Any) -> list[int]:
    found: list[int] = []
    for config in (model.generation_config, model.config.get_text_config()):
        ids = getattr(config, "eos_token_id", None)
        found += [ids] if isinstance(ids, int) else ids or []
    return found


def _window(config: Any) -> int | None:
    sizes = (getattr(config, key, None) for key in _WINDOW_KEYS)
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)
