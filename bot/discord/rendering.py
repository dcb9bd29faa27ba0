"""Turns command results and replies into Discord's messages and buttons."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import discord

from ...config.language import marked, tr
from ...config.storage.turn import Turn
from ..chat.live_reply import LiveReply, describe_search, describe_writer
from ..chat.side_thread import SideThread
from ..commands.result import Action, Block, Code, CommandResult, File, Greeting, Link
from ..lab.views.figures import Figure
from .controls import view_of
from .splitting import LIMIT, length, shorten, split_message

# One thread, since malloc keeps a picture's memory for each thread that has drawn one.
_painter = SideThread("drawing")
_MOST_MESSAGES = 3
_MOST_WITHOUT_FILES = 10
_ALT_CHARACTERS = 1024
_BUTTONS = {
    "stop": marked("Stop"),
    "regenerate": marked("Regenerate"),
    "continue": marked("Continue"),
    "reasoning": marked("Reasoning"),
    "explain": marked("Explain"),
}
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
    return _button("regenerate", turn)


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
            picture = await _painter.run(figure.picture)
            files.insert(0, File("picture.png", picture, shorten(figure.text, _ALT_CHARACTERS)))
            if figure.picture_is_enough:
                blocks.remove(figure)
    messages = split_message("\n".join(map(_render_block, blocks)))
    most = _MOST_WITHOUT_FILES if result.controls_last else _MOST_MESSAGES
    if len(messages) > most and may_attach:
        prose = [_render_block(block) for block in blocks if isinstance(block, str | Link)]
        messages = split_message("\n".join([tr("The whole answer is in the file."), *prose]))
        messages = messages[:_MOST_MESSAGES]
        files.append(File("answer.txt", str(result).encode()))
    elif len(messages) > _MOST_WITHOUT_FILES:
        messages[_MOST_WITHOUT_FILES - 1 :] = [render_note(tr("The rest needs Attach Files here."))]
    pairs = itertools.zip_longest(messages or ["" if files else tr("Done.")], files)
    with_controls = max(0, len(messages) - 1) if result.controls_last else 0
    return [
        Part(content or "", result.controls if index == with_controls else (), file)
        for index, (content, file) in enumerate(pairs)
    ]


def render_label(name: str) -> str:
    """The heading of a character's reply that the bot posts as itself."""
    return f"**{escape(name)}**\n"


def render_pointer(target: str) -> str:
    """The heading that names what a webhook's message answers, since a webhook cannot reply."""
    return f"-# ↳ {target}\n"


def render_reply(reply: LiveReply, heading: str = "") -> list[Part]:
    """The messages that show a reply so far, if any. The model's own Markdown is left alone."""
    done = reply.done.is_set()
    text = reply.text if done or reply.text.strip() else reply.turn.text
    footer = _closing_lines(reply) if done else _status_lines(reply)
    if not (text.strip() or footer):
        return []
    contents = split_message((heading + text.strip()).strip())
    for line in footer:
        if contents and length(f"{contents[-1]}\n{line}") <= LIMIT:
            contents[-1] += f"\n{line}"
        else:
            contents += split_message(line)
    buttons = _closing_buttons(reply) if done else (_button("stop", reply.turn.id),)
    last = len(contents) - 1
    return [Part(text, buttons if index == last else ()) for index, text in enumerate(contents)]


def _render_block(block: Block) -> str:
    if isinstance(block, Code):
        # A zero-width space keeps a run of backticks from ending the block.
        return "```\n{}\n```".format(re.sub(r"`(?=``)|(?<=``)(?=`)", "\\g<0>\u200b", block.text))
    if isinstance(block, Figure | Greeting):
        return escape(block.text)
    return block.text if isinstance(block, Link) else escape(block)


def _status_lines(reply: LiveReply) -> list[str]:
    if reply.position:
        return [render_note(tr("Waiting in line: number {position}.", position=reply.position))]
    if reply.searching:
        return [render_note(describe_search(reply.searching))]
    return [render_note(tr("Thinking…"))] if reply.reasoning and not reply.text.strip() else []


def _closing_lines(reply: LiveReply) -> list[str]:
    error = [render_error(reply.failed.message)] if reply.failed else []
    writer = describe_writer(reply.turn) if reply.text else ""
    return [*error, *map(render_note, filter(None, [writer, *reply.notes]))]


def _closing_buttons(reply: LiveReply) -> tuple[Action, ...]:
    if reply.withdrawn or reply.is_unsaved:
        return ()
    offered = {
        "regenerate": not reply.turn.is_greeting,
        "continue": reply.can_continue,
        "reasoning": bool(reply.turn.reasoning.strip()),
        "explain": bool(reply.turn.record and reply.turn.record.token_ids),
    }
    others = [_button(command, reply.turn.id) for command, wanted in offered.items() if wanted]
    return (*_page_buttons(reply.turn), *others)


def _page_buttons(turn: Turn) -> list[Action]:
    """The arrows name their targets, so that a double click turns one page. They wrap around."""
    number, count = turn.version_number, turn.version_count
    if count == 1:
        return []
    reply = {"reply": f"#{turn.id}"}
    return [
        Action("◀", "versions", reply | {"show": str(number - 1 or count)}),
        Action(f"{number}/{count}", "versions", reply),
        Action("▶", "versions", reply | {"show": str(number % count + 1)}),
    ]


def _button(command: str, turn: int) -> Action:
    return Action(tr(_BUTTONS[command]), command, {"reply": f"#{turn}"})
