"""Refuses a request that cannot fit in memory, before anything is allocated."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax

# Every machine has this much, so smaller requests do not cost a look at the system.
_SURELY_FITS = 2**28


class Need(NamedTuple):
    """Some bytes, what they are for, and the setting that makes them fewer."""

    size: int
    purpose: str
    remedy: str


def check_fits(needs: Iterable[Need], *, on_host: bool = False) -> None:
    """Raises `MemoryError`, naming the largest need, if together they pass all the memory."""
    needs = list(needs)
    total = sum(need.size for need in needs)
    if total <= _SURELY_FITS:
        return
    stats = {} if on_host else default_device().memory_stats() or {}
    limit = stats.get("bytes_limit") or host_bytes()
    if total > limit:
        size, purpose, remedy = max(needs)
        in_all = f", of {in_words(total)} in all" if total > 1.05 * size else ""
        where = "device" if "bytes_limit" in stats else "machine"
        raise MemoryError(
            f"{purpose} would take {in_words(size)}{in_all}, but the {where} has "
            f"{in_words(limit)} of memory. {remedy}"
        )


def float_bytes() -> int:
    """The size of one number of a run."""
    return jax.dtypes.canonicalize_dtype(float).itemsize


def in_words(size: float) -> str:
    """A number of bytes, such as `1.5 GB`."""
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} PB"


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
