"""`samplecord serve`: runs a model's replicas on Ray until it is stopped."""

import contextlib
import logging
import signal
import time

from ...config.language import listed, tr
from ...config.loader import ConfigError
from ...config.schema import Config
from ...config.secrets import take_keys
from ...config.servers import RayOptions
from ...model.ray_serve.environment import confine_ray, require_ray

log = logging.getLogger(__name__)

_WATCH_SECONDS = 2


def serve_replicas(config: Config, name: str | None) -> None:
    """Run the replicas of the Ray model of this name, or of the only one, until a signal."""
    options = _find_options(config, name)
    require_ray()
    # The replicas inherit this environment.
    take_keys(config)
    confine_ray(options)
    from ...model.ray_serve.cluster import deployed

    log.info("Starting %d replicas of %s…", options.replicas, options.model)
    with contextlib.suppress(KeyboardInterrupt), deployed(options):
        # In place of Ray's handler, which makes a requested stop look like a failure.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        log.info("The replicas are ready, on the Ray at %s. Ctrl-C stops them.", options.head)
        while True:
            time.sleep(_WATCH_SECONDS)


def _find_options(config: Config, name: str | None) -> RayOptions:
    tables = {key: table for key, table in config.models.items() if table.kind == "ray"}
    if not tables:
        raise ConfigError(
            tr('The config has no [models.NAME] table with kind = "ray". See docs/deployment.md.')
        )
    found = [table for key, table in tables.items() if name is None or key.lower() == name.lower()]
    if len(found) != 1:
        raise ConfigError(
            tr("Name the Ray model to serve, one of: {tables}.", tables=listed(tables))
        )
    return found[0]
