"""The gateway's main loop. It runs in a child process, which speaks the worker's protocol.

Ray ends a process that has lost its cluster, so the main process must not join Ray itself.
"""

import asyncio
import logging
import os
import sys
from pathlib import Path

from ...config.servers import RayOptions
from ..errors import ErrorCode, ModelError
from ..events import Failed
from ..worker import protocol
from ..worker.heartbeat import Heartbeat
from .environment import confine_ray, is_listening

_WATCH_SECONDS = 1
# A cluster is given up after this many failed looks in a row.
_MISSES = 2


async def _serve(options: RayOptions) -> None:
    loop, requests = asyncio.get_running_loop(), asyncio.Queue[bytes]()
    send = protocol.attach_to_parent(
        lambda line: loop.call_soon_threadsafe(requests.put_nowait, line)
    )
    job, load = protocol.decode(await requests.get())
    heartbeat = Heartbeat(Path(load.heartbeat))
    try:
        confine_ray(options)
        from .cluster import join
        from .relay import Relay

        join(options)
        relay = Relay(options, load.plugins, send)
        send(protocol.encode(job, await relay.describe()))
    except ModelError as error:
        send(protocol.encode(job, Failed(str(error), ErrorCode.UNAVAILABLE)))
        os._exit(1)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_end_with_cluster(options, heartbeat))
        while True:
            relay.take(*protocol.decode(await requests.get()))


async def _end_with_cluster(options: RayOptions, heartbeat: Heartbeat) -> None:
    """Ray takes a minute to notice. The bot then starts a new gateway, which joins afresh."""
    misses = 0
    while misses < _MISSES:
        heartbeat.mark(None)
        await asyncio.sleep(_WATCH_SECONDS)
        misses = 0 if await asyncio.to_thread(is_listening, options.head) else misses + 1
    os._exit(1)


if __name__ == "__main__":
    logging.basicConfig(format="%(levelname)s ray: %(message)s")
    asyncio.run(_serve(RayOptions.model_validate_json(sys.argv[1])))
