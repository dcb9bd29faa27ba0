"""One reply from a server, from the first try to the last event."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ...config.language import marked, sentences, tr
from ...strategies.steps.lengths import MinLength
from ..errors import ErrorCode, RequestError
from ..events import Event, Failed, Finish, Finished, Reasoning, Started, Text, WasReasoning
from ..prompt.speakers import Transcript
from ..request import Request
from ..text.parser import ReplyParser, TextEvent
from .constraints import Language, is_valid
from .dialects import Chunk, OpenAi, Question
from .prompts import build_prompt, can_fold_system, estimate_tokens, fold_system, shorten_prompt
from .quirks import Quirks
from .server import DONE, ContextTooLongError, Server, ServerError, connection_broke
from .translation import Translation

# Ends a reply from a server that ignores its limit. No text has such long tokens on average,
# and the allowance is for a single long one.
_MOST_CHARACTERS_PER_TOKEN = 16
_ALLOWANCE = 256
# Every server takes a seed below this.
_SEEDS = 2**31


class Exchange:
    """Streams one reply, and tries again if it fails before the first token."""

    def __init__(
        self, server: Server, dialect: OpenAi, request: Request, emit: Callable[[Event], None]
    ) -> None:
        self._server = server
        self._dialect = dialect
        self._request = request
        self._emit = emit
        self._parser = ReplyParser(request, ())
        self._pieces = self._characters = 0
        self._text = _WholeCharacters()
        self._thought = _WholeCharacters()
        # What is known of the server, with what this reply's refusals have added.
        self.quirks = Quirks()
        # The chunk with the token counts, once it has come.
        self._usage: Chunk | None = None
        self._sampling = Translation()
        self._answer = ""

    async def run(self, sampling: Translation, window: int, quirks: Quirks) -> Finish:
        """Emit the reply's text. Raises ServerError or RequestError."""
        self.quirks = quirks
        self._sampling = sampling
        retries = 0
        attempts = self._ever_smaller(sampling, window)
        question = next(attempts)
        while True:
            try:
                return await self._try(question)
            except ContextTooLongError as error:
                if self._pieces:
                    raise RequestError(str(error), ErrorCode.CONTEXT_FULL) from None
                if not (question := next(attempts, None)):
                    raise self._too_long(error, window) from None
            except ServerError as error:
                if self._pieces:
                    raise
                quirks = self.quirks.after_pictures(error, question.picture_count)
                if quirks != self.quirks:
                    self.quirks = quirks
                    attempts = self._ever_smaller(sampling, window)
                    question = next(attempts)
                    continue
                quirks = self.quirks.after(error, sampling, can_fold_system(self._request))
                if quirks != self.quirks:
                    self.quirks = quirks
                    continue
                self._check_thinking(error)
                await self._server.pause_or_raise(error, retries)
                retries += 1

    def flush(self) -> None:
        """Emit the text that was held back in case it began a stop string."""
        self._emit_text(self._parser.add(self._text.add("", last=True), last=True))

    async def finished(self, finish: Finish) -> Finished | Failed:
        """The last event. A server may ignore a constraint's field, so the reply is checked."""
        usage = self._usage or Chunk("", "", "", 0, 0, 0)
        finish = "stop" if self._parser.stopped else finish
        try:
            broken = await self._broken_constraints(finish, usage.reply_tokens)
        except RequestError as error:
            return Failed.from_error(error)
        if broken and finish not in ("length", "cancelled"):
            message = tr(
                "The model's server did not keep to {step}, so the reply is not valid.",
                step=broken[0],
            )
            return Failed(message, ErrorCode.STEP_FAILED, broken[0])
        return Finished(
            finish,
            token_ids=(),
            cached_tokens=min(usage.cached_tokens, usage.prompt_tokens),
            token_count=usage.reply_tokens or self._pieces,
            prompt_count=usage.prompt_tokens,
            unsatisfied=tuple(broken),
        )

    async def _broken_constraints(self, finish: Finish, tokens: int) -> list[str]:
        broken = []
        for step in self._sampling.constraints:
            if isinstance(step, Language):
                if not await asyncio.to_thread(is_valid, step, self._answer):
                    broken.append(step.name)
            elif isinstance(step, MinLength) and finish == "eos" and 0 < tokens < step.tokens:
                broken.append(step.name)
        return broken

    def _emit_text(self, events: Iterable[TextEvent]) -> None:
        for event in events:
            if isinstance(event, Text):
                self._answer += event.text
            elif isinstance(event, WasReasoning):
                self._answer = ""
            self._emit(event)

    def _parser_for(self, prompt: Transcript) -> ReplyParser:
        if any(isinstance(step, Language) for step in self._sampling.constraints):
            # A stop string or a stripped label would make a valid text invalid.
            return ReplyParser(replace(self._request, stop=(), label_speakers=False), ())
        return ReplyParser(self._request, prompt.speakers)

    def _ever_smaller(self, sampling: Translation, window: int) -> Iterator[Question]:
        """What to ask, and then what to ask each time that the server finds it too long."""
        request, max_pictures = self._request, self.quirks.max_pictures

        def begin(prompt: Transcript, share: int = 1) -> Question:
            limit = max(1, min(request.max_tokens, window - estimate_tokens(prompt)) // share)
            self._parser = self._parser_for(prompt)
            self._emit(
                Started(
                    (),
                    prompt.start,
                    limit,
                    prompt.whole_quotes,
                    extras=prompt.extras,
                    pictures=len(prompt.pictures),
                )
            )
            seed = request.seed % _SEEDS
            return Question(prompt.turns, sampling, seed, limit, window, request.thinking)

        prompt = build_prompt(request, window, max_pictures)
        yield begin(prompt)
        while request.trim and (shorter := shorten_prompt(request, prompt, max_pictures)):
            prompt = shorter
            yield begin(prompt)
        # Some servers want room for the whole of the longest possible reply.
        yield begin(prompt, share=4)

    async def _try(self, question: Question) -> Finish:
        options = self._server.options
        finish = ""
        longest = question.max_tokens * _MOST_CHARACTERS_PER_TOKEN + _ALLOWANCE
        if not self.quirks.takes_system and can_fold_system(self._request):
            question = replace(question, turns=fold_system(question.turns))
        body = self._dialect.body(question, self.quirks)
        stream = self._server.stream(self._dialect.chat_path, body)
        try:
            async with (
                asyncio.timeout(options.first_token_timeout) as clock,
                contextlib.aclosing(stream),
            ):
                async for message in stream:
                    if message is DONE:
                        return _our_finish(finish)
                    chunk = self._dialect.read(message)
                    finish = chunk.finish or finish
                    # Pings and empty chunks do not put the clock back.
                    if self._take(chunk, room=longest - self._characters):
                        clock.reschedule(asyncio.get_running_loop().time() + options.token_timeout)
                    if self._parser.stopped or self._characters >= longest:
                        return "length"
        except TimeoutError:
            if not finish:
                raise self._timed_out() from None
        if not finish:
            raise connection_broke()
        return _our_finish(finish)

    def _take(self, chunk: Chunk, room: int) -> bool:
        """Emit up to `room` characters of the chunk, and return whether it held any text."""
        if chunk.reply_tokens or chunk.prompt_tokens:
            self._usage = chunk
        if thought := self._thought.add(chunk.reasoning)[:room]:
            self._emit(Reasoning(thought))
        self._emit_text(self._parser.add(self._text.add(chunk.text)[: room - len(thought)]))
        size = len(chunk.text) + len(chunk.reasoning)
        if size:
            self._pieces += 1
        self._characters += size
        return size > 0

    def _check_thinking(self, error: ServerError) -> None:
        """Raise RequestError if what the server refused is the request's `thinking`."""
        thinking = self._request.thinking
        is_named = re.search("think|reasoning", error.said, re.IGNORECASE)
        if thinking is not None and error.is_bad_request and is_named:
            if thinking:
                problem = tr(
                    "Thinking cannot be turned on for this model, so leave that setting to the "
                    "model."
                )
            else:
                problem = tr(
                    "Thinking cannot be turned off for this model, so leave that setting to the "
                    "model."
                )
            raise RequestError(sentences(problem, error)) from None

    def _too_long(self, error: ServerError, window: int) -> RequestError:
        if self._request.trim:
            message = sentences(
                tr("That message is too long for the model. Send a shorter one."), error
            )
            return RequestError(message, ErrorCode.MESSAGE_TOO_LONG)
        size = estimate_tokens(build_prompt(self._request, window, self.quirks.max_pictures))
        message = tr(
            "The prompt is too long: about {size:,} tokens, in a context of {window:,}.",
            size=size,
            window=window,
        )
        return RequestError(f"{message} {error}", ErrorCode.CONTEXT_FULL)

    def _timed_out(self) -> ServerError:
        if self._pieces:
            seconds = self._server.options.token_timeout
            return ServerError(
                marked("The model's server went silent for {seconds:g} s in mid-reply."),
                {"seconds": seconds},
            )
        seconds = self._server.options.first_token_timeout
        return ServerError(
            marked("The model's server did not begin a reply within {seconds:g} s."),
            {"seconds": seconds},
        )


def _our_finish(theirs: str) -> Finish:
    if theirs == "content_filter":
        raise ServerError(marked("The server's content filter ended the reply."))
    if theirs in ("error", "abort"):
        raise ServerError(marked("The model's server gave up on the reply."), retryable=True)
    return "length" if theirs in ("length", "model_length") else "eos"


class _WholeCharacters:
    """Joins the halves of a surrogate pair, which JSON can carry in two chunks."""

    def __init__(self) -> None:
        self._half = ""

    def add(self, piece: str, last: bool = False) -> str:
        """The text so far. A half without its partner becomes "?", since UTF-8 cannot hold it."""
        units = (self._half + piece).encode("utf-16", "surrogatepass")
        text = units.decode("utf-16", "surrogatepass")
        self._half = text[-1] if not last and "\ud800" <= text[-1:] <= "\udbff" else ""
        return text.removesuffix(self._half).encode(errors="replace").decode()
