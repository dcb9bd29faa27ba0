# pyright: reportMissingImports=false
"""Starts or joins Ray and deploys the replicas. It runs in `samplecord serve` and the gateway."""

import contextlib
import logging
import re
from collections.abc import Iterator
from typing import Any

import ray
from ray import serve
from ray.serve.config import AutoscalingConfig

from ...config.servers import RayOptions
from ...strategies.errors import describe_fault
from ..errors import ModelError
from .environment import is_listening
from .replica import Replica

_ROUTER = "ray.serve.experimental.consistent_hash_router.ConsistentHashRouter"
_QUIET: dict[str, Any] = {"log_level": "WARNING", "enable_access_log": False}
# Only short lines of text pass through it. Ray's default is 30% of the memory.
_OBJECT_STORE_BYTES = 256 * 2**20
_UPSCALE_SECONDS = 10
# How long a replica that is no longer needed may take to finish its replies.
_DRAIN_SECONDS = 120


def join(options: RayOptions, relay_logs: bool = False) -> None:
    """Connect to the Ray that the options name, which must be running."""
    address = options.head
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    # Ray itself would try for minutes.
    if not is_listening(address):
        remedy = "Check address." if options.address else "Start it with `samplecord serve`."
        raise ModelError(f"No Ray answers at {address}. {remedy}")
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=relay_logs)
    except Exception as error:
        raise ModelError(
            f"The Ray at {address} cannot be joined ({describe_fault(error)}). Run on one of its "
            "nodes, with its versions of Ray and Python, and its token."
        ) from None


@contextlib.contextmanager
def deployed(options: RayOptions) -> Iterator[None]:
    """The replicas run until the block ends."""
    with contextlib.ExitStack() as stack:
        stack.callback(ray.shutdown)
        if options.address:
            join(options, relay_logs=True)
            # On a cluster that runs no Serve yet, this opens no HTTP port.
            serve.start(proxy_location="Disabled")
            stack.callback(serve.delete, options.application)
        else:
            _start_local(options)
            _check_resources(options)
            serve.start(proxy_location="Disabled", logging_config=_QUIET)
        try:
            serve.run(_application(options), name=options.application, route_prefix=None)
        except RuntimeError as error:
            raise ModelError(_why_none_started(options) or f"No replica started: {error}") from None
        yield


def _why_none_started(options: RayOptions) -> str | None:
    """The replica's own message, which is the last line of a traceback in its status."""
    status = serve.status().applications.get(options.application)
    messages = [entry.message for entry in status.deployments.values()] if status else []
    found = re.search(r"ModelError: (.*)", "\n".join(messages))
    return found[1] if found else None


def _start_local(options: RayOptions) -> None:
    if is_listening(options.head):
        raise ModelError(
            f"The port {options.local_port} is in use. Is `samplecord serve` running already? "
            "Another model needs another local_port."
        )
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    ray.init(
        "local",
        include_dashboard=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        logging_level=logging.ERROR,
    )


def _check_resources(options: RayOptions) -> None:
    """A replica that does not fit would wait for ever. Only a cluster can grow."""
    for kind, each in (("CPU", options.cpus_per_replica), ("GPU", options.gpus_per_replica)):
        present = ray.cluster_resources().get(kind, 0)
        if options.replicas * each > present:
            raise ModelError(
                f"{options.replicas} replicas need {options.replicas * each:g} {kind}s, and this "
                f"machine has {present:g}. Lower replicas or {kind.lower()}s_per_replica."
            )


def _application(options: RayOptions) -> Any:
    scaling: dict[str, Any] = {"num_replicas": options.replicas}
    if options.most_replicas > options.replicas:
        scaling = {
            "autoscaling_config": AutoscalingConfig(
                min_replicas=options.replicas,
                max_replicas=options.most_replicas,
                # Below a full batch, so that a replica is loading before requests must wait.
                target_ongoing_requests=0.75 * options.parallel_replies,
                upscale_delay_s=_UPSCALE_SECONDS,
            )
        }
    return serve.deployment(
        Replica,
        ray_actor_options={
            "num_cpus": options.cpus_per_replica,
            "num_gpus": options.gpus_per_replica,
        },
        max_ongoing_requests=options.parallel_replies,
        max_queued_requests=options.queued_requests,
        request_router_config={"request_router_class": _ROUTER},
        max_constructor_retry_count=1,
        graceful_shutdown_timeout_s=_DRAIN_SECONDS,
        logging_config=_QUIET,
        **scaling,
    ).bind(options)
