"""Slash commands, buttons, forms and autocomplete. Each becomes a chat service command."""

import asyncio
import contextlib
import functools
import io
from typing import Any, cast

import discord
from discord.app_commands import Choice

from ..chat.caller import Caller
from ..chat.errors import ChatError, explain_error
from ..chat.live_reply import LiveReply
from ..commands.command import Command, Upload
from ..commands.result import File, Form
from ..commands.table import find_command
from .controls import read_control
from .delivery import (
    DELIVERY_ERRORS,
    TOKEN_EXPIRED,
    ChannelDelivery,
    InteractionDelivery,
    respond_once,
    retrying,
)
from .front_end import DiscordFrontEnd
from .reading import readable
from .rendering import Part, render_answer, render_error, render_note
from .slash import Invocation, form_text, read_slash_command
from .splitting import length, shorten

# Discord wants a first response within 3 s, network included.
_DEFER_SECONDS = 1.0
_FORM_CHARACTERS = 4000
_ON_IT = "On it. The reply changes where it stands."
_CHOICES, _CHOICE_CHARACTERS = 25, 100


async def handle_interaction(front: DiscordFrontEnd, interaction: discord.Interaction) -> None:
    handler = _Handler(front, interaction)
    if interaction.type == discord.InteractionType.autocomplete:
        await handler.complete()
    else:
        await handler.run()


class _Handler:
    def __init__(self, front: DiscordFrontEnd, interaction: discord.Interaction) -> None:
        self._front = front
        self._interaction = interaction
        self._data = cast(dict[str, Any], interaction.data)
        self._is_button = interaction.type == discord.InteractionType.component
        self._channel = front.channel(interaction.channel_id or 0)
        # A control on a view that only its user sees turns that view's page.
        message = interaction.message
        self._is_on_private_view = self._is_button and bool(message and message.flags.ephemeral)
        self._shows_thinking = not self._is_button
        self._deferred = False
        self._private = True

    async def run(self) -> None:
        work = asyncio.create_task(self._execute())
        await asyncio.wait([work], timeout=_DEFER_SECONDS)
        if not work.done():
            await self._defer()
        try:
            result = await work
        except Exception as error:
            self._private |= not self._deferred
            await self._send([Part(render_error(explain_error(error)))])
            return
        if isinstance(result, LiveReply):
            await self._stream(result)
        elif isinstance(result, Form):
            await self._open_form(result)
        else:
            await self._send(result)

    async def complete(self) -> None:
        invocation, choices = read_slash_command(self._data), []
        with contextlib.suppress(ChatError):
            choices = await self._front.complete(
                await self._caller(),
                find_command(invocation.name),
                invocation.focused,
                invocation.values,
            )
        offered = [
            Choice(
                name=shorten(choice.label or choice.value, _CHOICE_CHARACTERS), value=choice.value
            )
            for choice in choices
            if length(choice.value) <= _CHOICE_CHARACTERS
        ]
        await self._interaction.response.autocomplete(offered[:_CHOICES])

    async def _execute(self) -> LiveReply | Form | list[Part]:
        invocation = self._invocation()
        command = find_command(invocation.name)
        self._private = command.private
        self._shows_thinking |= command.on_messages and not self._is_on_private_view
        caller = await self._caller()
        arguments = self._arguments(command, invocation)
        result = await self._front.run_command(caller, command, arguments)
        if isinstance(result, LiveReply):
            return result
        if result.form and not self._deferred and length(result.form.text) <= _FORM_CHARACTERS:
            return result.form
        in_dm = self._interaction.guild_id is None
        return await render_answer(result, in_dm or self._interaction.app_permissions.attach_files)

    def _invocation(self) -> Invocation:
        if self._interaction.type == discord.InteractionType.application_command:
            return read_slash_command(self._data)
        if self._is_button:
            return read_control(self._data)
        name = self._data["custom_id"]
        return Invocation(name, {find_command(name).options[0].name: form_text(self._data)})

    def _arguments(self, command: Command, invocation: Invocation) -> dict[str, str | Upload]:
        arguments: dict[str, str | Upload] = {}
        for option in command.options:
            value = invocation.values.get(option.name, "")
            if option.kind == "file" and value:
                arguments[option.name] = self._upload(value)
            elif value.strip():
                arguments[option.name] = self._readable(value) if option.name == "prompt" else value
        return arguments

    def _upload(self, attachment_id: str) -> Upload:
        payload = self._data["resolved"]["attachments"][attachment_id]
        file = discord.Attachment(data=payload, state=self._front.client._connection)

        async def read() -> bytes:
            try:
                return await retrying(file.read)
            except DELIVERY_ERRORS:
                raise ChatError("The file could not be downloaded. Attach it again.") from None

        return Upload(file.filename, file.size, read)

    def _readable(self, text: str) -> str:
        resolved = self._data.get("resolved", {})
        names = {
            int(id_): resolved.get("members", {}).get(id_, {}).get("nick")
            or user.get("global_name")
            or user["username"]
            for id_, user in resolved.get("users", {}).items()
        }
        return readable(text, names, self._interaction.guild)

    async def _caller(self) -> Caller:
        interaction = self._interaction
        channel = interaction.channel or self._channel
        return await self._front.caller(
            interaction.user, channel, interaction.guild_id, interaction.permissions
        )

    async def _defer(self) -> None:
        """For most buttons this changes nothing that can be seen. If it fails, the work goes on."""
        if not self._deferred:
            self._deferred = True
            options = {"thinking": True, "ephemeral": self._private} if self._shows_thinking else {}
            with contextlib.suppress(*DELIVERY_ERRORS):
                await respond_once(lambda: self._interaction.response.defer(**options))

    async def _stream(self, reply: LiveReply) -> None:
        delivery: ChannelDelivery = InteractionDelivery(self._channel, self._interaction)
        with contextlib.suppress(*DELIVERY_ERRORS):
            if self._is_on_private_view:
                # The view is out of date now, and the reply may be far up the channel.
                delivery = ChannelDelivery(self._channel)
                await self._defer()
                await self._interaction.edit_original_response(
                    content=_ON_IT, attachments=[], view=None
                )
            elif self._is_button:
                await self._defer()
            elif self._private:
                delivery = ChannelDelivery(self._channel)
                await self._send([Part(_ON_IT)])
            elif not self._deferred:
                # Not deferred, because then link previews could not be turned off.
                await respond_once(lambda: self._post(True, Part(render_note("Writing…"))))
        await self._front.stream(reply, delivery)

    async def _open_form(self, form: Form) -> None:
        modal = discord.ui.Modal(title=form.title, custom_id=form.command)
        field = discord.ui.TextInput(
            label="Text", custom_id="text", style=discord.TextStyle.long, default=form.text
        )
        modal.add_item(field)
        # As with views: the submission arrives as an interaction, also after a restart.
        modal.stop()
        await respond_once(lambda: self._interaction.response.send_modal(modal))

    async def _send(self, parts: list[Part]) -> None:
        for index, part in enumerate(parts):
            try:
                await respond_once(functools.partial(self._post, index == 0, part))
            except discord.HTTPException as error:
                if self._private or error.code not in TOKEN_EXPIRED or not part.content:
                    raise
                # Discord has told the person that the command failed, but it took effect.
                await ChannelDelivery(self._channel).send(part)

    async def _post(self, first: bool, part: Part) -> None:
        interaction, file = self._interaction, part.file
        files = [_upload_of(file)] if file else []
        edit: dict[str, Any] = {"content": part.content, "attachments": files, "view": part.view()}
        options: dict[str, Any] = {"ephemeral": self._private, "suppress_embeds": True}
        options |= {"files": files} if files else {}
        options |= {"view": part.view()} if part.buttons else {}
        turns_page = first and self._is_on_private_view and bool(part.buttons)
        if turns_page and not self._deferred:
            await interaction.response.edit_message(**edit)
        elif first and not self._deferred:
            await interaction.response.send_message(part.content, **options)
        elif turns_page or (first and self._shows_thinking):
            await interaction.edit_original_response(**edit)
        else:
            await interaction.followup.send(part.content, **options)


def _upload_of(file: File) -> discord.File:
    return discord.File(io.BytesIO(file.data), file.name, description=file.description or None)
