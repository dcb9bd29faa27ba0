"""The child process through which the bot uses Ray. To the bot it looks like a worker.

Ray ends a process that has lost its cluster, and that must not be the bot's.
"""

import asyncio
import logging
import os
import sys
from pathlib import Path

from ...config.servers import RayOptions
from ..errors import ModelError
from ..events import Failed
from ..worker import protocol
from ..worker.heartbeat import Beacon
from ..worker.pipes import attach_to_bot
from .environment import confine_ray, is_listening

_WATCH_SECONDS = 1
# A cluster is given up after this many failed looks in a row.
_MISSES = 2


async def _serve(options: RayOptions) -> None:
    loop, orders = asyncio.get_running_loop(), asyncio.Queue[bytes]()
    send = attach_to_bot(lambda line: loop.call_soon_threadsafe(orders.put_nowait, line))
    job, load = protocol.decode(await orders.get())
    beacon = Beacon(Path(load.beacon))
    try:
        confine_ray(options)
        from .cluster import join
        from .relay import Relay

        join(options)
        relay = Relay(options, load.plugins, send)
        send(protocol.encode(job, await relay.describe()))
    except ModelError as error:
        send(protocol.encode(job, Failed(str(error))))
        os._exit(1)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_end_with_cluster(options, beacon))
        while True:
            relay.take(*protocol.decode(await orders.get()))


async def _end_with_cluster(options: RayOptions, beacon: Beacon) -> None:
    """Ray takes a minute to notice. The bot then starts a new gateway, which joins afresh."""
    misses = 0
    while misses < _MISSES:
        beacon.mark(None)
        await asyncio.sleep(_WATCH_SECONDS)
        misses = 0 if await asyncio.to_thread(is_listening, options.head) else misses + 1
    os._exit(1)


if __name__ == "__main__":
    logging.basicConfig(format="%(levelname)s ray: %(message)s")
    asyncio.run(_serve(RayOptions.model_validate_json(sys.argv[1])))
