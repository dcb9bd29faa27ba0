"""Reads a file of prompts and expected answers, and gives each prompt its seeds."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ....config.language import listed, sentences, tr
from ....config.text import storable
from ....strategies.errors import clip, did_you_mean

EXAMPLE = '{"prompt": "What is 2 + 2?", "expect": "4"}'
_MOST_PROBLEMS = 10
# What data sets call the expected answer. To pass over one would lose the accuracy in silence.
_NAMES_FOR_EXPECT = {"answer", "answers", "target", "ideal", "expected_output", "expected_answer"}
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?:#|//).*)*+")
_LIST = re.compile(r"\s*\[(?=\s*\{)")
_NEXT_OBJECT = re.compile(r"\n(?=[^\s}\]]|[ \t]*\{)|\Z")


@dataclass(frozen=True)
class Prompt:
    """One line of a prompt file."""

    line: int
    text: str
    # The answers that count as right.
    expect: tuple[str, ...] = ()


class PromptFileError(ValueError):
    """A prompt file has bad lines. `problems` names each, up to a limit."""

    def __init__(self, problems: Sequence[str]) -> None:
        self.problems = list(problems[:_MOST_PROBLEMS])
        if len(problems) > _MOST_PROBLEMS:
            self.problems.append(tr("More bad lines follow."))
        super().__init__("\n".join(self.problems))


def read_prompts(text: str, is_plain: bool = False) -> list[Prompt]:
    """The prompts of JSON lines or of a JSON list. If `is_plain`, a line may be a bare prompt."""
    if is_plain and not re.match(r"\s*\[?\s*\{", text):
        lines = enumerate(text.split("\n"), start=1)
        return [Prompt(number, _tidy(line)) for number, line in lines if line.strip()]
    prompts, problems = [], []
    for line, value in _values(text):
        try:
            if isinstance(value, ValueError):
                raise value
            prompts.append(_prompt(line, value))
        except ValueError as error:
            problems.append(describe_line(line, str(error)))
            if len(problems) > _MOST_PROBLEMS:
                break
    if problems:
        raise PromptFileError(problems)
    return prompts


def describe_line(line: int, problem: str) -> str:
    return tr("line {line}: {problem}", line=line, problem=problem)


def seeds_for(prompts: Sequence[Prompt], count: int) -> list[list[int]]:
    """Each prompt's seeds, which depend on its text and not on its place in the file.

    A seed gives the same random numbers whatever the prompt is. If all prompts shared their
    seeds they would be lucky together, and an interval over prompts would be too narrow.
    """
    seen: Counter[str] = Counter()
    seeds = []
    for prompt in prompts:
        digest = hashlib.sha256(f"{seen[prompt.text]}:{prompt.text}".encode()).digest()
        # Short enough for a spreadsheet to show whole.
        first = int.from_bytes(digest[:4])
        seeds.append(list(range(first, first + count)))
        seen[prompt.text] += 1
    return seeds


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value with the line that it starts on, or in its place a ValueError."""
    # A number stays as it is written, so that 2.50 is not looked for as 2.5.
    decoder = json.JSONDecoder(
        strict=False, parse_int=str, parse_float=str, object_pairs_hook=tuple
    )
    start, line = 0, 1
    if (opening := _LIST.match(text)) and text.rstrip().endswith("]"):
        text, start, line = text.rstrip()[:-1], opening.end(), 1 + opening[0].count("\n")
    end = start
    while (following := _end_of(_GAP.match(text, end))) < len(text):
        line += text.count("\n", start, following)
        start = following
        try:
            value, end = decoder.raw_decode(text, start)
            if not isinstance(value, tuple):
                raise ValueError
        except (ValueError, RecursionError) as error:
            end = _end_of(_NEXT_OBJECT.search(text, start))
            value = ValueError(_explain(error, text[start:end]))
        yield line, value


def _end_of(match: re.Match[str] | None) -> int:
    return match.end() if match else 0


def _explain(error: Exception, source: str) -> str:
    """Why this text is no JSON object."""
    if not source.startswith("{"):
        return tr("Expected an object in braces, but found: {text}", text=clip(source[:200]))
    if isinstance(error, RecursionError):
        return tr("It is nested too deeply.")
    if re.match(r"\{\s*['‘“]", source):
        return tr('JSON needs straight double quotes ("), and this has others.')
    reason = getattr(error, "msg", "").removesuffix(" at").removesuffix(" starting")
    return tr("It is not valid JSON: {reason}.", reason=reason)


def _prompt(line: int, pairs: Sequence[tuple[str, Any]]) -> Prompt:
    keys = [key.strip().lower() for key, _ in pairs]
    fields = {key: value for key, (_, value) in zip(keys, pairs, strict=True)}
    for key in ("prompt", "expect"):
        if keys.count(key) > 1:
            raise ValueError(tr('It has "{key}" twice.', key=key))
    if "prompt" not in fields:
        found = keys and tr("Its keys are: {keys}.", keys=clip(listed(keys[:20]), 60))
        raise ValueError(sentences(tr('It has no "prompt".'), found or ""))
    if not isinstance(fields["prompt"], str) or not fields["prompt"].strip():
        raise ValueError(tr('Its "prompt" must be text, and not empty.'))
    for key in () if "expect" in fields else keys:
        if key in _NAMES_FOR_EXPECT or (key[:1] == "e" and did_you_mean(key, ["expect"])):
            raise ValueError(tr('The key for the answer is "expect", not "{key}".', key=clip(key)))
    return Prompt(line, _tidy(fields["prompt"]), _answers(fields.get("expect")))


def _answers(expect: Any) -> tuple[str, ...]:
    answers = []
    for answer in expect if isinstance(expect, list) else [expect]:
        if not isinstance(answer, str | bool | None):
            raise ValueError(tr('Its "expect" must be text, a number or a list of them.'))
        if answer is not None:
            answers.append(json.dumps(answer) if isinstance(answer, bool) else _tidy(answer))
    return tuple(filter(None, answers))


def _tidy(text: str) -> str:
    """The text without outer spaces, and with its accents joined to their letters."""
    return unicodedata.normalize("NFC", storable(text)).strip()
