"""Loads a checkpoint and its tokenizer from the hub or a folder."""

import logging
from typing import Any

import torch
import transformers

from ....config.language import tr
from ....config.options import ModelOptions
from ....strategies import Vocabulary
from ....strategies.errors import describe_fault
from ...errors import ModelError
from ...forward.architecture import FLOAT_FORMATS
from ...forward.cpu.kernel_runner import KernelRunner
from ...forward.machine import thread_count
from ...forward.runner import Runner
from ...forward.torch_runner import TorchRunner
from ...prompt.marks import find_marks
from ...prompt.pictures import PictureProcessor
from ..devices import choose_device, choose_dtype
from ..loaded import Facts, LoadedModel
from ..memory import require_memory
from .families import why_no_fast_path
from .fast_path import (
    Choice,
    Target,
    choose_fast_path,
    follow_recipe,
    kernel_may_run,
    kernel_weight_bytes,
)
from .pretrained import Pretrained, end_ids_of
from .record import Record, RecordFile
from .source import Source
from .vision import VISION_FAMILIES, load_processor

log = logging.getLogger(__name__)

# The tokenizer, the runner, the facts, and what prepares pictures.
_Parts = tuple[Any, Choice, Record, PictureProcessor | None]


def load_checkpoint(options: ModelOptions, offline: bool) -> LoadedModel:
    device, gpu_problem = choose_device(options.device)
    if gpu_problem:
        log.warning("The model runs on the CPU. %s", gpu_problem)
    if options.forward_pass == "llama.cpp":
        raise ModelError(
            tr(
                "llama.cpp runs only GGUF files, and {model} is none. Choose a GGUF model, "
                'or set forward_pass = "auto".',
                model=options.model,
            )
        )
    source = Source(options.model, offline)
    torch.set_num_threads(options.threads or thread_count())
    parts = _load_again(source, options, device) or _load_anew(source, options, device)
    tokenizer, choice, record, pictures = parts
    runner = choice.runner
    if isinstance(runner, KernelRunner):
        # torch's idle threads would spin on the cores that the kernel needs.
        torch.set_num_threads(1)
    elif options.block_format:
        log.warning("The weights are not quantised: the %s forward pass cannot.", runner.name)
    if record.recipe and record.model_type in VISION_FAMILIES and options.max_pictures:
        log.warning(
            'On its fast forward pass %s reads only text. Set forward_pass = "transformers" to '
            "show it pictures, or max_pictures = 0 to silence this.",
            options.model,
        )
    marks = find_marks(tokenizer, options.template_arguments, record.end_ids)
    facts = Facts(
        revision=source.revision(),
        device=str(torch.empty(0, device=device).device),
        window=record.window,
        options=runner.options if isinstance(runner, TorchRunner) else options,
        weights=choice.weights,
        generation_config=record.generation_config,
        gpu_problem=gpu_problem,
    )
    vocabulary = Vocabulary.from_tokenizer(tokenizer, end_ids=marks.end_ids)
    return LoadedModel(runner, tokenizer, vocabulary, marks, facts, pictures)


def _load_again(source: Source, options: ModelOptions, device: torch.device) -> _Parts | None:
    """Load from the record of an earlier start, with none of transformers' configs and models."""
    folder = source.folder()
    record = RecordFile(folder, options, device).read() if folder and source.is_latest() else None
    if not folder or not record or not record.recipe:
        return None
    dtype = choose_dtype(options.dtype, device, record)
    target = Target(source.name, folder, options, record.window, device, dtype)
    try:
        tokenizer = getattr(transformers, record.tokenizer_class).from_pretrained(folder)
        return tokenizer, follow_recipe(record.recipe, target), record, None
    except ModelError:
        raise
    except Exception as error:
        # If the cause remains, loading anew meets it too, and says more.
        log.info("The model is loaded anew. %s", describe_fault(error))
        return None


def _load_anew(source: Source, options: ModelOptions, device: torch.device) -> _Parts:
    """Load through transformers, check a fast path against it, and keep a record of that."""
    pretrained = Pretrained(options.model, source.offline, source.unreachable)
    tokenizer, config = pretrained.tokenizer, pretrained.config
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    if len(vocabulary) <= len(vocabulary.special_ids):
        lack = tr("{model} has no tokenizer files. Add its tokenizer.json.", model=options.model)
        raise ModelError(source.unreachable or lack)
    window = pretrained.window(options.context_tokens)
    dtype = choose_dtype(options.dtype, device, config)
    is_fast = options.forward_pass != "transformers"
    if is_fast and (reason := why_no_fast_path(config, window)):
        log.warning("%s has no fast forward pass, because %s.", options.model, reason)
        is_fast = False
    if download := source.download_bytes():
        on_kernel = is_fast and kernel_may_run(options, device, dtype)
        width = kernel_weight_bytes(options) if on_kernel else dtype.itemsize
        require_memory(options.model, pretrained.bytes_in_memory(download, width), options)
    folder, model, choice, pictures = source.folder(), None, None, None
    if is_fast and folder:
        model = pretrained.stored_model()
        target = Target(source.name, folder, options, window, device, dtype)
        choice = choose_fast_path(model, vocabulary, target)
    if model is None or choice is None:
        model = pretrained.model(device, dtype)
        weights = pretrained.quantization or FLOAT_FORMATS[dtype]
        pictures = load_processor(config, options, device, pretrained.access)
        runner, pictures = _general_runner(model, pictures)
        choice = Choice(runner, weights)
        tokenizer = pictures.tokenizer if pictures else tokenizer
    record = Record(
        model_type=config.model_type,
        tokenizer_class=type(tokenizer).__name__,
        window=window,
        end_ids=end_ids_of(model),
        generation_config=model.generation_config.to_diff_dict(),
        recipe=choice.recipe,
    )
    if folder and record.recipe:
        RecordFile(folder, options, device).write(record)
    return tokenizer, choice, record, pictures


def _general_runner(
    model: Any, pictures: PictureProcessor | None
) -> tuple[Runner, PictureProcessor | None]:
    """The runner for transformers' own forward pass, and the processor if that can use it."""
    # They import a part of transformers that a fast start does without.
    from ...forward.transformers_runner import TransformersRunner
    from ...forward.vision_runner import VisionRunner

    # Pictures and text are prefilled in turn, which not every kind of KV state allows.
    if pictures and (runner := VisionRunner(model, pictures)).resumable:
        return runner, pictures
    return TransformersRunner(model), None
