"""Runs the chat command that an interaction asks for, and answers the interaction."""

import asyncio
import contextlib
import functools
import io
from collections.abc import Awaitable, Mapping
from typing import Any

import discord

from ...config.language import marked, tr
from ...config.text import storable
from ..chat.caller import Caller
from ..chat.errors import ChatError, explain_error
from ..chat.live_reply import LiveReply
from ..commands.command import Command, Upload
from ..commands.result import Form, Greeting
from ..commands.table import find_command
from . import internals
from .controls import CANCEL, is_confirmation, modal_of, question_buttons, read_control
from .front_end import DiscordFrontEnd
from .posting import token_of
from .reading import readable
from .rendering import Part, render_error, render_note, render_result
from .retries import (
    DELIVERY_ERRORS,
    TOKEN_EXPIRED,
    respond_once,
    retrying,
)
from .splitting import length
from .streaming import ReplyStream

# Discord wants a first response within 3 s, network included.
_DEFER_SECONDS = 1.0
_FORM_CHARACTERS = 4000
_ON_IT = marked("On it. The reply changes where it stands.")


async def caller_of(front: DiscordFrontEnd, interaction: discord.Interaction) -> Caller:
    channel = interaction.channel or front.channel(interaction.channel_id or 0)
    return await front.caller(
        interaction.user, channel, interaction.guild_id, interaction.permissions
    )


async def run_control(front: DiscordFrontEnd, interaction: discord.Interaction) -> None:
    """Run the command that the custom id of a button, a select menu or a form names."""
    custom_id, run = interaction.custom_id or "", CommandRun(front, interaction)
    name, values = read_control(custom_id, internals.entered_text(interaction))
    if name == CANCEL:
        await run.replace_view(tr("Cancelled. Nothing has changed."))
        return
    if is_confirmation(custom_id):
        with contextlib.suppress(*DELIVERY_ERRORS):
            await run.replace_view(tr("Confirmed."))
    await run.run(name, values)


class CommandRun:
    """One interaction's way from a command's name and values to the answer that people see."""

    def __init__(self, front: DiscordFrontEnd, interaction: discord.Interaction) -> None:
        self._front = front
        self._interaction = interaction
        self._is_control = interaction.type == discord.InteractionType.component
        self._channel = front.channel(interaction.channel_id or 0)
        # A control on a view that only its user sees turns that view's page.
        message = interaction.message
        self._is_on_private_view = self._is_control and bool(message and message.flags.ephemeral)
        self._shows_thinking = not self._is_control
        self._deferred = False
        self._private = True
        # The message that the first response made, if Discord has told.
        self._response_id: int | None = None
        self._greetings: list[Greeting] = []

    async def run(self, name: str, values: Mapping[str, object]) -> None:
        """Run the command and answer. A slow one is deferred, so that Discord waits for it."""
        work = asyncio.create_task(self._execute(name, values))
        await asyncio.wait([work], timeout=_DEFER_SECONDS)
        if not work.done():
            await self._defer()
        try:
            result = await work
        except Exception as error:
            # An error is private, unless a public deferral has already fixed who sees the answer.
            self._private = self._private or not self._deferred
            await self._send([Part(render_error(explain_error(error)))])
            return
        if isinstance(result, ReplyStream):
            await self._introduce(result)
        elif isinstance(result, Form):
            await respond_once(lambda: self._interaction.response.send_modal(modal_of(result)))
        else:
            try:
                await self._send(result)
            finally:
                for greeting in self._greetings:
                    await self._front.outbox.add(greeting.reply)

    async def replace_view(self, text: str) -> None:
        """Put a text in place of the private message whose control was used."""
        await self._defer()
        await self._interaction.edit_original_response(content=text, attachments=[], view=None)

    async def _execute(
        self, name: str, values: Mapping[str, object]
    ) -> ReplyStream | Form | list[Part]:
        command = find_command(name)
        self._private = command.private
        if command.on_messages and not self._is_on_private_view:
            self._shows_thinking = True
        caller = await caller_of(self._front, self._interaction)
        result = await self._front.run_command(caller, command, self._arguments(command, values))
        if isinstance(result, LiveReply):
            # A private response cannot hold a reply, which everyone sees.
            is_private = self._is_on_private_view or (self._private and not self._is_control)
            token = None if is_private else token_of(self._interaction)
            return await self._front.outbox.add(result, interaction=token)
        if result.form and not self._deferred and length(result.form.text) <= _FORM_CHARACTERS:
            return result.form
        # A deferred command's "thinking" has already fixed who sees the answer.
        if result.private and not (self._deferred and self._shows_thinking):
            self._private = True
        if result.confirm:
            result.controls = question_buttons(result.confirm)
        # A character says it under its own name, after the command's answer.
        self._greetings = [block for block in result.blocks if isinstance(block, Greeting)]
        result.blocks[:] = [block for block in result.blocks if not isinstance(block, Greeting)]
        in_dm = self._interaction.guild_id is None
        return await render_result(result, in_dm or self._interaction.app_permissions.attach_files)

    def _arguments(self, command: Command, values: Mapping[str, object]) -> dict[str, str | Upload]:
        """The options that were filled in, as text and uploads."""
        arguments: dict[str, str | Upload] = {}
        for name in (*(option.name for option in command.options), *command.carried):
            value = values.get(name)
            if isinstance(value, discord.Attachment):
                arguments[name] = _upload_of(value)
            elif value is not None and str(value).strip():
                arguments[name] = storable(str(value))
        if isinstance(prompt := arguments.get("prompt"), str):
            names = internals.mentioned_names(self._interaction)
            arguments["prompt"] = readable(prompt, names, self._interaction.guild)
        return arguments

    async def _defer(self) -> None:
        """Tell Discord that the answer comes later. If that fails, the work goes on.

        A command shows "thinking" meanwhile, and most buttons show nothing.
        """
        if not self._deferred:
            self._deferred = True
            options = {"thinking": True, "ephemeral": self._private} if self._shows_thinking else {}
            with contextlib.suppress(*DELIVERY_ERRORS):
                await respond_once(
                    lambda: self._respond(self._interaction.response.defer(**options))
                )

    async def _respond(self, response: Awaitable[Any]) -> None:
        """Await a first response, and note the message that it made."""
        self._response_id = (await response).message_id

    async def _introduce(self, stream: ReplyStream) -> None:
        """Give the first response for a reply, which the outbox then shows."""
        try:
            with contextlib.suppress(*DELIVERY_ERRORS):
                await self._acknowledge_reply()
            if self._response_id and not self._private:
                await stream.adopt_response(self._response_id)
        finally:
            stream.awaits_response = False

    async def _acknowledge_reply(self) -> None:
        if self._is_on_private_view:
            # The view is out of date now, and the reply may be far up the channel.
            await self.replace_view(tr(_ON_IT))
        elif self._is_control:
            await self._defer()
        elif self._private:
            await self._send([Part(tr(_ON_IT))])
        elif not self._deferred:
            # Not deferred, because then link previews could not be turned off.
            await respond_once(lambda: self._post(Part(render_note(tr("Writing…"))), first=True))

    async def _send(self, parts: list[Part]) -> None:
        for index, part in enumerate(parts):
            try:
                await respond_once(functools.partial(self._post, part, first=index == 0))
            except discord.HTTPException as error:
                if self._private or error.code not in TOKEN_EXPIRED or not part.content:
                    raise
                # Discord has told the person that the command failed, but it took effect.
                options: dict[str, Any] = {
                    "nonce": f"{self._interaction.id}-{index}",
                    "suppress_embeds": True,
                }
                await retrying(
                    functools.partial(self._channel.send, part.content, view=part.view(), **options)
                )

    async def _post(self, part: Part, first: bool) -> None:
        interaction = self._interaction
        files = []
        if file := part.file:
            files = [
                discord.File(io.BytesIO(file.data), file.name, description=file.description or None)
            ]
        edit: dict[str, Any] = {"content": part.content, "attachments": files, "view": part.view()}
        options: dict[str, Any] = {"ephemeral": self._private, "suppress_embeds": True}
        options |= {"files": files, "view": part.view()}
        turns_page = first and self._is_on_private_view and bool(part.buttons)
        if turns_page and not self._deferred:
            await interaction.response.edit_message(**edit)
        elif first and not self._deferred:
            await self._respond(interaction.response.send_message(part.content, **options))
        elif turns_page or (first and self._shows_thinking):
            await interaction.edit_original_response(**edit)
        else:
            await interaction.followup.send(part.content, **options)


def _upload_of(file: discord.Attachment) -> Upload:
    async def read() -> bytes:
        try:
            return await retrying(file.read)
        except DELIVERY_ERRORS:
            raise ChatError(tr("The file could not be downloaded. Attach it again.")) from None

    return Upload(file.filename, file.size, read)
