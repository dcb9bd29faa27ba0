"""The plugins that are loaded, and the processes that hold their code."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable

from ...config.language import sentences, tr
from ...config.loader import ConfigError
from ...config.schema import Config
from ...config.secrets import secret_variables
from ...strategies import PipelineError, Registry
from ...strategies.plugins.loader import BUILT_IN, Source, find_sources
from .catalog import Catalog
from .process import SandboxProcess

log = logging.getLogger(__name__)

_BUILT_IN_ONLY = [Source("built-in", BUILT_IN)]


class _BuiltInRegistry(Registry):
    """The built-in steps, without those whose names now mean a plugin's step."""

    def __init__(self, replaced: Iterable[str] = ()) -> None:
        super().__init__(_BUILT_IN_ONLY)
        for name in replaced:
            del self._steps[name], self.suppliers[name]


class Sandbox:
    """The catalog of steps, and the places where they can be built.

    `trusted` has the steps that may run in this process: by default, only the built-in ones.
    """

    def __init__(self, config: Config, trusted: Registry | None = None) -> None:
        self.trusted = trusted or Registry(_BUILT_IN_ONLY)
        self.catalog = Catalog.of(self.trusted)
        self._secrets = secret_variables(config)
        self.process = SandboxProcess(self.catalog.sources, self._secrets)

    @property
    def trusts_all(self) -> bool:
        return self.trusted.steps.keys() == self.catalog.steps.keys()

    async def load(self, config: Config, must_fit: bool = False) -> None:
        """Load the config's plugins afresh. `must_fit` refuses those that break its pipeline."""
        sources = await asyncio.to_thread(find_sources, config.plugins, config.plugins_dir)
        built_in = Registry(_BUILT_IN_ONLY)
        if sources == _BUILT_IN_ONLY:
            if must_fit:
                check_pipeline(config, built_in)
            catalog = Catalog.of(built_in)
            await self.process.stop(sources)
        else:
            try:
                catalog = await self.process.load(sources, config.pipeline if must_fit else None)
            except PipelineError as error:
                if not must_fit:
                    raise
                raise unusable_pipeline(error) from None
        self.trusted = _BuiltInRegistry(catalog.replaced)
        self.catalog = catalog
        log_failures(catalog.failures)

    def extra_process(self) -> contextlib.AbstractAsyncContextManager[SandboxProcess]:
        """A process that ends with its block, for long work that must hold up no other."""
        return contextlib.aclosing(SandboxProcess(self.catalog.sources, self._secrets))

    async def aclose(self) -> None:
        await self.process.aclose()


def built_in_catalog() -> Catalog:
    return Catalog.of(Registry(_BUILT_IN_ONLY))


def log_failures(failures: Iterable[tuple[str, str]]) -> None:
    for name, problem in failures:
        log.warning("The plugin %s did not load. %s", name, problem)


def check_pipeline(config: Config, registry: Registry) -> None:
    """Raise ConfigError if the config's default pipeline does not parse with these plugins."""
    try:
        registry.parse(config.pipeline)
    except PipelineError as error:
        raise unusable_pipeline(error) from None


def unusable_pipeline(error: PipelineError) -> ConfigError:
    return ConfigError(sentences(tr("The configured pipeline cannot be used."), error))
