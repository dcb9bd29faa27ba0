"""Steps that act on words and tokens that the user names."""

import re
from collections import defaultdict
from typing import Annotated

import torch
from pydantic import Field, StringConstraints
from torch import Tensor

from ...config.language import tr
from ..candidates import Candidates
from ..context import Context
from ..step import Step, StepFacts
from ..vocabulary import Vocabulary

LONGEST_WORD = 100
# Letters and digits of the scripts that put spaces between words.
_LETTER = r"[^\W_\u0e00-\u0eff\u2e80-\U0010ffff]"

Word = Annotated[str, StringConstraints(min_length=1, max_length=LONGEST_WORD)]


class LogitBias(Step):
    """Add a fixed amount to the logits of chosen tokens.

    A key is the text of one token, with its leading space if it has one, or an id such as "#7".
    """

    name = "logit_bias"
    credit = "OpenAI's completions API"
    biases: dict[Word, Annotated[float, Field(ge=-1000, le=1000)]] = Field(
        description="Token to amount, from -1000 to 1000", examples=[{" the": -2}]
    )
    _tokens: Tensor
    _amounts: Tensor

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="bias", is_noop=not self.biases)

    def prepare(self, context: Context) -> None:
        ids = [_one_token(key, context.vocabulary) for key in self.biases]
        self._tokens = torch.tensor(ids, dtype=torch.long)
        self._amounts = torch.tensor(list(self.biases.values()))

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates.add_to_logits(self._tokens, self._amounts)


class Ban(Step):
    """Remove any token that would complete one of the words.

    A word is banned with or without a leading space or a capital, however the model splits it
    into tokens. A longer word that is one token ("cattle" for "cat") stays.
    """

    name = "ban"
    credit = "transformers' bad_words_ids"
    words: list[Annotated[Word, StringConstraints(strip_whitespace=True)]] = Field(
        description="Words or phrases", examples=[["sorry", "as an AI"]]
    )
    # The tokenizer's own spellings: the tokens so far -> the last token. Only these can see a
    # character that is split across tokens.
    _endings: dict[tuple[int, ...], list[int]]
    # Every other spelling: the text so far -> the text that is left.
    _remainders: dict[str, list[str]]
    _whole: Tensor

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="first", is_noop=not self.words, forbids_tokens=True)

    def prepare(self, context: Context) -> None:
        vocabulary = context.vocabulary
        if self.words and not vocabulary:
            raise ValueError(tr("banning words needs a vocabulary"))
        self._endings, self._remainders = defaultdict(list), defaultdict(list)
        whole = [torch.empty(0, dtype=torch.long)]
        for form in {form for word in self.words for form in word_forms(word)}:
            for ids in _spellings(form, vocabulary):
                self._endings[tuple(ids[:-1])].append(ids[-1])
            for split in range(1, len(form)):
                self._remainders[form[:split]].append(form[split:])
            whole.append(vocabulary.matching(_whole_word_pattern(form)))
        self._whole = torch.cat(whole)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        reply = context.reply
        vocabulary = context.vocabulary
        banned = [self._whole]
        for length in {len(start) for start in self._endings if len(start) <= len(reply)}:
            if endings := self._endings.get(tuple(reply[len(reply) - length :])):
                banned.append(torch.tensor(endings))
        tail = vocabulary.decode(reply[-LONGEST_WORD - 1 :])[-LONGEST_WORD - 1 :]
        for split in range(len(tail)):
            if not _is_inside_word(tail, split):
                for rest in self._remainders.get(tail[split:], ()):
                    banned.append(vocabulary.matching("\0" + re.escape(rest) + _word_end(rest)))
        return candidates.without(torch.cat(banned))


def token_id(key: str) -> int | None:
    """The id in a logit_bias key such as "#7", or None if the key is a token's text."""
    return int(key[1:]) if re.fullmatch(r"#[0-9]{1,9}", key) else None


def _one_token(key: str, vocabulary: Vocabulary) -> int:
    if (token := token_id(key)) is not None:
        if vocabulary and token >= len(vocabulary):
            raise ValueError(
                tr(
                    "{key} is past this model's last token, #{count}",
                    key=key,
                    count=len(vocabulary) - 1,
                )
            )
        return token
    if not vocabulary:
        raise ValueError(
            tr('"{key}" needs a vocabulary; without one, write an id such as "#7"', key=key)
        )
    exact = vocabulary.matching("\0" + re.escape(key) + "(?=\0)").tolist()
    ids = vocabulary.encode(key)
    if exact:
        return ids[0] if len(ids) == 1 and ids[0] in exact else exact[-1]
    pieces = ", ".join(f'"{vocabulary.decode([token])}"' for token in ids)
    raise ValueError(
        tr(
            '"{key}" is not one token but {count} ({pieces}). Use one, or try ban.',
            key=key,
            count=len(ids),
            pieces=pieces,
        )
    )


def word_forms(word: str) -> set[str]:
    """The word as written, with a capital and without one."""
    return {word, word[0].upper() + word[1:], word[0].lower() + word[1:]}


def _spellings(form: str, vocabulary: Vocabulary) -> list[list[int]]:
    spellings = []
    for text in (form, " " + form):
        try:
            spellings.append(vocabulary.encode(text))
        except ValueError:
            continue  # A small table of tokens may be unable to spell it.
    return [ids for ids in spellings if ids]


def _whole_word_pattern(form: str) -> str:
    # The text comes before the look-behind so that the search can skip ahead to it.
    escaped = re.escape(form)
    start = f"(?<!{_LETTER}{escaped})" if re.match(_LETTER, form) else ""
    return escaped + start + _word_end(form)


def _word_end(text: str) -> str:
    return f"(?!{_LETTER})" if re.match(_LETTER, text[-1]) else ""


def _is_inside_word(text: str, index: int) -> bool:
    return index > 0 and re.match(_LETTER * 2, text[index - 1 : index + 1]) is not None
