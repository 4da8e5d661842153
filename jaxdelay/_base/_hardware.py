"""What this process may use of the machine, under Docker, SLURM and the like too."""

import contextlib
import functools
import math
import os
from pathlib import Path

import jax

_PROCESS = Path("/proc/self")


def default_device() -> jax.Device:  # type: ignore[valid-type]
    """The device on which new arrays are made."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def host_bytes() -> int:
    """The machine's memory, or less where a control group sets a limit."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for folder in _control_groups(_PROCESS):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def usable_cores() -> int:
    """The cores that this process may run on, or fewer if it has a quota of CPU time."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for folder in _control_groups(_PROCESS):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        match [number for name in names for number in _numbers(folder / name)]:
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits)


def spare_mappings() -> float:
    """How many more regions of memory Linux will map. Compiled code takes some for each loop."""
    limit = min(_numbers(Path("/proc/sys/vm/max_map_count")), default=math.inf)
    return limit - _read(_PROCESS / "maps").count("\n")


@functools.cache
def _control_groups(process: Path) -> list[Path]:
    """The folders of the process's cgroups, v1 and v2, and of those above, which bind it too."""
    groups: dict[str, Path] = {}
    for line in _read(process / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        groups |= dict.fromkeys(controllers.split(","), Path(group))
    folders = []
    for line in _read(process / "mountinfo").split("\n")[:-1]:
        _, _, _, root, mount, *_, kind, _, options = line.split(" ")
        controllers_here = {"cgroup": {"cpu", "memory"} & set(options.split(",")), "cgroup2": {""}}
        for controller in controllers_here.get(kind, set()) & set(groups):
            # A container may have only its own part of the tree mounted.
            own = groups[controller]
            own = own.relative_to(root) if own.is_relative_to(root) else Path()
            folders += [Path(mount, part) for part in (own, *own.parents)]
    return folders


def _numbers(path: Path) -> list[int]:
    """The numbers in a file. "No limit" is written as "max" or -1, and so is left out."""
    return [int(word) for word in _read(path).split() if word.isdigit()]


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
