"""One reply from a server, from the first try to the last event."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from ..errors import ErrorCode, RequestError
from ..events import Event, Finish, Finished, Reasoning, Started
from ..prompt.speakers import Transcript
from ..request import Request
from ..text.parser import ReplyParser
from .dialects import Chunk, OpenAi, Question
from .prompts import build_prompt, estimate_tokens, shorten_prompt
from .server import ContextTooLongError, Server, ServerError, connection_broke
from .translation import Fields

# Ends a reply from a server that ignores its limit. No token is this long on average.
_MOST_CHARACTERS_PER_TOKEN = 64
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
        # The chunk with the token counts, once it has come.
        self._usage: Chunk | None = None

    async def run(self, sampling: Fields, window: int) -> Finish:
        """Emit the reply's text. Raises ServerError or RequestError."""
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
                await self._server.pause_or_raise(error, retries)
                retries += 1

    def flush(self) -> None:
        """Emit the text that was held back in case it began a stop string."""
        for event in self._parser.add("", last=True):
            self._emit(event)

    def finished(self, finish: Finish) -> Finished:
        usage = self._usage or Chunk("", "", "", 0, 0, self._pieces)
        return Finished(
            "stop" if self._parser.stopped else finish,
            token_ids=(),
            cached_tokens=usage.cached_tokens,
            token_count=usage.reply_tokens,
            prompt_count=usage.prompt_tokens,
        )

    def _ever_smaller(self, sampling: Fields, window: int) -> Iterator[Question]:
        """What to ask, and then what to ask each time that the server finds it too long."""
        request = self._request

        def begin(prompt: Transcript, share: int = 1) -> Question:
            limit = max(1, min(request.max_tokens, window - estimate_tokens(prompt)) // share)
            self._parser = ReplyParser(request, prompt.speakers)
            self._emit(Started((), prompt.start, limit))
            return Question(prompt.turns, sampling, request.seed % _SEEDS, limit, window)

        prompt = build_prompt(request, window)
        yield begin(prompt)
        while request.trim and (shorter := shorten_prompt(request, prompt)):
            prompt = shorter
            yield begin(prompt)
        # Some servers want room for the whole of the longest possible reply.
        yield begin(prompt, share=4)

    async def _try(self, question: Question) -> Finish:
        options = self._server.options
        finish = ""
        stream = self._server.stream(self._dialect.chat_path, self._dialect.body(question))
        try:
            async with (
                asyncio.timeout(options.first_token_timeout) as clock,
                contextlib.aclosing(stream),
            ):
                async for message in stream:
                    if message is None:
                        return _our_finish(finish)
                    chunk = self._dialect.read(message)
                    finish = chunk.finish or finish
                    # Pings and empty chunks do not put the clock back.
                    if self._take(chunk):
                        clock.reschedule(asyncio.get_running_loop().time() + options.token_timeout)
                    is_runaway = self._characters > question.max_tokens * _MOST_CHARACTERS_PER_TOKEN
                    if self._parser.stopped or is_runaway:
                        return "length"
        except TimeoutError:
            if not finish:
                raise self._timed_out() from None
        if not finish:
            raise connection_broke()
        return _our_finish(finish)

    def _take(self, chunk: Chunk) -> bool:
        """Returns whether the chunk held any text."""
        if chunk.reply_tokens:
            self._usage = chunk
        if chunk.reasoning:
            self._emit(Reasoning(_storable(chunk.reasoning)))
        for event in self._parser.add(_storable(chunk.text)):
            self._emit(event)
        size = len(chunk.text) + len(chunk.reasoning)
        if size:
            self._pieces += 1
        self._characters += size
        return size > 0

    def _too_long(self, error: ServerError, window: int) -> RequestError:
        if self._request.trim:
            message = f"That message is too long for the model. Send a shorter one. {error}"
            return RequestError(message, ErrorCode.MESSAGE_TOO_LONG)
        size = estimate_tokens(build_prompt(self._request, window))
        message = f"The prompt is too long: about {size:,} tokens, in a context of {window:,}."
        return RequestError(f"{message} {error}", ErrorCode.CONTEXT_FULL)

    def _timed_out(self) -> ServerError:
        if self._pieces:
            seconds = self._server.options.token_timeout
            return ServerError(f"The model's server went silent for {seconds:g} s in mid-reply.")
        seconds = self._server.options.first_token_timeout
        return ServerError(f"The model's server did not begin a reply within {seconds:g} s.")


def _our_finish(theirs: str) -> Finish:
    if theirs == "content_filter":
        raise ServerError("The server's content filter ended the reply.")
    if theirs in ("error", "abort"):
        raise ServerError("The model's server gave up on the reply.", retryable=True)
    return "length" if theirs in ("length", "model_length") else "eos"


def _storable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()
