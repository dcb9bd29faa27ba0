"""A stand-in for Discord on 127.0.0.1, which the real discord.py client talks to.

It speaks REST and the gateway, and refuses what Discord refuses. `World` is how tests use it.
"""

from .addresses import point_client_at
from .entities import Permission
from .faults import Fault
from .world import World, until

__all__ = ["Fault", "Permission", "World", "point_client_at", "until"]
