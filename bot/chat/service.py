"""The chat service: the one entrance for messages and commands, where access is checked."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection, Mapping, Sequence

from ...config.schema import Config
from ...config.storage.location import Location
from ...config.storage.settings import Settings
from ...config.storage.storage import Storage
from ...config.storage.turn import Turn
from ...model.pool import ModelPool
from ...model.queue import FairQueue, Ticket
from ...strategies import PipelineError, Registry
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.plugins.registry import UnknownStepError
from ..commands.command import Arguments, Call, Choice, Command
from ..commands.result import CommandResult
from ..lab.explanation import Explanation
from ..tasks import Locks
from .access import Lists, RateLimit, require_rank
from .caller import Caller, Rank
from .errors import ChatError, NotAllowedError
from .live_reply import LiveReply
from .memo import Memo
from .metrics import Metrics
from .plans import MOST_TRACED
from .plugins import log_failures
from .reply_runner import ReplyRunner

log = logging.getLogger(__name__)

MAX_MESSAGE_CHARACTERS = 100_000
_VIEWS_PER_REQUEST = 3


class ChatService:
    def __init__(
        self,
        config: Config,
        storage: Storage,
        registry: Registry,
        models: ModelPool,
        metrics: Metrics,
    ) -> None:
        self.storage = storage
        self.registry = registry
        self.models = models
        self.metrics = metrics
        self.queue = FairQueue(models.max_concurrent, config.queue_size, config.queued_per_person)
        metrics.watch(self.queue)
        self.replies = ReplyRunner(self)
        # Held while a setting is read, changed and written back.
        self.locks = Locks()
        # By turn, each with all that it depends on.
        self.explanations = Memo[tuple[object, Explanation]](capacity=MOST_TRACED, seconds=15 * 60)
        self.comparisons = Memo[list[str]](capacity=1000, seconds=24 * 3600)
        self._rate_limit = RateLimit()
        self._view_limit = RateLimit()
        self._closing = False
        # The front end sets this, for the health check.
        self.is_connected: Callable[[], bool] = lambda: False
        self.use_config(config)

    def use_config(self, config: Config) -> None:
        self.config = config
        self.queue.capacity, self.queue.per_person = config.queue_size, config.queued_per_person
        self._operator_lists = Lists.from_config(config.access)

    async def ask(
        self, caller: Caller, question: Turn, quote: Turn | None = None, notes: Sequence[str] = ()
    ) -> LiveReply:
        """Store the message and put its reply in line."""
        await self.admit(caller)
        if len(question.text) > MAX_MESSAGE_CHARACTERS:
            raise ChatError(
                f"That message is too long: over {MAX_MESSAGE_CHARACTERS:,} characters."
            )
        return await self.replies.answer(caller, question, quote, notes)

    async def run(
        self, caller: Caller, command: Command, arguments: Arguments
    ) -> CommandResult | LiveReply:
        """Commands, buttons and forms all come through here, so all are checked alike."""
        call = await self._authorise(caller, command)
        if any(option.required and option.name not in arguments for option in command.options):
            raise ChatError(f"Usage: {command.usage}")
        if command.costly:
            self._count_request(caller)
        return await command.run(call, **arguments)

    async def complete(
        self, caller: Caller, command: Command, option: str, typed: Mapping[str, str]
    ) -> list[Choice]:
        """The choices that contain what has been typed, those that start with it first."""
        completer = next((one.complete for one in command.options if one.name == option), None)
        choices: list[Choice] = []
        with contextlib.suppress(ChatError, PipelineError):
            if completer:
                choices += await completer(await self._authorise(caller, command), typed)
        text = typed.get(option, "").strip().lower()
        fitting = [one for one in choices if text in one.value.lower() or text in one.label.lower()]
        return sorted(fitting, key=lambda choice: not choice.value.lower().startswith(text))

    async def admit(self, caller: Caller, enforce: bool = True) -> Rank:
        """Refuse a caller whom the lists rule out. Returns their rank here."""
        if caller.person.is_local:
            return caller.person.rank
        rules = Lists.from_rules(await self.storage.settings.saved(caller.location, "rule"))
        if enforce:
            self._operator_lists.check(caller)
            rules.check(caller)
            if caller.in_dm and not self.config.access.dms:
                raise ChatError("This bot does not answer direct messages.")
        if self._operator_lists.makes_manager(caller) or rules.makes_manager(caller):
            return max(caller.person.rank, Rank.MANAGER)
        playground = (await self.settings(caller.location)).playground
        return max(caller.person.rank, Rank.PLAYER if playground else Rank.MEMBER)

    async def settings(self, place: Location) -> Settings:
        return await self.storage.settings.resolve(place, self.config)

    async def model_name(self, place: Location) -> str:
        """The model that answers here. A saved choice is kept while the config lacks it."""
        name = (await self.settings(place)).model or self.models.default
        if name not in self.models.entries:
            raise ChatError(
                f"The model {name} is no longer in the bot's config. Choose another with /model."
            )
        return name

    def parse_saved(self, text: str) -> Pipeline:
        """Read a stored pipeline. It is never rewritten, so it works again with its plugin."""
        way_back = "or choose another with /pipeline set, /pipeline reset or /preset use."
        try:
            return self.registry.parse(text)
        except UnknownStepError as error:
            raise ChatError(
                f"The saved pipeline uses the step {error.step}, and no loaded plugin supplies it. "
                f"The pipeline is kept: restore the plugin and run /plugins reload, {way_back}"
            ) from None
        except PipelineError as error:
            raise ChatError(
                f"The saved pipeline no longer fits its plugin. {error} Restore the plugin, "
                + way_back
            ) from None

    def take_ticket(self, caller: Caller, model: str) -> Ticket:
        """A place in line, within the person's limits. Give it back with `queue.leave`."""
        if self._closing:
            raise ChatError("The bot is shutting down. Please try again in a minute.")
        # All DMs take their turn as one server, or each would count as much as a whole server.
        server = "dms" if caller.in_dm else caller.location.server
        ticket = self.queue.join(caller.location.conversation, server, caller.person.id, model)
        try:
            self._count_request(caller)
        except ChatError:
            self.queue.leave(ticket)
            raise
        return ticket

    def count_view(self, caller: Caller) -> None:
        """Paging through an explanation costs a picture and no model time."""
        if not caller.person.is_local:
            per_minute = _VIEWS_PER_REQUEST * self.config.requests_per_minute
            self._view_limit.count(caller.person.id, per_minute)

    async def edit_message(self, message: int, text: str, attachments: Collection[int]) -> None:
        if await self.storage.turns.edit(message, text, attachments):
            await self.storage.database.erase_deleted()

    async def delete_messages(self, messages: Collection[int]) -> None:
        self.replies.withdraw(await self.storage.delete.messages(messages))

    async def delete_location(self, key: str) -> None:
        self.replies.withdraw(await self.storage.delete.location(key))

    async def reload_plugins(self) -> None:
        async with self.locks["plugins"]:
            files, folder = self.config.plugins, self.config.plugins_dir
            await self.use_registry(await asyncio.to_thread(self.registry.reloaded, files, folder))

    async def use_registry(self, registry: Registry) -> None:
        self.registry = registry
        log_failures(registry)
        await self.models.use_plugins(registry.sources)

    async def close(self, grace_seconds: float = 0) -> None:
        self._closing = True
        await self.replies.close(grace_seconds)

    async def _authorise(self, caller: Caller, command: Command) -> Call:
        if command.owner_only and not caller.person.is_owner:
            raise NotAllowedError("Only the bot's owner can do that.")
        rank = await self.admit(caller, enforce=not (command.always_open or command.owner_only))
        require_rank(rank, command.rank)
        return Call(self, caller, rank)

    def _count_request(self, caller: Caller) -> None:
        if not caller.person.is_local:
            self._rate_limit.count(caller.person.id, self.config.requests_per_minute)
