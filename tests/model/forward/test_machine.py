"""The worker's share of the machine."""

import psutil
import pytest

from samplecord.model.forward.machine import cpu_quota, memory_bytes, threads_for

V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


def write_groups(root, groups, files):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": groups}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "800000 100000"}, 2),
        ("3:cpu,cpuacct:/docker/1", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n"}, 0.5),
        ("3:cpu,cpuacct:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, None),
        ("nonsense", {}, None),
    ],
)
def test_a_container_s_limit_is_read(tmp_path, groups, files, cores):
    write_groups(tmp_path, groups, files)
    assert cpu_quota(tmp_path) == cores


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/a/b", {"a/memory.max": "1000\n", "a/b/memory.max": "max\n"}, 1000),
        ("4:memory:/docker/1", {"memory/memory.limit_in_bytes": "2000\n"}, 2000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712\n"}, None),
        ("nonsense", {}, None),
    ],
)
def test_memory_is_the_machine_s_or_a_container_s_lower_limit(tmp_path, groups, files, limit):
    write_groups(tmp_path, groups, files)
    assert memory_bytes(tmp_path) == (limit or psutil.virtual_memory().total)


@pytest.mark.parametrize(
    ("physical", "allowed", "threads"),
    [(2, 2, 2), (8, 8, 7), (8, 16, 8), (64, 2.5, 2), (64, 0.5, 1), (64, 6, 5)],
)
def test_threads_stay_within_the_limit_and_leave_a_core_where_there_are_many(
    physical, allowed, threads
):
    assert threads_for(physical, allowed) == threads
