"""Turns command results and replies into Discord's messages and buttons."""

import asyncio
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import discord

from ..chat.live_reply import LiveReply, describe_search
from ..commands.result import Action, Block, Code, CommandResult, File, Link
from ..lab.views.figures import Figure
from .controls import view_of
from .splitting import LIMIT, length, shorten, split_message

_MOST_MESSAGES = 3
_MOST_WITHOUT_FILES = 10
_ALT_CHARACTERS = 1024
# An underscore inside a word, as in top_k, is no markup.
_MARKUP = re.compile(r"[\\*~|`]|(?<![^\W_])_|_(?![^\W_])|\](?=\()|<(?=[@#:/]|[at]:)|^[#>-]", re.M)


@dataclass(frozen=True)
class Part:
    """One Discord message."""

    content: str
    buttons: Sequence[Action] = ()
    # One at most, since the size limit is for a whole message.
    file: File | None = None

    def view(self) -> discord.ui.View:
        return view_of(self.buttons)


def regenerate_button(turn: int) -> Action:
    return _button("Regenerate", turn)


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def render_error(message: str) -> str:
    return split_message(f"⚠️ {escape(message)}")[0]


def render_note(note: str) -> str:
    return f"-# {escape(' '.join(note.split()))}"


async def render_result(result: CommandResult, may_attach: bool) -> list[Part]:
    """The messages that show a command's result. One that would flood the channel is a file."""
    blocks, files = list(result.blocks), list(result.files)
    for figure in result.blocks:
        if isinstance(figure, Figure) and figure.picture and may_attach:
            picture = await asyncio.to_thread(figure.picture)
            files.insert(0, File("picture.png", picture, shorten(figure.text, _ALT_CHARACTERS)))
            if figure.picture_is_enough:
                blocks.remove(figure)
    messages = split_message("\n".join(map(_render_block, blocks)))
    if len(messages) > _MOST_MESSAGES and may_attach:
        prose = [_render_block(block) for block in blocks if isinstance(block, str | Link)]
        messages = split_message("\n".join(["The whole answer is in the file.", *prose]))
        messages = messages[:_MOST_MESSAGES]
        files.append(File("answer.txt", str(result).encode()))
    elif len(messages) > _MOST_WITHOUT_FILES:
        messages[_MOST_WITHOUT_FILES - 1 :] = [render_note("The rest needs Attach Files here.")]
    pairs = itertools.zip_longest(messages or ["" if files else "Done."], files)
    return [
        Part(content or "", () if index else result.controls, file)
        for index, (content, file) in enumerate(pairs)
    ]


def render_reply(reply: LiveReply) -> list[Part]:
    """The messages that show a reply so far, if any. The model's own Markdown is left alone."""
    done = reply.done.is_set()
    text = reply.text if done or reply.text.strip() else reply.turn.text
    footer = _closing_lines(reply) if done else _status_lines(reply)
    contents = split_message(text.strip())
    for line in footer:
        if contents and length(f"{contents[-1]}\n{line}") <= LIMIT:
            contents[-1] += f"\n{line}"
        else:
            contents += split_message(line)
    buttons = _closing_buttons(reply) if done else (_button("Stop", reply.turn.id),)
    last = len(contents) - 1
    return [Part(text, buttons if index == last else ()) for index, text in enumerate(contents)]


def _render_block(block: Block) -> str:
    if isinstance(block, Code):
        # A zero-width space keeps a run of backticks from ending the block.
        return "```\n{}\n```".format(re.sub(r"`(?=``)|(?<=``)(?=`)", "\\g<0>\u200b", block.text))
    if isinstance(block, Figure):
        return escape(block.text)
    return block.text if isinstance(block, Link) else escape(block)


def _status_lines(reply: LiveReply) -> list[str]:
    if reply.position:
        return [render_note(f"Waiting in line: number {reply.position}.")]
    if reply.searching:
        return [render_note(describe_search(reply.searching))]
    return [render_note("Thinking…")] if reply.reasoning and not reply.text.strip() else []


def _closing_lines(reply: LiveReply) -> list[str]:
    error = [render_error(reply.failed.message)] if reply.failed else []
    return [*error, *map(render_note, reply.notes)]


def _closing_buttons(reply: LiveReply) -> tuple[Action, ...]:
    if reply.withdrawn or reply.is_unsaved:
        return ()
    offered = {
        "Regenerate": True,
        "Continue": reply.can_continue,
        "Reasoning": bool(reply.turn.reasoning.strip()),
        "Explain": bool(reply.turn.record and reply.turn.record.token_ids),
    }
    return tuple(_button(label, reply.turn.id) for label, wanted in offered.items() if wanted)


def _button(label: str, turn: int) -> Action:
    return Action(label, label.lower(), {"reply": f"#{turn}"})
