"""Refuses the GGUF files that hold something other than a model that writes text."""

from .file import GgufFile
from .problems import FileError, quoted

# By general.type or general.architecture.
_OTHER_FILES = {
    "adapter": "a LoRA adapter",
    "imatrix": "an importance matrix",
    "controlvector": "a control vector",
    "mmproj": "a vision or audio projector (mmproj)",
    "clip": "a vision or audio projector (mmproj)",
    "t5": "an encoder-decoder model",
    "t5encoder": "a text encoder",
    "whisper": "a speech model",
    "wavtokenizer-dec": "a speech model",
} | dict.fromkeys(["dream", "llada", "llada-moe", "rnd1"], "a diffusion model")


def require_language_model(file: GgufFile) -> None:
    if what := _other_purpose(file):
        raise FileError(f"is no chat model, but {what}. Choose a text-generation model.")


def _other_purpose(file: GgufFile) -> str:
    architecture = file.get("general.architecture", str, "")
    for kind in (file.get("general.type", str, ""), architecture):
        if kind in _OTHER_FILES:
            return _OTHER_FILES[kind]
    pools = file.get(f"{architecture}.pooling_type", int, 0) > 0
    is_causal = file.get(f"{architecture}.attention.causal", bool, "bert" not in architecture)
    if pools or not is_causal:
        return "an embedding or reranking model"
    if "tokenizer.ggml.tokens" not in file.metadata:
        return f"a file without a tokenizer, of the architecture {quoted(architecture)}"
    return "" if file.tensors else "a vocabulary without weights"
