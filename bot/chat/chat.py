"""Builds the parts of the chat, each from those that it needs."""

from ...config.schema import LiveConfig
from ...config.storage.storage import Storage
from ...model.generator import Generator
from ..sandbox.sandbox import Sandbox
from .access import Gate, RateLimit
from .characters import Characters
from .comparing import Comparer
from .conversations import Conversations
from .deliveries import Deliveries
from .dueling import Duels
from .greetings import Greeter
from .group import GroupTalk
from .named_values import NameResolver
from .plugins import Plugins
from .replay import Replayer
from .reply_runner import ReplyRunner
from .revising import Reviser
from .saved_items import Presets, SavedItems
from .scenes import Scenes
from .settings import ChannelSettings


class Chat:
    """The chat's parts, from which a front end or a command group takes what it uses.

    No part refers back to this object, and each calls only parts that are built before it.
    """

    def __init__(
        self, config: LiveConfig, storage: Storage, sandbox: Sandbox, generator: Generator
    ) -> None:
        self.config = config
        self.models = models = generator.models
        self.metrics = generator.metrics
        self.gate = Gate(storage.settings, config)
        self.rate_limit = RateLimit(config)
        self.plugins = Plugins(sandbox, models)
        self.named = NameResolver(storage.settings, config, self.plugins)
        self.settings = ChannelSettings(storage.settings, config, self.plugins, self.named, models)
        self.saved = SavedItems(storage)
        self.characters = Characters(storage)
        self.scenes = Scenes(self.characters, storage.characters, models)
        self.presets = Presets(self.saved, self.settings, self.plugins)
        self.replies = ReplyRunner(
            storage, generator, config, self.plugins, self.named, self.rate_limit, self.scenes
        )
        self.replayer = Replayer(
            storage.turns, self.replies, self.plugins, self.named, models, config
        )
        self.comparer = Comparer(self.replies, models, config, self.scenes)
        self.conversations = Conversations(
            storage, self.replies, self.replayer, models, config, self.scenes
        )
        self.reviser = Reviser(storage, self.replies, self.conversations)
        self.duels = Duels(storage.duels, self.replies, self.scenes, models, config)
        self.greeter = Greeter(storage, self.characters, self.settings)
        self.group = GroupTalk(storage.turns, config, models)
        self.deliveries = Deliveries(storage)
