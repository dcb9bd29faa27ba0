import io

from samplecord.bot.terminal.outputs import TextOutput
from samplecord.model.events import Searching


class Screen(io.StringIO):
    def isatty(self):
        return True


def shown_while_searching(stream, colour):
    output = TextOutput(stream, colour)
    for tokens in (1, 2):
        output.progress(Searching(3, tokens))
    output.stream("Hi\n")
    return stream.getvalue()


def test_progress_is_said_once_in_a_pipe():
    shown = shown_while_searching(io.StringIO(), colour=False)
    assert shown == "(Writing 3 replies to choose from: token 1…)\nHi\n"


def test_progress_counts_in_place_on_a_terminal_and_the_reply_erases_it():
    shown = shown_while_searching(Screen(), colour=True)
    assert "token 2…" in shown and shown.count("\n") == 1
    assert shown.endswith("\x1b8\x1b[KHi\n")
