"""What this process may use of the machine."""

import contextlib
import os
from pathlib import Path
from typing import Any

import jax


def default_device() -> Any:
    """The device on which new arrays are made."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def host_bytes() -> int:
    """The machine's memory, or less where a container or a cluster's scheduler sets a limit."""
    limits = []
    with contextlib.suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    group = Path()
    with contextlib.suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip())
    for folder in (group, *group.parents):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", folder, "memory.max").read_text()))
    return min(limits, default=8 * 2**30)


def usable_cores() -> int:
    """The machine's cores, or fewer where a cluster's scheduler allows fewer."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
