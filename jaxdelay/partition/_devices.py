"""Runs a placed system as one program, in which each device holds only its own parts.

Each device takes its own branch of a `lax.switch`. Devices talk only between switches, since a
collective inside a branch would deadlock. That is why `shard_map` runs with `check_vma=False`: it
then sums the gradients of shared parameters once, at its boundary, rather than wherever they are
used.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, PartitionSpec
from jax.tree_util import GetAttrKey, KeyPath
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxdelay._base import AXIS, compiled, is_traced, on_the_host, onto, without_empty_inputs
from jaxdelay.engines import (
    Feeds,
    Records,
    Span,
    as_opaque,
    differentiated_by,
    is_tracing,
    run_span,
)
from jaxdelay.lowering import Plan
from jaxdelay.network import Cadence, State
from jaxdelay.partition._exchange import Channel, Exchange
from jaxdelay.partition._host import Host, Windows
from jaxdelay.partition._part import Part, Shares, joined, share_out
from jaxdelay.partition._slots import Loaded, Slots, specs_of
from jaxdelay.partition._traced import TracedDelays


class Placed(NamedTuple):
    """A system with the parts of each device, and the most steps between exchanges."""

    parts: list[list[Part]]
    channels: tuple[Channel, ...]
    mesh: Mesh
    window: int
    traced: TracedDelays


class _Layout(NamedTuple):
    """What is static of a run: the slots of the parts, of their states and of their feeds."""

    parts: Slots
    states: Slots
    feeds: Slots
    channels: tuple[Channel, ...]
    mesh: Mesh
    window: int


class _Arguments(NamedTuple):
    parts: list[Loaded]
    states: list[Loaded]
    feeds: list[Loaded]
    key: PRNGKeyArray | None
    step: Array
    traced: TracedDelays


def run_on_devices(placed: Placed, state: State, feeds: Feeds, span: Span) -> tuple[State, Records]:
    """The state and the records. Outside a transformation they are gathered on the host."""
    parts, flat = placed.parts, [part for own in placed.parts for part in own]
    with on_the_host(True):
        shares = share_out(flat, state, feeds)
    bounds = list(itertools.pairwise(itertools.accumulate(map(len, parts), initial=0)))
    states = [shares.states[first:last] for first, last in bounds]
    own_feeds = [shares.feeds[first:last] for first, last in bounds]
    is_paddable = not is_traced([part.plan.events for part in flat])
    slots = Slots.of(parts, _event_field) if is_paddable else Slots.of(parts)
    layout = _Layout(
        slots, Slots.of(states), Slots.of(own_feeds), placed.channels, placed.mesh, placed.window
    )
    mesh = None if is_tracing() else placed.mesh
    args = _Arguments(
        layout.parts.load(parts, mesh, keep=True),
        layout.states.load(states, mesh),
        layout.feeds.load(own_feeds, mesh),
        state.key,
        state.step,
        placed.traced,
    )
    is_concrete = mesh is not None and not is_traced(args)
    results, record_slots = _run(onto(placed.mesh, args), layout, span, is_concrete)
    memory, rows = jax.tree.map(_gathered, results) if is_concrete else results
    after: list[State] = []
    records: Records = {}
    for device in range(len(parts)):
        after += layout.states.unpack(device, [x[device] for x in memory])
        records |= record_slots.unpack(device, [x[device] for x in rows])
    return joined(state, after), records


@compiled
def _run(args: _Arguments, layout: _Layout, span: Span, is_concrete: bool) -> tuple[PyTree, Slots]:
    """The slots of the states and of the records, as [device, ...], and the latter's places."""
    found: list[Slots] = []

    def on_each_device(windows: Windows, args: _Arguments) -> PyTree:
        step = args.traced.guarded(args.step, layout.window)
        own = (
            layout.parts.own(args.parts),
            layout.states.own(args.states),
            layout.feeds.own(args.feeds),
        )
        parts, memory, feeds = as_opaque(own)
        devices = _Devices(layout, parts, feeds, (args.key, step), windows)
        found.append(devices.record_slots(memory))
        by_cadence = {devices.every[name]: count for name, count in span.records.items()}
        counts = {slot: by_cadence[cadence] for slot, cadence in devices.cadences.items()}
        memory, rows = run_span(devices, memory, step, (), span._replace(records=counts))
        results = memory, [rows[slot] for slot in counts]
        if is_concrete:
            return jax.tree.map(lambda x: x[None], results)
        return lax.all_gather(results, AXIS)

    def run(windows: Windows, args: _Arguments) -> PyTree:
        whole: PyTree = PartitionSpec()
        slots: PyTree = specs_of(args.parts), specs_of(args.states), specs_of(args.feeds)
        return jax.shard_map(
            without_empty_inputs(functools.partial(on_each_device, windows)),
            mesh=layout.mesh,
            in_specs=(_Arguments._make([*slots, whole, whole, whole]),),
            out_specs=PartitionSpec(AXIS) if is_concrete else whole,
            check_vma=False,
        )(args)

    def differentiated(varies: tuple[_Arguments]) -> Callable[..., PyTree]:
        return functools.partial(run, args.traced.windows(layout.window, varies[0].traced))

    plain = functools.partial(run, Windows(layout.window))
    results = plain(args) if is_concrete else differentiated_by(plain, differentiated, args)
    return results, found[0]


@final
class _Devices:
    """The `Blocks` of a placed system, as seen from any one device. Its memory is in slots."""

    def __init__(
        self,
        layout: _Layout,
        parts: list[Array],
        feeds: list[Array],
        start: tuple[PRNGKeyArray | None, Array],
        windows: Windows,
    ) -> None:
        self._layout, self._channels, self._windows = layout, layout.channels, windows
        self._parts, self._feeds, (self._key, self._first) = parts, feeds, start
        self._count = layout.mesh.size
        self.every: dict[str, Cadence] = {}
        self._longest: list[Callable[[int, int], int]] = []

    def record_slots(self, memory: list[Array]) -> Slots:
        """Finds the slots of one row of the records. Those of one slot have one cadence."""

        def row(device: int, memory: list[Array]) -> Records:
            host, states = self._host(device, memory)
            self.every |= host.cadences
            self._longest.append(host.block_length)
            feeds = jax.tree.map(
                lambda rows: jnp.zeros((1, *rows.shape[1:])), self._own_feeds(device)
            )
            return jax.tree.map(
                lambda rows: rows[0], host.advance(states, self._first, feeds, 1)[1]
            )

        rows = [jax.eval_shape(functools.partial(row, k), memory) for k in range(self._count)]
        self._records = Slots.of(rows, lambda path: self.every[path[0].key])
        self.cadences: PyTree = {str(k): slot.kind for k, slot in enumerate(self._records.slots)}
        return self._records

    def block_length(self, steps: int, stretch: int) -> int:
        return min(longest(steps, stretch) for longest in self._longest)

    def edit(self, memory: list[Array], change: Callable[[Plan, State], State]) -> list[Array]:
        def edited(device: int, memory: list[Array]) -> list[Array]:
            host, states = self._host(device, memory)
            return self._layout.states.pack(device, host.edit(states, change))

        return self._switch(edited, memory)

    def advance(
        self, memory: list[Array], step: Array, _: PyTree, length: int
    ) -> tuple[list[Array], Records]:
        exchange, pack = Exchange(self._channels, self._count, length), self._layout.states.pack

        def advance(device: int, memory: list[Array], step: Array) -> PyTree:
            host, states = self._host(device, memory)
            window = functools.partial(
                lax.dynamic_slice_in_dim, start_index=step - self._first, slice_size=length
            )
            feeds = jax.tree.map(window, self._own_feeds(device))
            states, records, sent = host.advance_and_send(states, step, feeds, length)
            return (
                pack(device, states),
                self._packed(device, records, length),
                exchange.pack(device, sent),
            )

        def receive(device: int, memory: list[Array], messages: dict[int, Array]) -> list[Array]:
            host, states = self._host(device, memory)
            return pack(device, host.receive(states, exchange.unpack(device, messages)))

        memory, records, messages = self._switch(advance, memory, step)
        return self._switch(receive, memory, exchange.send(messages)), records

    def _packed(self, device: int, records: Records, length: int) -> Records:
        places = zip(self._records.places[device], jax.tree.leaves(records), strict=True)
        own = {slot: rows.reshape(len(rows), -1) for (slot, _), rows in places}
        packed = {}
        for k, slot in enumerate(self._records.slots):
            rows = own.get(k, jnp.zeros((self.cadences[str(k)].most_in(length), 0), slot.dtype))
            packed[str(k)] = jnp.pad(rows, ((0, 0), (0, slot.size - rows.shape[1])))
        return packed

    def _host(self, device: int, memory: list[Array]) -> tuple[Host, list[State]]:
        parts = self._layout.parts.unpack(device, self._parts, padded=True)
        states = self._layout.states.unpack(device, memory)
        return Host(
            parts, Shares(states, self._own_feeds(device)), self._key, self._windows
        ), states

    def _own_feeds(self, device: int) -> list[Feeds]:
        return self._layout.feeds.unpack(device, self._feeds)

    def _switch(self, function: Callable[..., PyTree], *args: PyTree) -> PyTree:
        """`function(device, *args)` for this device."""
        branches = [functools.partial(function, device) for device in range(self._count)]
        return lax.switch(lax.axis_index(AXIS), branches, *args)


def _event_field(path: KeyPath) -> str | None:
    """Synapses may be padded at their end. Cutting that off would copy them in every window."""
    names = [key.name for key in path if isinstance(key, GetAttrKey)]
    return (
        names[-1] if names[:2] == ["plan", "events"] and names[2] in ("places", "amounts") else None
    )


def _gathered(array: Array) -> np.ndarray:
    if array.is_fully_addressable:
        return np.asarray(array)
    return multihost_utils.process_allgather(array, tiled=True)
