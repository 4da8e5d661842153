"""Runs a placed system, as one program on all devices.

Each device takes its own branch of a `lax.switch`, and keeps its memory in one flat vector, so that
unlike hosts have the same type. Devices talk only between switches, since a collective inside a
branch would deadlock. That is why `shard_map` runs with `check_vma=False`: it then sums the
gradients of shared parameters once, at its boundary, rather than wherever they are used.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from jaxdelay._base import AXIS, compiled
from jaxdelay.engines._carry import Feeds
from jaxdelay.engines._choice import EngineName
from jaxdelay.engines._run import Span
from jaxdelay.modules._host import Groups, Host
from jaxdelay.modules._part import Memory, Whole, joined
from jaxdelay.modules._post import Post
from jaxdelay.modules._traced import TracedDelays
from jaxdelay.modules._windows import engine_name, run_windows
from jaxdelay.network import State
from jaxdelay.simulation import as_opaque


@compiled
def run_on_devices(
    whole: Whole,
    spans: tuple[Span, Span],
    engine: EngineName,
    mesh: Mesh,
    groups: tuple[Groups, ...],
    window: int,
    traced: TracedDelays,
) -> tuple[State, dict[str, Array], str]:
    """The final state, the records and the engines. `groups` has the parts of each device."""
    arrays, static = eqx.partition(whole, eqx.is_array)
    engines: set[str] = set()

    def run(arrays: Whole, varying: Collection[str]) -> tuple[State, dict[str, Array]]:
        def on_each_device(arrays: Whole) -> tuple[State, dict[str, Array]]:
            whole = eqx.combine(jax.tree.map(as_opaque, arrays), static)
            whole = traced.guarded(whole, window, varying)
            devices = _Devices(whole, groups, engine, mesh.devices.flat[0].platform)
            engines.update(devices.engines)
            return run_windows(devices, whole, spans, traced.shortened(window, varying))

        everywhere = PartitionSpec()
        return jax.shard_map(
            on_each_device, mesh=mesh, in_specs=everywhere, out_specs=everywhere, check_vma=False
        )(arrays)

    state, records = traced.call(run, arrays)
    return state, records, engine_name(engines)


@final
class _Devices:
    """The `Team` of a placed system, as seen from any one device."""

    def __init__(
        self, whole: Whole, groups: tuple[Groups, ...], engine: EngineName, platform: str
    ) -> None:
        self._hosts = {i: Host(whole, own, engine, platform) for i, own in enumerate(groups) if own}
        self._count = len(groups)
        self._every = {name: watch.record_steps for name, watch in whole.net._watches().items()}
        modules = [sum(own, ()) for own in groups]
        homes = {module: index for index, own in enumerate(modules) for module in own}
        crossings = [c for own in modules for c in whole.crossings(own) if c.sender in own]
        self._post = functools.partial(Post, crossings, homes, self._count)
        self._flat = {i: ravel_pytree(host.start(whole.state)) for i, host in self._hosts.items()}
        self._width = max(len(vector) for vector, _ in self._flat.values())
        self._shapes = {n: x for h in self._hosts.values() for n, x in h.record_shapes().items()}
        self.engines = {name for host in self._hosts.values() for name in host.engines}

    def start(self, state: State) -> Array:
        return self._switch(lambda index: self._pack(self._hosts[index].start(state)))

    def edit(self, memory: Array, change: Callable[[Memory], Memory]) -> Array:
        return self._switch(lambda i, vector: self._pack(change(self._unpack(i, vector))), memory)

    def take_window(
        self, memory: Array, step: Array, feeds: Feeds, length: int
    ) -> tuple[Array, dict[str, Array]]:
        """The records are 0 for monitors on other devices."""
        post = self._post(length)
        blank = {
            name: jnp.zeros((-(-length // self._every[name]), *x.shape[1:]), x.dtype)
            for name, x in self._shapes.items()
        }

        def advance(index: int, vector: Array, step: Array, feeds: Feeds) -> Any:
            host, before = self._hosts[index], self._unpack(index, vector)
            after, records, sent = host.advance(before, step, feeds, length)
            return self._pack(after), blank | records, post.pack(index, sent)

        def receive(index: int, vector: Array, parcels: dict[int, Array]) -> Array:
            host, before = self._hosts[index], self._unpack(index, vector)
            return self._pack(host.receive(before, post.unpack(index, parcels)))

        compute = jax.checkpoint(functools.partial(self._switch, advance), prevent_cse=False)
        memory, records, parcels = compute(memory, step, feeds)
        return self._switch(receive, memory, post.exchange(parcels)), records

    def finish(self, memory: Array, records: dict[str, Array]) -> tuple[Memory, dict[str, Array]]:
        vectors = lax.all_gather(memory, AXIS)
        return joined(self._unpack(i, vectors[i]) for i in self._hosts), lax.psum(records, AXIS)

    def record_shapes(self) -> dict[str, Any]:
        return self._shapes

    def _switch(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function(index, *args)` for this device. One without modules gets zeros."""
        branches = [functools.partial(function, index) for index in self._hosts]
        if len(branches) < self._count:
            shapes = jax.eval_shape(branches[0], *args)
            branches.append(lambda *_: jax.tree.map(jnp.zeros_like, shapes))  # type: ignore[arg-type]
        order = [*self._hosts]
        choices = [order.index(i) if i in order else len(order) for i in range(self._count)]
        return lax.switch(jnp.array(choices)[lax.axis_index(AXIS)], branches, *args)

    def _pack(self, memory: Memory) -> Array:
        vector = ravel_pytree(memory)[0]
        return jnp.pad(vector, (0, self._width - len(vector)))

    def _unpack(self, index: int, vector: Array) -> Memory:
        example, unravel = self._flat[index]
        return unravel(vector[: len(example)])
