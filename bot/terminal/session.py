"""A conversation at the terminal: who is talking, where, and the loop over their lines."""

import asyncio
import contextlib
import dataclasses
import re
import signal
from collections.abc import Callable, Iterator

from prompt_toolkit.completion import Completion

from ...config.language import choose_language, listed, marked, shell_locales, speaking, tr
from ...config.storage.location import Location
from ...config.storage.turn import Attachment, Turn
from ...strategies.errors import clip
from ...strategies.pipeline.fullwidth import plain_word
from ..chat.attachments import Allowance
from ..chat.caller import LOCAL_SERVER, Admitted, Caller, Person, Rank
from ..chat.chat import Chat
from ..chat.errors import ChatError, explain_error
from ..chat.group import call_names, in_character, in_group_mode, is_called
from ..chat.live_reply import LiveReply
from ..chat.reply_runner import MAX_MESSAGE_CHARACTERS
from ..commands.command import Arguments, Command, Option, Upload
from ..commands.dispatcher import Dispatcher
from ..commands.help import greeting
from ..commands.result import CommandResult
from ..commands.table import COMMANDS, GROUPS
from .attaching import read_upload
from .completion import complete_line
from .inputs import Input, is_stop
from .outputs import Output, save_file
from .parsing import may_hold_secret, read_arguments, split_command, with_plain_slash

ROOT = LOCAL_SERVER.root
_OWN_HELP = marked(
    "Terminal: /channel NAME, /user NAME, /attach FILE, /detach, /quit. Ctrl-C stops a reply, "
    "and Ctrl-D leaves."
)


class Terminal:
    """The terminal front end. Its user is the operator, who may switch channel and name."""

    bot_name = "Assistant"
    hears_everything = True

    def __init__(self, chat: Chat, commands: Dispatcher, output: Output) -> None:
        self._conversations = chat.conversations
        self._replies = chat.replies
        self._group = chat.group
        self._commands = commands
        self._config = chat.config
        self._models = chat.models
        self._output = output
        self._caller = Caller(_person("You"), _location("general"), self)
        self._leaving = False
        self._stopped_by_next_line = False
        name, file = Option("name", "Any name"), Option("file", "A path", kind="file")
        own = (
            Command("channel", marked("Switch to another channel"), self._switch_channel, (name,)),
            Command("user", marked("Speak as someone else"), self._switch_user, (name,)),
            Command(
                "attach", marked("Add a file or picture to the next message"), self._attach, (file,)
            ),
            Command("detach", marked("Take the files off the next message"), self._detach),
            Command("quit", marked("Leave"), self._quit),
        )
        self._own = {command.name: command for command in own}

    def greet(self) -> None:
        keys = marked("Type a message to talk. Tab completes commands, and Ctrl-D leaves.")
        with self._in_own_language():
            self._output.answer(CommandResult("\n".join([*greeting(GROUPS), tr(keys)])))

    async def run(self, source: Input) -> None:
        while not self._leaving and (line := await source.read(self._prompt())) is not None:
            await self.handle(line, source)

    async def handle(self, line: str, source: Input) -> None:
        """Every line gives exactly one answer, reply or error."""
        with self._in_own_language():
            await self._answer(line, source)

    async def _answer(self, line: str, source: Input) -> None:
        already_stopped, self._stopped_by_next_line = self._stopped_by_next_line, False
        if not line.strip():
            return self._output.blank_line()
        try:
            if source.is_interactive and not may_hold_secret(line):
                await self._conversations.add_typed_line(self._caller.person, line)
            with _on_ctrl_c(source, self._stop_replies):
                result = (
                    CommandResult(tr("Stopped."))
                    if already_stopped and is_stop(line)
                    else await self._execute(line.strip())
                )
            if isinstance(result, CommandResult):
                result = await self._follow_up(result, source)
        except Exception as error:
            return self._output.error(explain_error(error))
        if isinstance(result, LiveReply):
            await self._show_reply(result, source)
        else:
            self._output.answer(result)

    async def complete(self, line: str) -> list[Completion]:
        return await complete_line(self._commands, self._caller, self._own, line)

    async def open_thread(self, caller: Caller, name: str) -> tuple[Location, str]:
        base = f"{_label(caller.location.channel)}/{'-'.join(name.replace('/', ' ').split())}"
        path, number = base, 1
        while await self._conversations.exists(_location(path).conversation):
            number += 1
            path = f"{base}-{number}"
        self._caller = dataclasses.replace(self._caller, location=_location(path))
        return (
            self._caller.location,
            tr("#{thread} and switched to it", thread=_label(self._caller.conversation)),
        )

    async def in_channel(self, caller: Caller, name: str) -> Caller:
        location = _location(_checked(name).lstrip("#"))
        if not await self._conversations.exists(location.conversation):
            raise ChatError(tr("There is no channel {name}.", name=clip(name)))
        return Caller(caller.person, location, self)

    async def take_down(self, conversation: str, reply: Turn) -> None:
        """What a terminal has printed stays."""

    async def _execute(self, line: str) -> CommandResult | LiveReply:
        if len(line) > MAX_MESSAGE_CHARACTERS:
            raise ChatError(
                tr(
                    "That line is too long: over {limit:,} characters.",
                    limit=MAX_MESSAGE_CHARACTERS,
                )
            )
        line = with_plain_slash(line)
        is_talk = not line.startswith("/")
        if is_talk or line.startswith("//"):
            caller = await self._commands.admit(self._caller, COMMANDS["ask"])
            if in_group_mode(caller.settings):
                return await self._say_in_group(caller, in_character(line))
        if is_talk:
            return await self._run(COMMANDS["ask"], {"prompt": line})
        command, rest = split_command(line, self._own)
        if command.name == "help" and plain_word(rest).strip("/ ") in self._own:
            return CommandResult(tr(_OWN_HELP))
        result = await self._run(command, read_arguments(command, rest))
        if command.name == "help" and not rest and isinstance(result, CommandResult):
            return CommandResult(*result.blocks, tr(_OWN_HELP))
        return result

    async def _say_in_group(self, caller: Admitted, text: str) -> CommandResult | LiveReply:
        if not text:
            return CommandResult(tr("Skipped, as out of character."))
        if is_called(caller, text):
            return await self._run(COMMANDS["ask"], {"prompt": text})
        notes = await self._group.keep(caller, caller.says(text))
        self._set_attached(())
        return CommandResult(
            tr("Kept. Say {name} or use /ask for an answer.", name=call_names(caller)[-1]), *notes
        )

    async def _run(self, command: Command, arguments: Arguments) -> CommandResult | LiveReply:
        if command.name in self._own:
            command.require_options(arguments)
            return await command.run(**arguments)
        caller = await self._commands.admit(self._caller, command)
        result = await self._commands.run(caller, command, arguments)
        if command.name == "ask":
            self._set_attached(())
        return result

    async def _follow_up(self, answer: CommandResult, source: Input) -> CommandResult | LiveReply:
        """Asks for a yes or for a form's text, or saves the result's files."""
        if action := answer.confirm:
            if source.is_interactive and not _is_yes(await source.read(f"{answer} [y/N] ")):
                return CommandResult(tr("Cancelled. Nothing has changed."))
            return await self._run(COMMANDS[action.command], action.arguments)
        if (form := answer.form) and source.is_interactive:
            prompt = tr("{title} (Alt-Enter breaks the line): ", title=form.title)
            text = await source.read(prompt, default=form.text)
            if not (text and text.strip()):
                return CommandResult(tr("No change."))
            command = COMMANDS[form.command]
            return await self._run(command, command.filled_in(form.arguments, text))
        saved = [tr("Saved to {path}", path=save_file(file)) for file in answer.files]
        return CommandResult(*answer.blocks, *saved, hint=answer.hint)

    async def _show_reply(self, reply: LiveReply, source: Input) -> None:
        async def stop_when_told() -> None:
            await source.wait_for_stop()
            self._stopped_by_next_line = not source.is_interactive
            reply.stop()

        stopper = asyncio.create_task(stop_when_told())
        try:
            with _on_ctrl_c(source, reply.stop):
                await self._output.reply(reply)
        finally:
            stopper.cancel()
            await asyncio.gather(stopper, return_exceptions=True)

    def _stop_replies(self) -> None:
        """Stops the replies that a command such as /compare is waiting for."""
        for reply in self._replies.active(self._caller.conversation):
            reply.stop()

    def _in_own_language(self) -> contextlib.AbstractContextManager[None]:
        return speaking(choose_language(self._config.current.language, *shell_locales()))

    def _prompt(self) -> str:
        return f"#{_label(self._caller.conversation)} {self._caller.person.name}> "

    async def _switch_channel(self, name: str) -> CommandResult:
        self._caller = dataclasses.replace(
            self._caller, location=_location(_checked(name).lstrip("#"))
        )
        return CommandResult(
            tr("Now in #{conversation}.", conversation=_label(self._caller.conversation))
        )

    async def _switch_user(self, name: str) -> CommandResult:
        self._caller = dataclasses.replace(self._caller, person=_person(_checked(name)))
        return CommandResult(tr("Now speaking as {name}.", name=self._caller.person.name))

    async def _attach(self, file: Upload) -> CommandResult:
        caller = await self._commands.admit(self._caller, COMMANDS["ask"])
        allowance = Allowance.under(caller.settings, self._config.current, self._models)
        attached = (*caller.attached, await read_upload(file, allowance, caller.attached))
        self._set_attached(attached)
        names = listed(each.name for each in attached)
        return CommandResult(tr("Attached to your next message: {names}.", names=names))

    async def _detach(self) -> CommandResult:
        self._set_attached(())
        return CommandResult(tr("Nothing is attached to your next message."))

    def _set_attached(self, attached: tuple[Attachment, ...]) -> None:
        self._caller = dataclasses.replace(self._caller, attached=attached)

    async def _quit(self) -> CommandResult:
        self._leaving = True
        return CommandResult(tr("Bye."))


def _is_yes(line: str | None) -> bool:
    return plain_word(line or "") in ("y", "yes", "是")


def _person(name: str) -> Person:
    return Person(f"terminal-user:{name.lower()}", name, Rank.ADMIN, is_owner=True, is_local=True)


def _location(path: str) -> Location:
    """A channel's name, or channel/thread."""
    key = f"{ROOT}:{path.lower()}"
    return Location(ROOT, LOCAL_SERVER.server, key.partition("/")[0], key if "/" in key else None)


def _label(key: str) -> str:
    return key.partition(":")[2]


def _checked(name: str) -> str:
    if len(name) > 200 or not name.strip("#/ ") or re.search(r"[\x00-\x1f]", name):
        raise ChatError(
            tr("A name has 1 to 200 characters on one line, unlike {name!r}.", name=clip(name))
        )
    return name


@contextlib.contextmanager
def _on_ctrl_c(source: Input, stop: Callable[[], None]) -> Iterator[None]:
    if not source.is_interactive:
        yield
        return
    loop = asyncio.get_running_loop()
    previous = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(stop))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
