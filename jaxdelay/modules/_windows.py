"""Runs a placed system: one program on all devices, which alternates windows and exchanges.

Each device takes its own branch of a `lax.switch`, and keeps its part's memory in one flat vector,
so that unlike parts have the same type. Devices talk only between switches, since a collective
inside a branch would deadlock. That is why `shard_map` runs with `check_vma=False`: it then sums
the gradients of shared parameters once, at its boundary, rather than wherever they are used.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from jaxdelay._spreading import AXIS
from jaxdelay._values import replace
from jaxdelay.delays._lags import Lags
from jaxdelay.engines._choice import EngineName
from jaxdelay.engines._run import Span
from jaxdelay.engines._step import Feeds
from jaxdelay.modules._crossing import Post
from jaxdelay.modules._part import FIELDS, Memory, Part, Whole, blank_feeds
from jaxdelay.monitors._base import pools_after_transient
from jaxdelay.network import State

LONGEST_WINDOW = 4096
_KEPT_BYTES = 64 * 2**20


@eqx.filter_jit
def run_windows(
    whole: Whole,
    spans: tuple[Span, Span],
    engine: EngineName,
    mesh: Mesh,
    hosts: tuple[tuple[str, int], ...],
    window: int | None,
    traced: tuple[str, ...],
) -> tuple[State, dict[str, Array], str]:
    """The final state, the records, and the engine: `"fused"` if every device ran that."""
    steps, horizon = min(window or LONGEST_WINDOW, LONGEST_WINDOW), spans[1].horizon
    steps = steps if horizon is None else _divisor(horizon, steps)
    arrays, static = eqx.partition(whole, eqx.is_array)
    engines: set[str] = set()

    def on_each_device(arrays: Any) -> tuple[State, dict[str, Array]]:
        whole = eqx.combine(jax.tree.map(_as_opaque, arrays), static)
        for name in traced:
            whole = _guarded(whole, name, steps)
        devices = _Devices(whole, dict(hosts), mesh, engine)
        engines.update(part.engine.name for part in devices.parts.values())
        return devices.run(spans, steps)

    everywhere = PartitionSpec()
    run = jax.shard_map(
        on_each_device, mesh=mesh, in_specs=everywhere, out_specs=everywhere, check_vma=False
    )
    return *run(arrays), max(engines)


@final
class _Devices:
    """The parts of a system, as seen from any one device."""

    def __init__(self, whole: Whole, hosts: dict[str, int], mesh: Mesh, engine: EngineName) -> None:
        self._whole, self._count, self._crossings = whole, mesh.size, whole.crossings(hosts)
        platform = mesh.devices.flat[0].platform
        self.parts = {h: Part(whole, hosts, h, engine, platform) for h in sorted({*hosts.values()})}
        self._flat = {h: ravel_pytree(part.memory(whole.state)) for h, part in self.parts.items()}
        self._width = max(len(vector) for vector, _ in self._flat.values())

    def run(self, spans: tuple[Span, Span], window: int) -> tuple[State, dict[str, Array]]:
        (net, _, _, state, feeds), (transient, span) = self._whole, spans
        vector = self._switch(lambda host, part: self._pack(part.memory(state)))
        if transient.steps:
            before = jax.tree.map(lambda rows: rows[: transient.steps], feeds)
            vector, _ = self._span(vector, state.step, before, transient, window)
            vector = self._edit(
                vector,
                lambda _, m: m | {"_pools": pools_after_transient(net.monitors, m["_pools"])},
            )
            feeds = jax.tree.map(lambda rows: rows[transient.steps :], feeds)
        start = state.step + transient.steps
        vector, records = self._span(vector, start, feeds, span, window)
        vectors = lax.all_gather(vector, AXIS)
        memories = [self._unpack(host, vectors[host]) for host in self.parts]
        fields = {f: {k: v for memory in memories for k, v in memory[f].items()} for f in FIELDS}
        return replace(state, step=start + span.steps, **fields), lax.psum(records, AXIS)

    def _span(
        self, vector: Array, first: Array, feeds: Feeds, span: Span, window: int
    ) -> tuple[Array, dict[str, Array]]:
        """The memory after `span`, and the records, which are 0 for monitors on other devices."""
        watches, shapes = self._whole.net._watches(), self._record_shapes()

        def take_window(length: int, loop: Any, feeds: Feeds) -> tuple[Any, None]:
            vector, step, buffers = loop
            if span.horizon is not None:
                is_cut = (step > first) & ((step - first) % span.horizon == 0)
                vector = self._edit(vector, lambda _, memory: _cut(memory, is_cut))
            post = Post(self._crossings, self._count, length)
            blank = {
                name: jnp.zeros((-(-length // watches[name].record_steps), *x.shape[1:]), x.dtype)
                for name, x in shapes.items()
            }

            def advance(host: int, part: Part, vector: Array, step: Array, feeds: Feeds) -> Any:
                memory, records, sent = part.advance(
                    self._unpack(host, vector), step, feeds, length
                )
                return self._pack(memory), blank | records, post.pack(host, sent)

            compute = jax.checkpoint(functools.partial(self._switch, advance), prevent_cse=False)
            vector, records, parcels = compute(vector, step, feeds)
            parcels = post.exchange(parcels)
            vector = self._edit(
                vector, lambda h, memory: self.parts[h].receive(memory, post.unpack(h, parcels))
            )
            for name, buffer in buffers.items():
                row = step // watches[name].record_steps - first // watches[name].record_steps
                buffers[name] = lax.dynamic_update_slice_in_dim(buffer, records[name], row, 0)
            return (vector, step + length, buffers), None

        # One spare row takes the last record of a window when it means nothing.
        buffers = {
            name: jnp.zeros((records + 1, *shapes[name].shape[1:]), shapes[name].dtype)
            for name, records in span.records.items()
        }
        loop: Any = vector, first, buffers
        count, rest = divmod(span.steps, window)
        if count:
            rows = jax.tree.map(lambda x: x[: count * window].reshape(count, window, -1), feeds)
            loop = _scan(functools.partial(take_window, window), loop, rows, count, vector.nbytes)
        if rest:
            loop, _ = take_window(rest, loop, jax.tree.map(lambda x: x[-rest:], feeds))
        return loop[0], {name: buffer[:-1] for name, buffer in loop[2].items()}

    def _record_shapes(self) -> dict[str, Any]:
        state, feeds = self._whole.state, blank_feeds(self._whole.feeds, 1)
        shapes: dict[str, Any] = {}
        for part in self.parts.values():
            shapes |= jax.eval_shape(
                lambda p=part: p.advance(p.memory(state), state.step, feeds, 1)
            )[1]
        return shapes

    def _switch(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function(host, part, *args)` for this device's part. One without a part gets zeros."""
        branches = [functools.partial(function, *item) for item in self.parts.items()]
        if len(branches) < self._count:
            shapes = jax.eval_shape(branches[0], *args)
            branches.append(lambda *_: jax.tree.map(jnp.zeros_like, shapes))  # type: ignore[arg-type]
        order = [*self.parts]
        choices = [order.index(h) if h in order else len(order) for h in range(self._count)]
        return lax.switch(jnp.array(choices)[lax.axis_index(AXIS)], branches, *args)

    def _edit(self, vector: Array, change: Callable[[int, Memory], Memory]) -> Array:
        return self._switch(lambda h, _, v: self._pack(change(h, self._unpack(h, v))), vector)

    def _pack(self, memory: Memory) -> Array:
        vector = ravel_pytree(memory)[0]
        return jnp.pad(vector, (0, self._width - len(vector)))

    def _unpack(self, host: int, vector: Array) -> Memory:
        example, unravel = self._flat[host]
        return unravel(vector[: len(example)])


def _guarded(whole: Whole, name: str, window: int) -> Whole:
    """Checks traced delays between devices, on the integers that the run uses.

    Every device must raise, or the others would wait for it at the next exchange.
    """
    message = (
        f"A delay of {name!r} is shorter than the window of {window * whole.net.dt:g} ms between "
        "exchanges. Give `place` a `window` that is no longer than any value that it will take."
    )
    if name in whole.lags:
        steps, fractions = whole.lags[name]
        lags = Lags(eqx.error_if(steps, steps < window, message), fractions)
        return whole._replace(lags=whole.lags | {name: lags})

    def refuse(*_: Any) -> Any:
        # A spike's delay gets its gradient from earlier arrivals, which a window leaves behind.
        raise ValueError(
            f"The delays of {name!r} carry spikes between devices, and have no gradient there. "
            "Put both of its modules on one device to fit them."
        )

    without_gradient = jax.custom_jvp(lambda delays: delays)
    without_gradient.defjvp(refuse)
    events, columns = whole.events[name], whole.state._queues[name].shape[1]
    places = eqx.error_if(events.places, events.places < window * columns, message)
    events = events._replace(places=places, delays=without_gradient(events.delays))
    return whole._replace(events=whole.events | {name: events})


def _scan(body: Callable[..., Any], loop: Any, rows: Any, count: int, size: int) -> Any:
    """A gradient keeps `size` bytes for each turn. If that is much, turns are redone in groups."""
    inner = _divisor(count, 2 * math.isqrt(count)) if count * size > _KEPT_BYTES else 1
    if inner == 1:
        return lax.scan(body, loop, rows, count)[0]
    group = jax.checkpoint(lambda loop, rows: lax.scan(body, loop, rows, inner), prevent_cse=False)
    rows = jax.tree.map(lambda x: x.reshape(-1, inner, *x.shape[1:]), rows)
    return lax.scan(group, loop, rows, count // inner)[0]


def _divisor(number: int, most: int) -> int:
    return next(divisor for divisor in range(min(most, number), 0, -1) if number % divisor == 0)


def _cut(memory: Memory, now: Array) -> Memory:
    dynamics = {field: memory[field] for field in ("variables", "past", "_queues", "heard")}
    return memory | jax.tree.map(lambda x: jnp.where(now, lax.stop_gradient(x), x), dynamics)


def _as_opaque(leaf: Any) -> Any:
    """As in `simulate`, constants that XLA could fold would change bits between splits."""
    return (
        lax.optimization_barrier(jnp.asarray(leaf, float)) if eqx.is_inexact_array(leaf) else leaf
    )
