"""Builds a prompt from the model's chat template and trims it to the window."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...config.language import tr
from ...config.pictures import Picture
from ...strategies.errors import describe_fault
from ..errors import ModelError, RequestError
from ..parts import change_text, join
from ..request import Extras, RawText, Request
from .clock import pin_clock
from .control_tokens import ControlTokens
from .marks import Marks, template_source
from .pictures import PictureProcessor, PlacedPicture, as_template_parts, cache_keys
from .speakers import ASSISTANT, Turn, transcribe
from .thinking import ThinkingSwitch
from .trimming import fit_prompt, require_room

# A Unicode non-character. It marks where text is cut in two before tokenizing.
_SEAM = "\ufdd0"
_HELLO = Turn(role="user", content="Hello")


@dataclass(frozen=True)
class Prompt:
    """A prompt's tokens and text, the index of its first message, and the speakers in it."""

    ids: tuple[int, ...]
    text: str
    start: int
    speakers: tuple[str, ...]
    # The model's marks, by which the reply is read.
    marks: Marks
    whole_quotes: bool
    extras: Extras = field(default_factory=Extras)
    pictures: tuple[PlacedPicture, ...] = ()

    @property
    def keys(self) -> tuple[int, ...]:
        return cache_keys(self.ids, self.pictures)


class PromptBuilder:
    """Builds prompts for one tokenizer and context window."""

    def __init__(
        self,
        tokenizer: Any,
        window: int,
        template_arguments: Mapping[str, Any],
        marks: Marks,
        processor: PictureProcessor | None = None,
        max_pictures: int = 0,
    ) -> None:
        self.max_pictures = max_pictures if processor else 0
        self._processor = processor
        self._marks = marks
        self._tokenizer = tokenizer
        self._window = window
        self._template_arguments = template_arguments
        self._has_template = bool(tokenizer.chat_template)
        self._control_tokens = ControlTokens(
            tokenizer, marks, processor.control_tokens if processor else ()
        )
        self._takes_system = self._probe_template()
        self.thinking = ThinkingSwitch(
            template_source(tokenizer), functools.partial(self._fill_template, [_HELLO]), marks
        )

    def build(self, request: Request) -> Prompt:
        """The prompt with as many of the latest messages as leave room for the reply."""
        if request.prompt is not None:
            return self._raw_prompt(request, request.prompt)
        return fit_prompt(request, self._window, self._prompt, lambda prompt: len(prompt.ids))

    def raw_ids(self, text: RawText, start_token: bool) -> tuple[int, ...]:
        """The tokens of raw text, in which control tokens count. Given ids are only checked."""
        if isinstance(text, str):
            ids = self._tokenizer.encode(text, add_special_tokens=False, verbose=False)
            is_missing = start_token and ids[:1] != self._start_ids
            return (*self._start_ids, *ids) if is_missing else tuple(ids)
        for token in text:
            if not 0 <= token < self._token_count:
                last = self._token_count - 1
                raise RequestError(
                    tr(
                        "There is no token {token}: the ids go from 0 to {last}.",
                        token=token,
                        last=last,
                    )
                )
        return text

    def typed_ids(self, text: str) -> tuple[int, ...]:
        """The tokens of a person's text, in which control tokens stay text."""
        return self._ids_between_seams(self._cut(text))

    def _cut(self, text: str) -> str:
        return self._control_tokens.cut(text, _SEAM)

    def _raw_prompt(self, request: Request, raw: RawText) -> Prompt:
        if not (ids := self.raw_ids(raw, start_token=True)):
            raise RequestError(
                tr("The prompt is empty, and the model needs a token to go on from.")
            )
        require_room(request, self._window, len(ids))
        text = raw if isinstance(raw, str) else self._tokenizer.decode(list(ids))
        return Prompt(ids, text, 0, (), self._marks, request.whole_quotes)

    def _prompt(self, request: Request, start: int) -> Prompt:
        transcript = transcribe(request, start, not self._has_template, self.max_pictures)
        turns = transcript.turns
        if transcript.system and (self._takes_system or not request.label_speakers):
            turns.insert(0, {"role": "system", "content": transcript.system})
        elif transcript.system:
            turns[0]["content"] = join(f"{transcript.system}\n\n", turns[0]["content"])
        for turn in turns:
            if self._processor and request.label_speakers and turn["role"] == "assistant":
                # SmolVLM and LLaVA begin a reply with the space that their templates write too.
                turn["content"] = change_text(turn["content"], lambda text: text.removeprefix(" "))
            turn["content"] = change_text(turn["content"], self._cut)
        arguments = self.thinking.arguments(request.thinking)
        if request.asked_at and self._has_template:
            source = self._tokenizer.get_chat_template(
                self._template_arguments.get("chat_template")
            )
            arguments |= pin_clock(source, request.asked_at)
        try:
            text = self._fill_template(turns, **arguments)
        except Exception as error:
            raise RequestError(
                tr(
                    "The model's chat template refuses these messages ({error}).",
                    error=describe_fault(error),
                )
            ) from error
        if request.thinking is False:
            text = self.thinking.close_thought(text)
        ids, pictures = self._encode_with(text, transcript.pictures)
        return Prompt(
            ids,
            text.replace(_SEAM, ""),
            start,
            transcript.speakers,
            self._marks,
            request.whole_quotes,
            transcript.extras,
            pictures,
        )

    def _fill_template(self, turns: list[Turn], **arguments: object) -> str:
        if self._has_template:
            arguments = {**self._template_arguments, **arguments}
            form = as_template_parts if self._processor else join
            given = [{"role": turn["role"], "content": form(turn["content"])} for turn in turns]
            return self._tokenizer.apply_chat_template(
                given, tokenize=False, add_generation_prompt=True, **arguments
            )
        # A model without a template has no processor, so there is only text.
        texts = [(turn["role"], str(join(turn["content"]))) for turn in turns]
        lines = [
            f"{ASSISTANT}: {text.strip()}" if role == "assistant" else text for role, text in texts
        ]
        return "\n".join([*lines, f"{ASSISTANT}:"])

    def _encode_with(
        self, text: str, pictures: Sequence[Picture]
    ) -> tuple[tuple[int, ...], tuple[PlacedPicture, ...]]:
        if not (self._processor and pictures):
            return self._encode(text), ()
        ids = self._encode(self._processor.expand(text, pictures))
        return ids, self._processor.place(ids, pictures)

    def _encode(self, text: str) -> tuple[int, ...]:
        opening = [] if self._has_template else self._start_ids
        return (*opening, *self._ids_between_seams(text))

    def _ids_between_seams(self, text: str) -> tuple[int, ...]:
        """Tokenize between the seams, so that a control token that someone typed stays text."""
        pieces = self._tokenizer(text.split(_SEAM), add_special_tokens=False, verbose=False)
        return tuple(token for piece in pieces["input_ids"] for token in piece)

    @functools.cached_property
    def _token_count(self) -> int:
        return len(self._tokenizer)

    @functools.cached_property
    def _start_ids(self) -> list[int]:
        """The start token, if the tokenizer adds one. A chat template writes its own."""
        first = self._tokenizer.encode("a")[:1]
        return first if first == [self._tokenizer.bos_token_id] else []

    def _probe_template(self) -> bool:
        """Check that the template works, and return whether it shows a system turn."""
        try:
            self._fill_template([_HELLO])
        except Exception as error:
            raise ModelError(
                tr(
                    "The model's chat template fails ({fault}). Check "
                    "template_arguments in the config, or choose another model.",
                    fault=describe_fault(error),
                )
            ) from error
        try:
            return "Be brief" in self._fill_template(
                [{"role": "system", "content": "Be brief"}, _HELLO]
            )
        except Exception:
            return False
