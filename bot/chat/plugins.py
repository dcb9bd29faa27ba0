"""The plugins that the running bot has loaded."""

import asyncio
import logging

from ...config.loader import ConfigError
from ...config.schema import Config
from ...model.pool import ModelPool
from ...strategies import PipelineError, Registry
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.plugins.registry import UnknownStepError
from .errors import ChatError

log = logging.getLogger(__name__)


class Plugins:
    """Holds the registry of steps, and gives the models the same code after a reload."""

    def __init__(self, registry: Registry, models: ModelPool) -> None:
        self.registry = registry
        self._models = models
        self._reloading = asyncio.Lock()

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

    def fingerprints(self, pipeline: str) -> dict[str, str]:
        """The version of the code behind each plugin step of a stored pipeline."""
        return self.registry.fingerprints(self.parse_saved(pipeline))

    async def reload(self, config: Config, must_fit: bool = False) -> None:
        """Load the config's plugins afresh. `must_fit` refuses those that break its pipeline."""
        async with self._reloading:
            reloaded = self.registry.reloaded
            registry = await asyncio.to_thread(reloaded, config.plugins, config.plugins_dir)
            if must_fit:
                check_pipeline(config, registry)
            self.registry = registry
            log_failures(registry)
            await self._models.use_plugins(registry.sources)


def log_failures(registry: Registry) -> None:
    for name, problem in registry.failures:
        log.warning("The plugin %s did not load. %s", name, problem)


def check_pipeline(config: Config, registry: Registry) -> None:
    """Raise ConfigError if the config's default pipeline does not parse with these plugins."""
    try:
        registry.parse(config.pipeline)
    except PipelineError as error:
        raise ConfigError(f"The configured pipeline cannot be used. {error}") from None
