"""Turns answers and replies into Discord's messages and buttons."""

import re
from dataclasses import dataclass

import discord

from ..chat.answer import Answer, Code, File, Link
from ..chat.reply import Reply
from .splitting import LIMIT, length, split_message

_MOST_MESSAGES = 3
# An underscore inside a word, as in top_k, is no markup.
_MARKUP = re.compile(r"[\\*~|`]|(?<![^\W_])_|_(?![^\W_])|\](?=\()|<(?=[@#:/]|[at]:)|^[#>-]", re.M)


@dataclass(frozen=True)
class Button:
    label: str
    # Pressing it runs the command on the reply. The id holds both, so it outlasts a restart.
    command: str
    turn: int

    @property
    def custom_id(self) -> str:
        return f"{self.command}:{self.turn}"


@dataclass(frozen=True)
class Part:
    """One Discord message."""

    content: str
    buttons: tuple[Button, ...] = ()

    def view(self) -> discord.ui.View:
        view = discord.ui.View(timeout=None)
        for button in self.buttons:
            view.add_item(discord.ui.Button(label=button.label, custom_id=button.custom_id))
        # discord.py keeps every running view in memory. Presses arrive as interactions anyway.
        view.stop()
        return view


def regenerate_button(turn: int) -> Button:
    return Button("Regenerate", "regenerate", turn)


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def render_error(message: str) -> str:
    return split_message(f"⚠️ {escape(message)}")[0]


def render_note(note: str) -> str:
    return f"-# {escape(' '.join(note.split()))}"


def render_answer(answer: Answer) -> tuple[list[str], list[File]]:
    """The messages and the files. An answer that would flood the channel becomes a file."""
    messages = split_message("\n".join(map(_render_block, answer.blocks)))
    if len(messages) <= _MOST_MESSAGES:
        return messages or ["Done."], list(answer.files)
    prose = [_render_block(block) for block in answer.blocks if not isinstance(block, Code)]
    summary = split_message("\n".join(["The whole answer is in the file.", *prose]))
    return summary[:_MOST_MESSAGES], [File("answer.txt", str(answer).encode()), *answer.files]


def render_reply(reply: Reply) -> list[Part]:
    """Nothing while there is nothing to say yet. The model's own Markdown is left alone."""
    done = reply.done.is_set()
    text = reply.text if done or reply.text.strip() else reply.turn.text
    footer = _closing_lines(reply) if done else _status_lines(reply)
    contents = split_message(text.strip())
    for line in footer:
        if contents and length(f"{contents[-1]}\n{line}") <= LIMIT:
            contents[-1] += f"\n{line}"
        else:
            contents += split_message(line)
    buttons = _closing_buttons(reply) if done else (Button("Stop", "stop", reply.turn.id),)
    return [Part(one, buttons if n == len(contents) else ()) for n, one in enumerate(contents, 1)]


def _render_block(block: str | Code | Link) -> str:
    if isinstance(block, Code):
        # A zero-width space keeps a run of backticks from ending the block.
        return "```\n{}\n```".format(re.sub(r"`(?=``)|(?<=``)(?=`)", "\\g<0>\u200b", block.text))
    return block.text if isinstance(block, Link) else escape(block)


def _status_lines(reply: Reply) -> list[str]:
    if reply.place:
        return [render_note(f"Waiting in line: number {reply.place}.")]
    return [render_note("Thinking…")] if reply.reasoning and not reply.text.strip() else []


def _closing_lines(reply: Reply) -> list[str]:
    error = [render_error(reply.failed.message)] if reply.failed else []
    return [*error, *map(render_note, reply.notes)]


def _closing_buttons(reply: Reply) -> tuple[Button, ...]:
    offered = {
        "Regenerate": True,
        "Continue": reply.can_continue,
        "Reasoning": bool(reply.turn.reasoning.strip()),
    }
    labels = [label for label, wanted in offered.items() if wanted and not reply.withdrawn]
    return tuple(Button(label, label.lower(), reply.turn.id) for label in labels)
