"""How byte-level tokenizers split text into words before BPE.

A file does not store its pattern. It names one, in tokenizer.ggml.pre.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Splitting:
    """Regular expressions that cut the text, each within the pieces of the one before."""

    patterns: tuple[str, ...]
    # Whether a word that is in the vocabulary is one token, whatever the merges would make of it.
    whole_words: bool = False
    # Whether the text is first put into Unicode's normal form C.
    composes: bool = False


_CONTRACTION = "'s|'t|'re|'ve|'m|'ll|'d"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_DIGIT, _DIGITS = r"\p{N}", r"\p{N}{1,3}"
_GPT2 = _CONTRACTION + r"| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_DEEPSEEK = (
    r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|"
    + _SPACES
)


def _like_gpt4(number: str, letter: str = r"\p{L}", tail: str = r"[\r\n]*") -> str:
    symbols = rf" ?[^\s{letter}\p{{N}}]+{tail}"
    return f"(?i:{_CONTRACTION})|{_LEAD}[{letter}]+|{number}|{symbols}|{_SPACES}"


def _like_gpt4o(number: str, ending: str = "") -> str:
    """A capital starts a new word."""
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{number}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"


_NAMES = {
    Splitting((_GPT2,)): "gpt-2 phi-2 mpt olmo jais gigachat a.x-4.0 mellum exaone4 trillion "
    "granite-docling",
    Splitting((_DIGIT, _GPT2)): "smollm starcoder refact command-r codeshell exaone minerva-7b",
    Splitting((_like_gpt4(_DIGITS),), whole_words=True): "llama-bpe llama3 llama-v3 smaug-bpe "
    "falcon3 falcon-h1 midm-2.0 lfm2 glm4 glm5",
    Splitting((_like_gpt4(_DIGITS),)): "dbrx chatglm-bpe",
    Splitting((_like_gpt4(_DIGIT),), composes=True): "qwen2 deepseek-r1-qwen",
    Splitting((_like_gpt4(_DIGIT),)): "stablelm2 hunyuan solar-open megrez kormo grok-2 "
    "bailingmoe bailingmoe2",
    Splitting((_like_gpt4(_DIGIT, letter=r"\p{L}\p{M}"),), composes=True): "qwen35",
    Splitting((_like_gpt4(_DIGIT, tail=""),)): "seed-coder",
    Splitting((_like_gpt4o(_DIGIT),), whole_words=True): "tekken pixtral",
    Splitting((_like_gpt4o(_DIGITS, f"(?i:{_CONTRACTION})?"),)): "gpt-4o llama4 minimax-m2",
    Splitting((_DIGITS, "[\u4e00-\u9fa5\u3040-\u30ff]+", _DEEPSEEK)): "deepseek-v3 hunyuan-dense "
    "joyai-llm",
    Splitting(
        (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u0800-\u9fa5\uac00-\ud7ff]+", _DIGIT)
    ): "deepseek-coder",
    Splitting((r"[\p{P}$+<=>^~|`]+", _GPT2, "[0-9]{3}")): "falcon",
}
SPLITTINGS = {name: splitting for splitting, names in _NAMES.items() for name in names.split()}
# For a file that names none of them. Most patterns of today are variants of this one.
COMMONEST = "llama-bpe"
