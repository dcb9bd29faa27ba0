"""/help: three things to try, the topics, and what there is to know about a word."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ...config.language import listed, sentences, tr
from ...strategies.errors import clip
from ...strategies.pipeline.fullwidth import plain_word
from ...strategies.spelling import nearest
from ..chat.caller import Admitted
from ..chat.errors import ChatError
from ..chat.plugins import Plugins
from .command import Choice, Command, CommandGroup, Option, Typed, command
from .plugins import describe_step
from .result import Block, Code, CommandResult
from .suggestions import likely_command

Groups = Sequence[type[CommandGroup]]
_MOST_MENTIONS = 8


def things_to_try() -> list[str]:
    """The lines that /help and a greeting begin with."""
    return [
        tr("Three things to try:"),
        tr("1. /ask Why is the sky blue?"),
        tr("2. /explain shows why each token of the reply was chosen."),
        tr("3. /compare temperature=0.3,1,1.5 asks again, at three temperatures."),
    ]


def greeting(groups: Groups) -> list[str]:
    """The three things to try, and the topics by name."""
    topics = listed(tr(group.title).lower() for group in groups if group is not HelpCommands)
    return [*things_to_try(), "", tr("/help TOPIC explains these: {topics}.", topics=topics)]


@dataclass
class HelpCommands(CommandGroup):
    """/help."""

    title = "Help"
    # Set by the table of all commands, which includes this group.
    topics: ClassVar[Groups]
    plugins: Plugins

    @property
    def _commands(self) -> list[Command]:
        return [known for group in self.topics for known in group.commands()]

    async def _words(self, caller: Admitted, typed: Typed) -> list[Choice]:
        titles = [tr(group.title).lower() for group in self.topics]
        names = [known.name.split()[0] for known in self._commands]
        return list(map(Choice, dict.fromkeys([*titles, *names, *self.plugins.catalog.steps])))

    @command(
        "help",
        "Show where to start, or explain a topic, a command or a step",
        Option("command", "A topic, a command, a step or any word", False, complete=_words),
        private=True,
    )
    async def show(self, caller: Admitted, command: str = "") -> CommandResult:
        # "/settemp" and "temperature(0.8)" are asked about as they are typed.
        word = " ".join(plain_word(command[:100]).lstrip("/").partition("(")[0].split())
        if not word:
            return self._overview()
        if found := [*self._named(word), *self._step(word)] or self._mentioning(word):
            return CommandResult(*found)
        problem = tr("There is no topic, command or step called {name}.", name=clip(word))
        raise ChatError(sentences(problem, self._hint(word)))

    def _overview(self) -> CommandResult:
        topics = [
            tr("{topic}: {commands}", topic=tr(group.title), commands=_names(group))
            for group in self.topics
        ]
        closing = tr(
            "Each channel has its own conversation, and its own pipeline: the steps that choose "
            "each token. /help COMMAND explains a command, and also takes a topic or a step, as "
            "in /help temperature."
        )
        return CommandResult("\n".join([*things_to_try(), "", tr("Topics:"), *topics, "", closing]))

    def _named(self, word: str) -> list[Block]:
        """The commands of that name, and those of the topic with that title."""
        found = [known for known in self._commands if word in (known.name, known.name.split()[0])]
        for group in self.topics:
            if word in (group.title.lower(), tr(group.title).lower()):
                found += [known for known in group.commands() if known not in found]
        return [_described(found)] if found else []

    def _step(self, word: str) -> list[Block]:
        """The step of that name, after the command that sets it."""
        name = re.sub("[ -]", "_", word)
        if not (step := self.plugins.catalog.steps.get(name)):
            return []
        shortcuts = [known for known in self._commands if known.step == name]
        return [*describe_step(step), _described(shortcuts) if shortcuts else ""]

    def _mentioning(self, word: str) -> list[Block]:
        """The commands and steps whose name or summary has the word."""
        # Chinese has no spaces between words.
        pattern = re.compile(rf"(?<![a-z]){re.escape(word)}s?(?![a-z])", re.IGNORECASE)
        entries = {
            f"/{known.name}": known.summary
            for known in self._commands
            # One that deletes is listed only for those who ask how to, as with "/help delete".
            if not known.deletes or tr(known.summary).lower().startswith(word)
        }
        entries |= {step.name: step.summary for step in self.plugins.catalog.steps.values()}
        lines = [
            f"{name}: {clip(tr(summary), 120)}"
            for name, summary in entries.items()
            if pattern.search(f"{name} {summary} {tr(summary)}")
        ]
        # Those that have it in their name come first.
        lines.sort(key=lambda line: word not in line.partition(":")[0])
        lead = tr("These mention “{word}”:", word=clip(word))
        return [lead, Code("\n".join(lines[:_MOST_MENTIONS]))] if lines else []

    def _hint(self, word: str) -> str:
        titles = [tr(group.title).lower() for group in self.topics]
        name = nearest(word, [*self.plugins.catalog.steps, *titles], cutoff=0.7)
        if name := name or likely_command(word, self._commands):
            return tr("Did you mean {name}?", name=f"/help {name}")
        return tr("/help lists the topics.")


def _names(group: type[CommandGroup]) -> str:
    seconds: dict[str, list[str]] = {}
    for member in group.commands():
        first, *rest = member.name.split()
        seconds.setdefault(first, []).extend(rest)
    return listed(f"/{first} {'|'.join(rest)}".strip() for first, rest in seconds.items())


def _described(commands: Iterable[Command]) -> Code:
    lines = []
    for known in commands:
        lines += [known.usage, f"  {tr(known.summary)}"]
        lines += [f"  {option.name.upper()}: {tr(option.description)}" for option in known.options]
    return Code("\n".join(lines))
