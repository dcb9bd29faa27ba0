"""A backend that answers from a script, and an app to put it in."""

import asyncio
import contextlib
import re

from samplecord.bot.app.app import App
from samplecord.bot.sandbox.sandbox import Sandbox
from samplecord.config.schema import Config
from samplecord.config.storage.storage import Storage
from samplecord.model.events import Failed, Finished, ModelInfo, Preview, Started, Text, Tokenized
from samplecord.model.generator import Generator
from samplecord.model.metrics import Metrics
from samplecord.model.pool import ModelEntry, ModelPool
from samplecord.model.prompt.extras import extras_of
from samplecord.model.queue import FairQueue


def echo(request):
    return f"You said: {request.messages[-1].text}"


class ScriptedBackend:
    """A word is a token. The script gives a request's text, or a list of texts and events.

    An asyncio.Event in the list holds the reply at that point, until it is set or Stop comes.
    """

    def __init__(self, script=echo, *, seconds_per_token=0, limits=(), **info):
        defaults = {"name": "scripted", "revision": "1", "device": "cpu", "max_concurrent": 4}
        self.info = ModelInfo(**defaults | {"context_tokens": 4096} | info)
        self.script = script
        self.seconds_per_token = seconds_per_token
        self.limits = limits
        self.switched_off = set()
        self.requests = []
        self.is_running = False

    async def start(self):
        self.is_running = True

    async def close(self):
        self.is_running = False

    async def generate(self, request, stop):
        self.requests.append(request)
        pictures = sum(len(message.pictures) for message in request.messages)
        shown = {"extras": extras_of(request), "pictures": min(pictures, self.info.max_pictures)}
        yield Started((len(request.messages),), 0, request.max_tokens, **shown)
        count, finish = 0, "eos"
        for part in _parts(self.script(request)):
            if isinstance(part, asyncio.Event):
                await _either(part, stop)
            await asyncio.sleep(self.seconds_per_token)
            if stop.is_set() or count >= len(request.prefix) + request.max_tokens:
                finish = "cancelled" if stop.is_set() else "length"
                break
            if not isinstance(part, asyncio.Event):
                yield part
                count += 1
            if isinstance(part, Failed):
                return
        if self.info.has_logits:
            yield Finished(finish, tuple(range(count + (finish == "eos"))))
        else:
            yield Finished(finish, (), token_count=count)

    async def preview(self, request):
        text = "\n".join([request.system, *(message.text for message in request.messages)])
        return Preview(text, len(text.split()), 0, extras_of(request))

    async def tokenize(self, text, start_token=False, is_typed=False):
        return Tokenized(tuple(range(len(text.split()))), text, ())

    async def check(self, pipeline, files=(), secrets=()):
        pass

    def limitations(self, pipeline):
        return self.limits

    async def plugin_failures(self):
        return ()

    async def use_plugins(self, sources):
        self.switched_off.clear()


def _parts(script):
    for part in [script] if isinstance(script, str) else script:
        if isinstance(part, str):
            yield from map(Text, re.findall(r"\s*\S+|\s+", part))
        else:
            yield part


async def _either(*events):
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


class Borrowed:
    """A started backend that outlives the app, so that tests can share one real worker."""

    def __init__(self, backend):
        self._backend = backend

    def __getattr__(self, name):
        return getattr(self._backend, name)

    async def start(self):
        pass

    async def close(self):
        pass


@contextlib.asynccontextmanager
async def running_app(data_dir, backend=None, *, front_end="terminal", registry=None, **keys):
    """The real app on a real database. `backend` may also be a dict of them, by name.

    The steps of `registry` run in this process, which spares the test a sandbox's start.
    """
    config = Config(data_dir=data_dir, **keys)
    backends = backend if isinstance(backend, dict) else {"main": backend or ScriptedBackend()}
    entries = {
        name: ModelEntry(lambda sources, one=one: one, _kind(one), name, config.context_tokens)
        for name, one in backends.items()
    }
    async with contextlib.AsyncExitStack() as stack:
        sandbox = await stack.enter_async_context(contextlib.aclosing(Sandbox(config, registry)))
        if not registry:
            await sandbox.load(config)
        storage = Storage(config.data_dir, front_end)
        stack.push_async_callback(storage.close)
        models = ModelPool(entries, config.max_loaded_models, sandbox.catalog.sources)
        stack.push_async_callback(models.aclose)
        queue = FairQueue(
            models.max_concurrent,
            config.queue_size,
            config.queued_per_person,
            models.shared_memory(),
        )
        async with models.use(models.default):
            app = App(config, storage, sandbox, Generator(models, queue, Metrics()))
        stack.push_async_callback(app.chat.replies.close)
        yield app


def _kind(backend):
    is_remote = isinstance(backend, ScriptedBackend) and not backend.info.has_logits
    return "remote" if is_remote else "local"
