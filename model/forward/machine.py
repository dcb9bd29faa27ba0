"""How much of the machine the worker takes."""

import contextlib
import ctypes
import functools
import gc
import os
import sys
from pathlib import Path

import psutil
import torch

# With more cores than this, one is left to the bot. With fewer, a low priority has to do.
_FEW_CORES = 4
_NICENESS = 5


@functools.cache
def thread_count() -> int:
    """Cached, because torch's own count, the physical cores, is later overwritten."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return threads_for(torch.get_num_threads(), min(cores, cpu_quota() or cores))


def threads_for(physical: int, allowed: float) -> int:
    # Rounded down: threads that overdraw a quota are all paused, and the bot with them.
    spare = 1 if allowed > _FEW_CORES else 0
    return max(1, min(physical, int(allowed) - spare))


def cpu_quota(root: Path = Path("/")) -> float | None:
    """The tightest limit, in cores, of this process's control groups and their parents."""
    quotas = (_quota_of(group) for group in _control_groups("cpu", root))
    return min((quota for quota in quotas if quota > 0), default=None)


def memory_bytes(root: Path = Path("/")) -> int:
    """The machine's memory, or the container's limit if that is lower. Swap is not counted."""
    limits = [psutil.virtual_memory().total]
    for group in _control_groups("memory", root):
        # The second file is that of cgroup version 1.
        for name in ("memory.max", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int((group / name).read_text()))
    return min(limits)


def _control_groups(controller: str, root: Path) -> list[Path]:
    """The folders of this process's control groups and of their parents."""
    folders: list[Path] = []
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount, group = root / "sys/fs/cgroup" / controllers, Path(name.lstrip("/"))
                folders += [mount / folder for folder in (group, *group.parents)]
    return folders


def _quota_of(group: Path) -> float:
    """Not above 0 if there is none. The second pair of files is that of cgroup version 1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = " ".join((group / name).read_text() for name in names).split()
            return int(quota) / int(period)
    return 0


def lower_priority() -> None:
    """Lower this thread's priority, and that of the threads that it starts."""
    with contextlib.suppress(AttributeError, OSError):
        os.nice(_NICENESS)


def return_freed_memory() -> None:
    """Give back what loading left behind, which glibc would otherwise keep."""
    gc.collect()
    # What remains lives for good. Later collections would pause replies to walk through it.
    gc.freeze()
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
