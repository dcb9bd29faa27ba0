"""The parts of a running bot, below its front ends."""

from collections.abc import Callable

from ...config.schema import Config, LiveConfig
from ...config.storage.storage import Storage
from ...model.generator import Generator
from ..chat.chat import Chat
from ..commands.dispatcher import Dispatcher
from ..sandbox.sandbox import Sandbox


class App:
    """One generator, database and chat. Front ends get only `chat` and `commands`."""

    def __init__(
        self, config: Config, storage: Storage, sandbox: Sandbox, generator: Generator
    ) -> None:
        self.config = LiveConfig(config)
        self.storage = storage
        self.generator = generator
        self.chat = Chat(self.config, storage, sandbox, generator)
        self.commands = Dispatcher(self.chat)
        # Whether the front end is up, for the health check.
        self.is_connected: Callable[[], bool] = lambda: False

    def use_config(self, config: Config) -> None:
        self.config.current = config
        self.generator.queue.capacity = config.queue_size
        self.generator.queue.per_person = config.queued_per_person
