"""Builds a tokenizer, with its chat template, from a GGUF file's metadata."""

import logging
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, normalizers, pre_tokenizers
from tokenizers.models import BPE
from transformers.tokenization_utils_tokenizers import TokenizersBackend

from ....config.language import tr
from .file import GgufFile
from .problems import DamagedError, FileError, quoted
from .splitting import COMMONEST, SPLITTINGS

log = logging.getLogger(__name__)

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED = 1, 2, 3, 4, 5
_ROLES = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
# A checkpoint lists several end tokens, and its GGUF file often only one of them.
_END_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "<eos>", "</s>", "<|im_end|>", "<|eot_id|>")
_END_TOKENS += ("<|eom_id|>", "<end_of_turn>", "<turn|>", "<|return|>", "<|call|>")
# Finding a SentencePiece token's merges takes the square of its length. Real ones have up to 50.
_LONGEST_PIECE = 256
_SPACE = "▁"
_PROBE = "a b a"


class GgufTokenizer(TokenizersBackend):
    """A tokenizer of transformers around a ready one, which `tokenizer_object=` would copy."""

    def __init__(self, backend: Tokenizer, **settings: Any) -> None:
        self._tokenizer = backend
        super().__init__(clean_up_tokenization_spaces=False, **settings)


def read_tokenizer(file: GgufFile) -> GgufTokenizer:
    """Raises FileError if the file's tokenizer is damaged or of an unknown kind."""
    model = file.get("tokenizer.ggml.model", str)
    if model not in _BUILDERS:
        raise FileError(
            tr(
                "has a tokenizer of the kind {model}, and only byte-level BPE and "
                "SentencePiece are known. Choose another model, or this one's checkpoint.",
                model=quoted(model),
            )
        )
    tokens, types = _read_tokens(file)
    backend = _BUILDERS[model](file, tokens, types)
    # Phi-3's checkpoint drops the white space after its control tokens.
    strips = model == "llama" and file.architecture == "phi3"
    backend.add_tokens(
        [
            AddedToken(
                token,
                special=kind != _USER_DEFINED,
                normalized=False,
                rstrip=strips and token not in ("<unk>", "<s>", "<|endoftext|>"),
            )
            for token, kind in zip(tokens, types, strict=True)
            if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
        ]
    )
    if backend.decode(backend.encode(_PROBE).ids, skip_special_tokens=False) != _PROBE:
        raise DamagedError("its tokenizer cannot spell plain text")
    roles = {role: _token_id(file, key) for role, key in _ROLES.items()}
    named = {f"{role}_token": tokens[index] for role, index in roles.items() if index is not None}
    adds_bos = file.get("tokenizer.ggml.add_bos_token", bool, model != "gpt2")
    return GgufTokenizer(
        backend,
        chat_template=_chat_template(file),
        add_bos_token=adds_bos and "bos_token" in named,
        **named,
    )


def end_ids(file: GgufFile, tokenizer: GgufTokenizer) -> set[int]:
    """The tokens that end a reply, apart from the one that the chat template shows."""
    stated = {_token_id(file, key) for key in ("eos", "eot", "eom")}
    added = tokenizer.added_tokens_decoder.items()
    known = {index for index, token in added if token.special and token.content in _END_TOKENS}
    return known | {index for index in stated if index is not None}


def _token_id(file: GgufFile, role: str) -> int | None:
    index = file.get(f"tokenizer.ggml.{role}_token_id", int, -1)
    # Some converters write -1, or its unsigned form, for "none".
    return index if 0 <= index < len(file.metadata["tokenizer.ggml.tokens"]) else None


def _read_tokens(file: GgufFile) -> tuple[list[str], list[int]]:
    """Distinct tokens and their types, without the padding at the end of the vocabulary."""
    tokens = list(file.get_list("tokenizer.ggml.tokens", str))
    types = list(file.get_list("tokenizer.ggml.token_type", int, [_NORMAL] * len(tokens)))
    if len(types) != len(tokens):
        raise DamagedError(f"it has {len(tokens):,} tokens and {len(types):,} token types")
    for role in (*_ROLES.values(), "eot", "eom"):
        if (index := _token_id(file, role)) is not None and types[index] == _UNUSED:
            types[index] = _CONTROL
    while types and types[-1] == _UNUSED:
        del tokens[-1], types[-1]
    seen = {""}
    for index, token in enumerate(tokens):
        if token in seen:
            tokens[index], types[index] = f"[DUPLICATE {index}]", _UNUSED
        seen.add(token)
    return tokens, types


def _byte_level(file: GgufFile, tokens: list[str], types: list[int]) -> Tokenizer:
    name = file.get("tokenizer.ggml.pre", str, "")
    if name not in SPLITTINGS:
        log.warning(
            "%s does not split text in a known way (tokenizer.ggml.pre is %s), so Llama 3's way "
            "is used. Numbers and punctuation may get other tokens than the model was trained on.",
            file.paths[0].name,
            quoted(name) if name else "missing",
        )
    splitting = SPLITTINGS.get(name, SPLITTINGS[COMMONEST])
    vocab = _numbered(tokens)
    backend = Tokenizer(
        BPE(vocab, _stored_merges(file, vocab), ignore_merges=splitting.whole_words)
    )
    if splitting.composes:
        backend.normalizer = normalizers.NFC()
    cuts = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitting.patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([*cuts, to_bytes])
    backend.decoder = decoders.ByteLevel()
    return backend


def _sentencepiece(file: GgufFile, tokens: list[str], types: list[int]) -> Tokenizer:
    """Llama 2's kind, whose merges follow from the scores, or Gemma 4's, which stores them."""
    vocab = _numbered(tokens)
    is_llama = file.get("tokenizer.ggml.model", str) == "llama"
    merges = _merges_by_score(file, vocab, types) if is_llama else _stored_merges(file, vocab)
    unknown = tokens[types.index(_UNKNOWN)] if _UNKNOWN in types else None
    backend = Tokenizer(BPE(vocab, merges, unk_token=unknown, fuse_unk=True, byte_fallback=True))
    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    scheme = "never"
    if file.get("tokenizer.ggml.add_space_prefix", bool, is_llama):
        steps.append(decoders.Strip(" ", left=1))
        # The file does not say whether a space also follows each control token. In Phi-3 one does.
        if file.architecture == "phi3":
            backend.normalizer = normalizers.Prepend(_SPACE)
        else:
            scheme = "first"
    backend.pre_tokenizer = pre_tokenizers.Metaspace(_SPACE, prepend_scheme=scheme, split=False)
    backend.decoder = decoders.Sequence(steps)
    return backend


_BUILDERS = {"gpt2": _byte_level, "llama": _sentencepiece, "gemma4": _sentencepiece}


def _numbered(tokens: list[str]) -> dict[str, int]:
    return {token: index for index, token in enumerate(tokens)}


def _stored_merges(file: GgufFile, vocab: dict[str, int]) -> list[tuple[str, str]]:
    """Those whose tokens exist. tokenizers would refuse the others, and llama.cpp does not."""
    pairs = (merge.partition(" ") for merge in file.get_list("tokenizer.ggml.merges", str))
    return [
        (left, right)
        for left, _, right in pairs
        if left in vocab and right in vocab and left + right in vocab
    ]


def _merges_by_score(
    file: GgufFile, vocab: dict[str, int], types: list[int]
) -> list[tuple[str, str]]:
    """SentencePiece joins the two neighbours that make the token with the highest score."""
    scores = file.get_list("tokenizer.ggml.scores", float)
    if len(scores) < len(types):
        raise DamagedError(f"it has {len(types):,} tokens and {len(scores):,} scores")
    pieces = [token for token, index in vocab.items() if types[index] == _NORMAL]
    if max(map(len, pieces), default=0) > _LONGEST_PIECE:
        raise DamagedError(f"it has a token of more than {_LONGEST_PIECE} characters")
    pieces.sort(key=lambda token: -scores[vocab[token]])
    return [
        (token[:cut], token[cut:])
        for token in pieces
        for cut in range(len(token) - 1, 0, -1)
        if token[:cut] in vocab and token[cut:] in vocab
    ]


def _chat_template(file: GgufFile) -> str | dict[str, str] | None:
    key = "tokenizer.chat_template"
    default = file.get(key, str, "")
    names = file.get_list("tokenizer.chat_templates", str, [])
    others = {name: file.get(f"{key}.{name}", str, "") for name in names}
    return others | {"default": default} if default and others else default or None
