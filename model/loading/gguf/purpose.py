"""Refuses the GGUF files that hold something other than a model that writes text."""

from ....config.language import marked, tr
from .file import GgufFile
from .problems import FileError, quoted

# By general.type or general.architecture.
_OTHER_FILES = {
    "adapter": marked("a LoRA adapter"),
    "imatrix": marked("an importance matrix"),
    "controlvector": marked("a control vector"),
    "mmproj": marked("a vision or audio projector (mmproj)"),
    "clip": marked("a vision or audio projector (mmproj)"),
    "t5": marked("an encoder-decoder model"),
    "t5encoder": marked("a text encoder"),
    "whisper": marked("a speech model"),
    "wavtokenizer-dec": marked("a speech model"),
} | dict.fromkeys(["dream", "llada", "llada-moe", "rnd1"], marked("a diffusion model"))


def require_language_model(file: GgufFile) -> None:
    if what := _other_purpose(file):
        raise FileError(
            tr("is no chat model, but {what}. Choose a text-generation model.", what=what)
        )


def _other_purpose(file: GgufFile) -> str:
    architecture = file.get("general.architecture", str, "")
    for kind in (file.get("general.type", str, ""), architecture):
        if kind in _OTHER_FILES:
            return tr(_OTHER_FILES[kind])
    pools = file.get(f"{architecture}.pooling_type", int, 0) > 0
    is_causal = file.get(f"{architecture}.attention.causal", bool, "bert" not in architecture)
    if pools or not is_causal:
        return tr("an embedding or reranking model")
    if "tokenizer.ggml.tokens" not in file.metadata:
        return tr(
            "a file without a tokenizer, of the architecture {architecture}",
            architecture=quoted(architecture),
        )
    return "" if file.tensors else tr("a vocabulary without weights")
