"""Shows answers and replies: as text for people, or as JSON lines for scripts."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any, Protocol, TextIO

from rich.console import Console

from ...config.language import sentences, tr
from ...model.events import Searching
from ..chat.errors import ChatError
from ..chat.live_reply import LiveReply, describe_search, describe_writer
from ..commands.result import Code, CommandResult, File
from ..console import printable, unused_stem
from ..lab.views.figures import Figure
from .wrapping import Wrapper

_BOLD, _DIM, _RED, _CYAN = "1", "2", "31", "36"
_ERASE_REST_OF_LINE = "\x1b[K"
# Writes without wrapping, and puts the cursor back, so that the next text replaces it.
_PASSING = "\x1b7\x1b[?7l\x1b[2m{}\x1b[0m\x1b[?7h\x1b8"


class Output(Protocol):
    """Where a terminal session shows its results, errors and replies."""

    def answer(self, answer: CommandResult) -> None: ...

    def error(self, message: str) -> None: ...

    def blank_line(self) -> None: ...

    async def reply(self, reply: LiveReply) -> None: ...


class TextOutput:
    """Text for a person: streamed, wrapped and, if wanted, in colour."""

    def __init__(self, stream: TextIO, colour: bool) -> None:
        self._stream = stream
        self._colour = colour
        self._wrapper = Wrapper(lambda: shutil.get_terminal_size().columns)
        self._shows_progress = False
        self._is_in_line = False

    def answer(self, answer: CommandResult) -> None:
        for block in answer.blocks:
            if isinstance(block, Figure):
                console = Console(file=self._stream, color_system="auto" if self._colour else None)
                console.print(block.table(self._colour))
            else:
                text = block if isinstance(block, str) else block.text
                self._write(text + "\n", _CYAN if isinstance(block, Code) else "")
        if answer.hint:
            self._write(answer.hint + "\n", _DIM)

    def error(self, message: str) -> None:
        self._write(message + "\n", _RED)

    def blank_line(self) -> None:
        pass

    def stream(self, text: str) -> None:
        """Write the next piece of a text. The last piece must end with a line break."""
        self._write(text)

    def progress(self, searching: Searching) -> None:
        """Show a population's progress: in place on a terminal, and otherwise only once."""
        if self._colour and self._stream.isatty():
            gap = " " if self._is_in_line else ""
            status = _PASSING.format(f"{gap}({describe_search(searching)})")
            self._stream.write(_ERASE_REST_OF_LINE + status)
            self._stream.flush()
        elif not self._shows_progress:
            gap = "\n" if self._is_in_line else ""
            self._write(f"{gap}({describe_search(searching)})\n", _DIM)
        self._shows_progress = True

    async def reply(self, reply: LiveReply) -> None:
        shown = ""
        has_thought = False
        async for _ in reply.changes():
            if reply.reasoning and not has_thought and not shown:
                self._write(tr("(Thinking. /reasoning shows it afterwards.)") + "\n", _DIM)
            has_thought = bool(reply.reasoning)
            shown = self._write_new(reply, shown)
            if reply.searching:
                self.progress(reply.searching)
        if self._write_new(reply, shown):
            self._write("\n")
        if reply.failed:
            self.error(reply.failed.message)
        if notes := sentences(describe_writer(reply.turn), *reply.notes, _page(reply)):
            hint = tr("/continue goes on.") if reply.can_continue else ""
            self._write(f"({sentences(notes, hint)})\n", _DIM)

    def _write_new(self, reply: LiveReply, shown: str) -> str:
        text = reply.text.lstrip()
        if not text.startswith(shown) and shown in reply.reasoning:
            self._write("\n" + tr("(That was the model's reasoning.)") + "\n", _DIM)
            shown = ""
        # After a failed regeneration the text goes back to the old answer, which was shown before.
        if not text.startswith(shown):
            return shown
        if text and not shown and reply.turn.appearance:
            self._write(f"{reply.turn.appearance.name}: ", _BOLD)
        self._write(text[len(shown) :])
        return text

    def _write(self, text: str, style: str = "") -> None:
        if not text:
            return
        if self._shows_progress and self._colour and self._stream.isatty():
            self._stream.write(_ERASE_REST_OF_LINE)
        self._shows_progress = False
        self._is_in_line = not text.endswith("\n")
        text = printable(text)
        # Code is left whole, to be copied.
        if self._stream.isatty() and style != _CYAN:
            text = self._wrapper.add(text)
        self._stream.write(f"\x1b[{style}m{text}\x1b[0m" if style and self._colour else text)
        self._stream.flush()


class JsonOutput:
    """One JSON object for each line of input, for a script."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def answer(self, answer: CommandResult) -> None:
        self._write({"message": str(answer)})

    def error(self, message: str) -> None:
        self._write({"error": message})

    def blank_line(self) -> None:
        self.error(tr("The line is blank."))

    async def reply(self, reply: LiveReply) -> None:
        await reply.done.wait()
        if reply.is_revision:
            turn = reply.turn
            return self._write(
                {
                    "message": turn.text,
                    "version": turn.version_number,
                    "versions": turn.version_count,
                }
            )
        if reply.failed or not (reply.started and reply.finished):
            return self.error(reply.failed.message if reply.failed else reply.stop_reason)
        for note in reply.notes:
            print(note, file=sys.stderr)
        line = {
            "text": reply.text,
            "finish": reply.finished.finish,
            "seed": reply.seed,
            "prompt_ids": reply.started.prompt_ids,
            "token_ids": reply.finished.token_ids,
            "cached_tokens": reply.finished.cached_tokens,
        }
        if reply.turn.appearance:
            line["character"] = reply.turn.appearance.name
        if reply.finished.unsatisfied:
            line["unsatisfied"] = reply.finished.unsatisfied
        self._write(line)

    def _write(self, line: dict[str, Any]) -> None:
        print(json.dumps(line), file=self._stream, flush=True)


def _page(reply: LiveReply) -> str:
    number, count = reply.turn.version_number, reply.turn.version_count
    note = tr("Version {number} of {count}: /versions lists them.", number=number, count=count)
    return note if count > 1 else ""


def save_file(file: File) -> Path:
    """Save a file in the current folder, under a name that replaces nothing."""
    wanted = Path(file.name)
    (path,) = unused_stem(wanted, wanted.suffix)
    try:
        with path.open("xb") as opened:
            opened.write(file.data)
    except OSError as error:
        raise ChatError(
            tr(
                "{absolute} cannot be written: {strerror}.",
                absolute=path.absolute(),
                strerror=error.strerror,
            )
        ) from None
    return path.absolute()
