"""Measures where the time of a system's run goes."""

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import PRNGKeyArray

from jaxdelay._base import AXIS, is_traced
from jaxdelay.engines._carry import Feeds
from jaxdelay.engines._choice import EngineName
from jaxdelay.modules._crossing import Crossing
from jaxdelay.modules._links import between, modules_of
from jaxdelay.modules._part import Part, Whole
from jaxdelay.modules._placement import Placement, place
from jaxdelay.modules._post import Post
from jaxdelay.network import Network, State
from jaxdelay.simulation import checked_lags, prepare, simulate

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
    modules = modules_of(system)
    if not isinstance(placement := system._placement, Placement):
        placement = place(system, dict.fromkeys(modules, 0))._placement
    mesh, hosts = placement.mesh(), dict(placement.hosts)
    run, run_time = _timed(lambda: simulate(system, duration, key=key, state=state, engine=engine))
    if not (steps := round(duration / system.dt)):
        raise ValueError("`duration` is 0, which leaves nothing to time. Pass a longer one.")

    end = jax.tree.map(_local, run.state)
    bare, events = prepare(system, end)
    whole = Whole(bare, checked_lags(system, end), events, end, Feeds({}, {}, {}))
    groups, window = placement.arrange(system, whole, engine)
    window = min(window, steps)
    windows = math.ceil(steps / window)
    compute, exchange, received = np.zeros((3, len(modules)))
    for index, module in enumerate(modules):
        device = mesh.devices[hosts[module]]
        if device.process_index == jax.process_index():
            arrays, static = eqx.partition(whole, eqx.is_array)
            args = eqx.combine(jax.device_put(arrays, device), static), module, window, windows
            _, compute[index] = _timed(_compute, *args, engine, device.platform)
        if incoming := [c for c in whole.crossings([module]) if hosts[c.sender] != hosts[module]]:
            _, exchange[index] = _timed(_exchanger(incoming, hosts, mesh, window, windows))
            ports = sum(len(crossing.wired) for crossing in incoming)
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
    parts = {module: part for own in groups for part in own for module in part}
    exchanges = windows if between(system, parts) else 0
    totals = {"run_time": run_time, "exchanges": exchanges, "window": window * system.dt}
    return xr.Dataset(columns, {"module": modules}, totals)


def _timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    jax.block_until_ready(function(*args))
    start = time.perf_counter()
    return jax.block_until_ready(function(*args)), time.perf_counter() - start


def _local(leaf: Any) -> Any:
    """This process's copy of an array that every device has."""
    return leaf.addressable_data(0) if isinstance(leaf, jax.Array) else leaf


@eqx.filter_jit
def _compute(
    whole: Whole, module: str, window: int, windows: int, engine: EngineName, platform: str
) -> Any:
    part = Part(whole, [module], engine, platform)

    def advance(index: Any, carry: Any) -> Any:
        step = whole.state.step + index * window
        return lax.optimization_barrier(part.advance(carry[0], step, whole.feeds, window))

    memory = part.memory(whole.state)
    _, *shapes = jax.eval_shape(advance, 0, (memory,))
    return lax.fori_loop(0, windows, advance, (memory, *jax.tree.map(jnp.zeros_like, shapes)))


def _exchanger(
    crossings: list[Crossing], hosts: dict[str, int], mesh: Mesh, window: int, windows: int
) -> Any:
    post = Post(crossings, hosts, mesh.size, window)

    def exchange() -> Any:
        value = lax.axis_index(AXIS).astype(float)
        values = {c.name: jnp.full((window, len(c.wired)), value) for c in crossings}
        start = jax.tree.map(lambda parcel: parcel + value, post.pack(0, values))
        return lax.fori_loop(0, windows, lambda _, parcels: post.exchange(parcels), start)

    out = PartitionSpec(AXIS)
    return jax.jit(jax.shard_map(exchange, mesh=mesh, in_specs=(), out_specs=out, check_vma=False))
