"""What the server's routes work with."""

import asyncio
import contextlib
import dataclasses
import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Callable

from ...config.language import tr
from ...config.storage.location import Location
from ...config.storage.turn import Turn
from ...model.events import Event
from ...model.generator import Generator, Requester
from ...model.request import Request
from ..chat.caller import LOCAL_SERVER, Admitted, Caller, Channel, Person, Rank
from ..chat.chat import Chat
from ..chat.errors import ChatError
from ..commands.dispatcher import Dispatcher
from ..sandbox.functions import ParsedPipeline

# The web's name wherever people take turns.
WEB = "web"
# Whoever has the key is the operator, and shares the terminal's presets, files and secrets.
_OPERATOR = Person(WEB, "You", Rank.ADMIN, is_owner=True, is_local=True)
LOCATION = dataclasses.replace(LOCAL_SERVER, channel=WEB)


class _WebFrontEnd:
    bot_name = "Assistant"
    hears_everything = True

    async def open_thread(self, caller: Caller, name: str) -> tuple[Location, str]:
        raise ChatError(tr("There are no threads on the web."))

    async def in_channel(self, caller: Caller, name: str) -> Caller:
        raise ChatError(tr("There are no channels on the web."))

    async def take_down(self, conversation: str, reply: Turn) -> None:
        pass


class Services:
    """The chat's parts, and the web's way to pipelines and to the generator."""

    def __init__(
        self,
        chat: Chat,
        commands: Dispatcher,
        generator: Generator,
        channels: Callable[[], list[Channel]] | None = None,
    ) -> None:
        self.chat = chat
        self.commands = commands
        self.generator = generator
        # Lists the Discord bot's channels. None if the server does not run inside the bot.
        self.channels = channels
        # Set when the shutdown begins. A stream that has no end of its own should end then.
        self.closing = asyncio.Event()
        self._numbers = itertools.count()
        # The other half of the queue stays free for Discord.
        self._places = asyncio.Semaphore(max(1, generator.queue.capacity // 2))
        # The sandbox's line refuses one person's ninth parse, and the whole web is one person.
        self._parsing = asyncio.Lock()

    async def caller(self, model: str = "") -> Admitted:
        """The key's holder as the chat knows them, with this model or else the default one."""
        caller = await self.chat.gate.admit(Caller(_OPERATOR, LOCATION, _WebFrontEnd()))
        settings = dataclasses.replace(caller.settings, model=model)
        return dataclasses.replace(caller, settings=settings)

    async def pipeline(self, text: str, model: str = "") -> ParsedPipeline:
        """Read pipeline text or a preset's name. Raises PipelineError or ChatError."""
        caller = await self.caller(model)
        async with self._parsing:
            return await self.chat.presets.pipeline_or_preset(caller, text)

    async def with_named_values(self, request: Request) -> Request:
        """The request, with the files and secrets that its pipeline names."""
        return (await self.chat.named.resolve(LOCATION, request.pipeline)).added_to(request)

    @contextlib.asynccontextmanager
    async def requester(self) -> AsyncIterator[Requester]:
        """Who asks the generator for one piece of work. It waits while the web's places are taken.

        The web takes its turns in the queue as one group, and its requests run side by side.
        """
        async with self._places:
            yield Requester(WEB, f"{WEB}:{next(self._numbers)}")

    async def generate(self, request: Request, model: str = "") -> AsyncGenerator[Event]:
        """A request's events, as from `Generator.generate`. Closing the generator abandons it."""
        async with self.requester() as requester:
            request = dataclasses.replace(request, conversation=requester.person)
            stream = self.generator.generate(request, requester, model)
            async with contextlib.aclosing(stream) as events:
                async for event in events:
                    yield event
