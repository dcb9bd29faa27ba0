"""Types lines into the real terminal front end, and reads its JSON lines."""

import asyncio
import io
import json
import re

from samplecord.bot.terminal.outputs import JsonOutput
from samplecord.bot.terminal.session import Terminal


def full_width(text):
    """The text as a Chinese keyboard types it in its full-width mode."""
    return "".join("\u3000" if char == " " else chr(ord(char) + 0xFEE0) for char in text)


class _NoInput:
    is_interactive = False

    async def wait_for_stop(self):
        await asyncio.Event().wait()


class Typist:
    def __init__(self, app):
        self._stream = io.StringIO()
        self.terminal = Terminal(app.chat, app.commands, JsonOutput(self._stream))

    async def line(self, text):
        start = self._stream.tell()
        await self.terminal.handle(text, _NoInput())
        return json.loads(self._stream.getvalue()[start:])

    async def say(self, text):
        return await self._expect(text, "text")

    async def command(self, text):
        return await self._expect(text, "message")

    async def refusal(self, text):
        return await self._expect(text, "error")

    async def explained(self, index):
        """Each candidate's label and figures, from /explain for a token of the last reply."""
        text = await self.command(f"/explain {index + 1} true")
        found = re.findall(r"^\d+: “(.*)” (model .*)$", text, re.MULTILINE)
        return [(label, re.findall(r"[<>]?[\d.]+%", figures)) for label, figures in found]

    async def _expect(self, text, key):
        line = await self.line(text)
        assert key in line, line
        return line[key]
