import logging

from ...config.loader import ConfigError
from ...config.schema import Config
from ...strategies import PipelineError, Registry

log = logging.getLogger(__name__)


def log_failures(registry: Registry) -> None:
    for name, problem in registry.failures:
        log.warning("The plugin %s did not load. %s", name, problem)


def check_pipeline(config: Config, registry: Registry) -> None:
    """Raise ConfigError if the config's default pipeline does not parse with these plugins."""
    try:
        registry.parse(config.pipeline)
    except PipelineError as error:
        raise ConfigError(f"The configured pipeline cannot be used. {error}") from None
