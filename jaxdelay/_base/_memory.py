"""Refuses a request that cannot fit in memory, before anything is allocated."""

from collections.abc import Iterable
from typing import NamedTuple

import jax

from jaxdelay._base._hardware import default_device, host_bytes

# Every machine has this much, so smaller requests do not cost a look at the system.
_SURELY_FITS = 2**28


class TooLargeError(MemoryError, ValueError):
    """A request that is refused because it could not fit."""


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
        raise TooLargeError(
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
