"""Limits on cores and memory, from folders laid out as Linux lays out its control groups."""

import os

import psutil
import pytest

from jaxdelay._base import _hardware, host_bytes, usable_cores

GIB = 2**30
MACHINE_CORES, MACHINE_BYTES = 64, psutil.virtual_memory().total
V1_UNLIMITED = 9223372036854771712
JOB = "slurm/uid_1000/job_7"

# The process's groups, the mounts (root, folder, kind, options), the files, and the answers.
LAYOUTS = {
    "no control groups": (None, [], {}, MACHINE_CORES, MACHINE_BYTES),
    "v2 without limits": (
        "0::/user.slice",
        [("/", "all", "cgroup2", "rw")],
        {"all/user.slice/cpu.max": "max 100000", "all/user.slice/memory.max": "max"},
        *(MACHINE_CORES, MACHINE_BYTES),
    ),
    "v2 in Docker": (
        "0::/",
        [("/", "all", "cgroup2", "rw,nsdelegate")],
        {"all/cpu.max": "250000 100000", "all/memory.max": GIB},
        *(3, GIB),
    ),
    "v2 under SLURM, with the limits on the job and not on its task": (
        f"0::/{JOB}/step_0/task_0",
        [("/", "all", "cgroup2", "rw")],
        {
            f"all/{JOB}/cpu.max": "400000 100000",
            f"all/{JOB}/memory.max": GIB // 2,
            f"all/{JOB}/step_0/cpu.max": "800000 100000",
            f"all/{JOB}/step_0/memory.max": GIB,
            f"all/{JOB}/step_0/task_0/memory.max": "max",
            "all/slurm/uid_1000/job_8/memory.max": 1,
        },
        *(4, GIB // 2),
    ),
    "v1 in Docker, which mounts only the container's group": (
        "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc",
        [
            ("/docker/abc", "memory", "cgroup", "rw,memory"),
            ("/docker/abc", "cpu,cpuacct", "cgroup", "rw,cpu,cpuacct"),
        ],
        {
            "memory/memory.limit_in_bytes": GIB,
            "cpu,cpuacct/cpu.cfs_quota_us": 25000,
            "cpu,cpuacct/cpu.cfs_period_us": 50000,
        },
        *(1, GIB),
    ),
    "v1 under SLURM, beside an empty v2": (
        f"4:memory:/{JOB}/step_0\n3:cpu:/\n0::/",
        [
            ("/", "memory", "cgroup", "rw,memory"),
            ("/", "cpu", "cgroup", "rw,cpu"),
            ("/", "unified", "cgroup2", "rw"),
        ],
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            f"memory/{JOB}/memory.limit_in_bytes": GIB,
            f"memory/{JOB}/step_0/memory.limit_in_bytes": V1_UNLIMITED,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
        },
        *(MACHINE_CORES, GIB),
    ),
    "limits above what the machine has": (
        "0::/",
        [("/", "all", "cgroup2", "rw")],
        {"all/cpu.max": "10000000 100000", "all/memory.max": 2 * MACHINE_BYTES},
        *(MACHINE_CORES, MACHINE_BYTES),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cores_and_memory_follow_the_control_groups(layout, tmp_path, monkeypatch):
    groups, mounts, files, cores, memory = LAYOUTS[layout]
    if groups:
        lines = [
            f"37 36 0:33 {root} {tmp_path / folder} rw shared:9 - {kind} cgroup {options}"
            for root, folder, kind, options in [("/", "disk", "ext4", "rw"), *mounts]
        ]
        files = files | {"cgroup": groups, "mountinfo": "\n".join(lines)}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(f"{content}\n".encode())
    monkeypatch.setattr(_hardware, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(MACHINE_CORES), raising=False)
    assert (usable_cores(), host_bytes()) == (cores, memory)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cores_follow_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)
