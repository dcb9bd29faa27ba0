"""Where lines come from: a person at a terminal, or a pipe."""

import asyncio
import contextlib
import os
import sys
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from typing import Protocol

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings

from ...config.text import NotTextError, decode_text, storable
from ...strategies.pipeline.fullwidth import plain_word
from ..chat.reply_runner import MAX_MESSAGE_CHARACTERS
from .parsing import may_hold_secret, with_plain_slash

Complete = Callable[[str], Awaitable[Iterable[Completion]]]

_LONGEST_LINE = 4 * (MAX_MESSAGE_CHARACTERS + 1)


class Input(Protocol):
    """A source of typed lines."""

    is_interactive: bool

    async def read(self, prompt: str, default: str = "") -> str | None:
        """The next line, or None at the end of input."""
        ...

    async def wait_for_stop(self) -> None:
        """Return when /stop is the next line. The lines stay to be read."""


def is_stop(line: str | None) -> bool:
    return line is not None and plain_word(with_plain_slash(line.strip())) == "/stop"


class PipeInput:
    """Lines from a pipe or a file on standard input."""

    is_interactive = False

    def __init__(self) -> None:
        self._next: asyncio.Future[str | None] | None = None
        # Not sys.stdin, whose lock would be held by the blocked thread when Python exits.
        self._pipe = os.fdopen(os.dup(0), "rb")

    async def read(self, prompt: str, default: str = "") -> str | None:
        line = await self._peek()
        self._next = None
        return line

    async def wait_for_stop(self) -> None:
        if not is_stop(await asyncio.shield(self._peek())):
            await asyncio.Future()

    def _peek(self) -> "asyncio.Future[str | None]":
        if self._next is None:
            self._next = asyncio.get_running_loop().create_future()
            # The thread is a daemon, since a read from a pipe cannot be interrupted.
            threading.Thread(target=self._fill, args=(self._next,), daemon=True).start()
        return self._next

    def _fill(self, future: "asyncio.Future[str | None]") -> None:
        data = rest = self._pipe.readline(_LONGEST_LINE)
        # An overlong line is refused by its start, so the rest is only skipped.
        while len(rest) == _LONGEST_LINE and not rest.endswith(b"\n"):
            rest = self._pipe.readline(_LONGEST_LINE)
        line = _decode(data) if data else None
        with contextlib.suppress(RuntimeError):
            future.get_loop().call_soon_threadsafe(lambda: future.done() or future.set_result(line))


class KeyboardInput:
    """Lines from a person at a terminal, with history and completion."""

    is_interactive = True

    def __init__(self, history: list[str], complete: Complete) -> None:
        keys = KeyBindings()
        # Alt-Enter, which terminals send as these two.
        keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
        self._session: PromptSession[str] = PromptSession(
            history=_History(history),
            is_password=Condition(lambda: may_hold_secret(get_app().current_buffer.text)),
            completer=_Completer(complete),
            reserve_space_for_menu=6,
            key_bindings=keys,
        )
        # Lines that were typed while a reply was being written.
        self._ahead: deque[str] = deque(maxlen=100)

    async def read(self, prompt: str, default: str = "") -> str | None:
        is_typed = bool(self._ahead) and not default
        text = self._ahead.popleft() if is_typed else default
        try:
            return storable(
                await self._session.prompt_async(prompt, default=text, accept_default=is_typed)
            )
        except KeyboardInterrupt:
            return ""
        except EOFError:
            return None

    async def wait_for_stop(self) -> None:
        loop = asyncio.get_running_loop()
        stopped = asyncio.Event()

        def take_line() -> None:
            data = os.read(sys.stdin.fileno(), _LONGEST_LINE)
            if not data or is_stop(_decode(data)):
                loop.remove_reader(sys.stdin)
                stopped.set()
            else:
                self._ahead.append(_decode(data))

        try:
            loop.add_reader(sys.stdin, take_line)
        except NotImplementedError:  # Windows has only Ctrl-C.
            await asyncio.Future()
        try:
            with _without_echo():
                await stopped.wait()
        finally:
            loop.remove_reader(sys.stdin)


class _History(InMemoryHistory):
    """The lines that Up recalls, which never hold a secret."""

    def append_string(self, string: str) -> None:
        if not may_hold_secret(string):
            super().append_string(string)


class _Completer(Completer):
    """Gives prompt_toolkit the completions of an async function."""

    def __init__(self, complete: Complete) -> None:
        self._complete = complete

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> list[Completion]:
        return []

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion]:
        for completion in await self._complete(document.text_before_cursor):
            yield completion


@contextlib.contextmanager
def _without_echo() -> Iterator[None]:
    """Keeps what is typed out of the middle of a reply. It is shown at the next prompt."""
    import termios

    before = termios.tcgetattr(sys.stdin)
    quiet = list(before)
    quiet[3] &= ~termios.ECHO  # The local modes.
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        # The terminal may have been closed.
        with contextlib.suppress(termios.error):
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def _decode(data: bytes) -> str:
    try:
        return decode_text(data).removesuffix("\n")
    except NotTextError:
        return data.decode(errors="replace").rstrip("\r\n")
