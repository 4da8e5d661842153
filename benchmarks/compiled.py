"""Compiles and times JAX functions."""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any, final

import jax


@final
class Compiled:
    """`function` under `jit`, compiled ahead of time for arguments like `args`."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        start = time.perf_counter()
        self._executable = jax.jit(function).lower(*args).compile()
        self.compile_seconds = time.perf_counter() - start

    @property
    def bytes(self) -> int:
        """The memory that one call needs, by XLA's own analysis."""
        use: Any = self._executable.memory_analysis()
        return use.temp_size_in_bytes + use.argument_size_in_bytes + use.output_size_in_bytes

    def fits(self) -> bool:
        """Whether it leaves a fifth of an accelerator's memory free, or half of the host's."""
        if limit := (jax.devices()[0].memory_stats() or {}).get("bytes_limit"):
            return self.bytes <= 0.8 * limit
        return self.bytes <= 0.5 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def __call__(self, *args: Any) -> Any:
        return jax.device_get(self._executable(*args))

    def time(self, seconds: float, *args: Any) -> tuple[float, Any]:
        """The `median_time` of a call, with its arguments on the device. Warm it up first."""
        args = jax.block_until_ready(jax.device_put(args))
        median, result = median_time(seconds, lambda: self._executable(*args))
        return median, jax.device_get(result)


def median_time(seconds: float, call: Callable[[], Any]) -> tuple[float, Any]:
    """The median time of the calls that fill `seconds`, at least one, and the last result."""
    times: list[float] = []
    while not times or sum(times) < seconds:
        start = time.perf_counter()
        result = jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return statistics.median(times), result
