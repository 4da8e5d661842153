"""Chooses how many runs go through the device at once."""

from collections.abc import Callable

import jax

from jaxdelay._base import default_device, host_bytes, least, usable_cores

_GPU_RUNS = 8192
_CPU_RUNS = 64
_LANES = 16


def compile_batch(
    lower: Callable[[int], jax.stages.Lowered],
    runs: int,
    size: int | None,
    usual: int | None = None,
    mesh: jax.sharding.Mesh | None = None,
) -> tuple[jax.stages.Compiled, int]:
    """The program for a batch, and its size: `size` if that is given.

    Otherwise the `usual` size, or else the one that keeps the device busy, is tried first, so that
    a second compilation is needed only if that does not fit in memory.
    """
    if size is not None:
        return lower(min(size, runs)).compile(), min(size, runs)
    device = default_device()
    busy = least(_busy_size(device), mesh) * (1 if mesh is None else mesh.size)
    most, free = usual or busy, least(_free_bytes(device), mesh)
    while True:
        size = usual if most == usual else _even_size(runs, most)
        try:
            program = lower(size).compile()
        except jax.errors.JaxRuntimeError as error:
            # On a GPU the compiler tries kernels out, and so can run out of memory itself.
            if size == 1 or "RESOURCE_EXHAUSTED" not in str(error):
                raise
            most = max(size // 4, 1)
            continue
        needed = _needed_bytes(program)
        if needed <= free or size == 1:
            return program, size
        most = max(int(0.9 * size * free / needed), 1)


def _even_size(runs: int, most: int) -> int:
    """The size up to `most` that wastes the least on padding, in whole vectors where it can."""
    batches = -(-runs // most)
    size = -(-runs // batches)
    return size if batches == 1 else min(-(-size // _LANES) * _LANES, most)


def _busy_size(device: jax.Device) -> int:
    if device.platform != "cpu":
        return _GPU_RUNS
    return max(_CPU_RUNS, _LANES * usable_cores())


def _needed_bytes(program: jax.stages.Compiled) -> int:
    use = program.memory_analysis()
    if use is None:
        return 0
    return use.temp_size_in_bytes + use.argument_size_in_bytes + use.output_size_in_bytes


def _free_bytes(device: jax.Device) -> float:
    """What a batch may take. The rest is for the results, fragmentation and other programs."""
    stats = device.memory_stats() or {}
    if "bytes_limit" in stats:
        return 0.7 * (stats["bytes_limit"] - stats.get("bytes_in_use", 0))
    return 0.25 * host_bytes()
