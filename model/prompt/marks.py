"""The marks with which a model sets its reasoning apart and ends its turn."""

import contextlib
import dataclasses
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Marks:
    """One model's marks. Each is text, which may be spelled with special tokens."""

    # Around its reasoning. Both are empty if neither template nor tokenizer knows of any.
    opening: str = ""
    closing: str = ""
    # What may stand before the answer, and what ends it. Neither is shown.
    answer_openings: tuple[str, ...] = ()
    answer_closings: tuple[str, ...] = ()
    # Every token that ends a turn.
    end_ids: frozenset[int] = frozenset()

    def is_open(self, prompt: str) -> bool:
        """Whether the prompt ends by opening a thought."""
        return bool(self.opening) and prompt.rstrip().endswith(self.opening)

    def thought_after(self, prompt: str, is_wanted: bool = True) -> tuple[str, str] | None:
        """The opening and closing marks, if the reply to this prompt may hold a thought."""
        may_open = bool(self.opening) and is_wanted and not prompt.rstrip().endswith(self.closing)
        return (self.opening, self.closing) if may_open or self.is_open(prompt) else None


THINK = Marks("<think>", "</think>")
# A reply may begin with any of these, since a server shows no template and some name no marks.
KNOWN_MARKS = (
    THINK,
    # gpt-oss
    Marks(
        "<|channel|>analysis<|message|>",
        "<|end|>",
        ("<|start|>assistant", "<|channel|>final<|message|>"),
        ("<|return|>", "<|end|>"),
    ),
    # Gemma 4
    Marks("<|channel>thought", "<channel|>"),
    # Cohere
    Marks(
        "<|START_THINKING|>",
        "<|END_THINKING|>",
        ("<|START_RESPONSE|>", "<|START_TEXT|>"),
        ("<|END_RESPONSE|>", "<|END_TEXT|>"),
    ),
    # Magistral
    Marks("[THINK]", "[/THINK]"),
    # Seed-OSS
    Marks("<seed:think>", "</seed:think>"),
    # Kimi
    Marks("◁think▷", "◁/think▷"),
    # Apertus
    Marks("<|inner_prefix|>", "<|inner_suffix|>"),
)

_TAG = re.compile(r"[<\[◁][\w/:|｜▁]{1,40}[>\]▷]")
_ABOUT_THINKING = re.compile("think|thought|reason", re.IGNORECASE)
# How the name of a closing tag differs from that of its opening tag.
_CLOSING_TO_OPENING = (
    ("/", ""),
    ("end", "start"),
    ("end", "begin"),
    ("END", "START"),
    ("END", "BEGIN"),
)
_ANSWER_TAGS = {"<answer>": "</answer>", "<response>": "</response>"}
_PROBE = "The probe's answer."


def find_marks(tokenizer: Any, arguments: Mapping[str, Any], end_ids: Iterable[int] = ()) -> Marks:
    """Read a model's marks from its chat template and tokenizer. `end_ids` are its configs'."""
    template = template_source(tokenizer)
    added: dict[str, int] = tokenizer.get_added_vocab()
    marks = _thought_marks(_TAG.findall(template)) or _thought_marks(added) or Marks()
    openings, closings = list(marks.answer_openings), list(marks.answer_closings)
    for opening, closing in _ANSWER_TAGS.items():
        if marks.opening and opening in template:
            openings.append(opening)
            closings.append(closing)
    ends = {*end_ids, tokenizer.eos_token_id}
    for rest in _texts_after_answer(tokenizer, arguments):
        token = max(filter(rest.startswith, added), key=len, default="")
        # gpt-oss closes an earlier turn with the token that also closes a thought.
        if token and token != marks.closing:
            ends.add(added[token])
        elif spelled := re.match(r"<\|\w+\|>", rest):
            closings.append(spelled[0])
    return dataclasses.replace(
        marks,
        answer_openings=tuple(openings),
        answer_closings=tuple(dict.fromkeys(closings)),
        end_ids=frozenset(token for token in ends if token is not None),
    )


def template_source(tokenizer: Any) -> str:
    """The Jinja text of the chat template, or of all of them if there are several."""
    template = tokenizer.chat_template or ""
    return "\n".join(template.values()) if isinstance(template, dict) else template


def _thought_marks(names: Iterable[str]) -> Marks | None:
    """The marks of reasoning among these tags: a known family's, or a pair named for thinking."""
    tags = set(names)
    for marks in KNOWN_MARKS:
        if tags.issuperset(_TAG.findall(marks.opening)):
            return marks
    for closing in sorted(filter(_ABOUT_THINKING.search, tags)):
        for old, new in _CLOSING_TO_OPENING:
            if old in closing and (opening := closing.replace(old, new, 1)) in tags:
                return Marks(opening, closing)
    return None


def _texts_after_answer(tokenizer: Any, arguments: Mapping[str, Any]) -> list[str]:
    """What the template writes after an answer, as the last turn and as an earlier one."""
    question = {"role": "user", "content": "Hello"}
    answer = {"role": "assistant", "content": _PROBE}
    texts = []
    for turns in ([question, answer], [question, answer, question]):
        # There may be no template. One that fails is reported when prompts are built.
        with contextlib.suppress(Exception):
            text = tokenizer.apply_chat_template(turns, tokenize=False, **arguments)
            texts.append(text.partition(_PROBE)[2].lstrip())
    return texts
