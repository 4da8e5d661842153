"""Measures where the time of a system's run goes."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxdelay._base import AXIS, compiled, is_traced
from jaxdelay.engines import EngineName, Feeds, Job
from jaxdelay.lowering import lower
from jaxdelay.modules._placement import modules_in, place
from jaxdelay.network import Network, State
from jaxdelay.partition import Channel, Exchange, Host, Part, Placement, Shares, Windows, share_out
from jaxdelay.simulation import simulate

if TYPE_CHECKING:
    import xarray as xr


def profile(
    system: Network,
    duration: float,
    *,
    key: PRNGKeyArray | None = None,
    state: State | None = None,
    engine: EngineName = "auto",
) -> "xr.Dataset":
    """Times a run of a system, and then each module and each exchange alone.

    A compiled run has no clock inside, so the pieces are run again by themselves, for as many
    windows. A module then goes on from the run's end, and hears nothing new. Compilation is left
    out of all times. The arguments are those of `simulate`.

    Returns:
        A dataset over `module`, with `compute_time` and `exchange_time` in seconds, the
        `bytes` that its wired ports got from other devices, and their `throughput` in bytes for
        each second of exchange. Its attributes are the whole run's `run_time` in seconds, the
        number of `exchanges`, and the `window` in ms.
    """
    import xarray as xr

    if not isinstance(system, Network) or is_traced(system):
        raise TypeError("Pass `profile` the result of `connect` or `place`, outside `jit`.")
    modules = modules_in(system)
    placement = system._runner or place(system, dict.fromkeys(modules, 0))._runner
    assert isinstance(placement, Placement)
    hosts = dict(placement.hosts)
    run, run_time = _timed(lambda: simulate(system, duration, key=key, state=state, engine=engine))
    if not (steps := round(duration / system.dt)):
        raise ValueError("`duration` is 0, which leaves nothing to time. Pass a longer one.")

    end = jax.tree.map(_local, run.state)
    job = Job(lower(system, end), end, Feeds({}, {}, {}), engine, placement.platform)
    placed = placement.arrange(job)
    mesh, window = placed.mesh, min(placed.window, steps)
    windows = math.ceil(steps / window)
    parts = [Part.of(job, [module]) for module in modules]
    compute, exchange, received = np.zeros((3, len(modules)))
    states, feeds = share_out(parts, end, job.feeds)
    for index, part in enumerate(parts):
        device = mesh.devices[hosts[modules[index]]]
        if device.process_index == jax.process_index():
            args = jax.device_put(
                (part, Shares([states[index]], [feeds[index]]), end.key, end.step), device
            )
            _, compute[index] = _timed(_compute, *args, window, windows)
        if channels := [channel for channel in placed.channels if channel.name in part.inlets]:
            _, exchange[index] = _timed(_exchanger(channels, mesh, window, windows))
            ports = sum(channel.ports for channel in channels)
            received[index] = ports * steps * jnp.result_type(float).itemsize
    if mesh.is_multi_process:
        compute, exchange = multihost_utils.process_allgather(np.stack([compute, exchange])).max(0)
    throughput = np.divide(received, exchange, out=np.zeros(len(modules)), where=exchange > 0)
    columns = {
        "compute_time": ("module", compute, {"units": "s"}),
        "exchange_time": ("module", exchange, {"units": "s"}),
        "bytes": ("module", received.astype(np.int64)),
        "throughput": ("module", throughput, {"units": "B/s"}),
    }
    exchanges = windows if any(part.inlets for own in placed.parts for part in own) else 0
    totals = {"run_time": run_time, "exchanges": exchanges, "window": window * system.dt}
    return xr.Dataset(columns, {"module": list(modules)}, totals)


def _timed(function: Callable[..., PyTree], *args: PyTree) -> tuple[PyTree, float]:
    jax.block_until_ready(function(*args))
    start = time.perf_counter()
    return jax.block_until_ready(function(*args)), time.perf_counter() - start


def _local(leaf: PyTree) -> PyTree:
    """This process's copy of an array that every device has."""
    return leaf.addressable_data(0) if isinstance(leaf, jax.Array) else leaf


@compiled
def _compute(
    part: Part, shares: Shares, key: PRNGKeyArray | None, first: Array, window: int, windows: int
) -> PyTree:
    host = Host([part], shares, key, Windows(window))

    def advance(index: Array | int, carry: PyTree) -> PyTree:
        after = host.advance_and_send(carry[0], first + index * window, shares.feeds, window)
        return lax.optimization_barrier(after)

    _, *shapes = jax.eval_shape(advance, 0, (shares.states,))
    start = shares.states, *jax.tree.map(jnp.zeros_like, shapes)
    return lax.fori_loop(0, windows, advance, start)


def _exchanger(
    channels: list[Channel], mesh: Mesh, window: int, windows: int
) -> Callable[[], PyTree]:
    exchange = Exchange(channels, mesh.size, window)

    def send() -> PyTree:
        value = lax.axis_index(AXIS).astype(float)
        values = {channel.name: jnp.full((window, channel.ports), value) for channel in channels}
        start = jax.tree.map(lambda message: message + value, exchange.pack(0, values))
        return lax.fori_loop(0, windows, lambda _, messages: exchange.send(messages), start)

    out = PartitionSpec(AXIS)
    return jax.jit(jax.shard_map(send, mesh=mesh, in_specs=(), out_specs=out, check_vma=False))
