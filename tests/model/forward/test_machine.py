"""The worker's share of the machine."""

import pytest

from samplecord.model.forward.machine import cpu_quota, threads_for

V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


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
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


@pytest.mark.parametrize(
    ("physical", "allowed", "threads"),
    [(2, 2, 2), (8, 8, 7), (8, 16, 8), (64, 2.5, 2), (64, 0.5, 1), (64, 6, 5)],
)
def test_threads_stay_within_the_limit_and_leave_a_core_where_there_are_many(
    physical, allowed, threads
):
    assert threads_for(physical, allowed) == threads
