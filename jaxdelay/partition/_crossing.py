"""Links between parts: what their sources send after a window, and what their targets make of it.

No such link is shorter than the window, so all that it delivers within one was sent before.
"""

from collections.abc import Callable
from typing import Self, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxdelay._base import PlainModule, assembled, replace
from jaxdelay.engines import quantities
from jaxdelay.lowering import Events, Incoming, Plan, Taps, incoming, lag_slopes, wired_ports
from jaxdelay.network import AbstractMemory, Route, SpikeMemory, State, sum_exactly

Rows = Float[Array, "time port"]


@final
class Heard(AbstractMemory):
    """The past of the graded ports elsewhere that feed a part. The last row is the present."""

    rows: Rows

    def cut(self, stop: Callable[[Array], Array]) -> Self:
        return replace(self, rows=stop(self.rows))


@final
class Outlet(PlainModule):
    """The sending end of a link. Only the `wired` nodes of its source are sent."""

    route: Route = eqx.field(static=True)
    wired: Int[Array, " port"]

    def shown(self, plan: Plan, state: State, count: int | None = None) -> Rows:
        """The last `count` values of the graded ports, the present included, or all known ones."""
        source, remembered = self.route.source, self.route.remembers
        past, present = state.past[source], state.variables[source]
        count = count or 1 + min(len(past[name]) for name in remembered)
        rows = {
            name: jnp.concatenate([past[name][len(past[name]) - count + 1 :], present[name][None]])
            for name in remembered
        }
        values = jax.vmap(
            lambda row: quantities(plan.parts, {source: row}, source, self.route.reads)
        )
        return values(rows)[:, self.wired, 0]


@final
class GradedInlet(PlainModule):
    """The receiving end of a graded link. `ports` has the port of each edge, among those sent."""

    route: Route = eqx.field(static=True)
    ports: Int[Array, " edge"]
    taps: Taps
    table: Incoming

    def inputs(self, heard: Heard, length: int) -> Float[Array, "step node"]:
        """The input of the next `length` steps."""
        lags, weights = self.taps
        rows = len(heard.rows) - lags[:, None] + jnp.arange(length, dtype=jnp.int32)[None]
        terms = jnp.zeros(())
        for tap, weight in enumerate(weights):
            terms += weight[:, None] * heard.rows[jnp.maximum(rows - tap, 0), self.ports[:, None]]
        pairs = zip(self.table.real, self.table.arrange(terms), strict=True)
        return self.table.sum([jnp.where(real[..., None], table, 0) for real, table in pairs]).T

    def received(self, memory: Heard, rows: Rows, is_varied: bool) -> Heard:
        """The memory with the `rows` of the steps just gone."""
        return replace(memory, rows=jnp.concatenate([memory.rows[len(rows) :], rows]))


@final
class SpikeInlet(PlainModule):
    """The receiving end of a link for spikes. `ports` is that of each event, among those sent."""

    route: Route = eqx.field(static=True)
    ports: Int[Array, " edge"]
    events: Events

    def received(self, memory: SpikeMemory, counts: Rows, is_varied: bool) -> SpikeMemory:
        """The memory with the spikes of the steps just gone. Delays `is_varied` get a gradient."""
        events, (slots, size) = self.events, memory.queue.shape
        lags, targets = jnp.divmod(events.places, size)
        ago = jnp.arange(len(counts), 0, -1, dtype=jnp.int32)[:, None]
        amounts = counts[:, self.ports] * events.amounts[None]
        limbs = events.grids.limbs(amounts, targets[None])  # type: ignore[union-attr]
        sums = jnp.zeros((slots, size, limbs.shape[-1])).at[lags[None] - ago, targets[None]]
        terms = jnp.unstack(sums.add(limbs), axis=-1)
        terms = (*jax.tree.leaves(lax.stop_gradient(memory.remainder)), *terms)
        queue, remainder = sum_exactly([memory.queue, *terms])
        if is_varied and events.delays is not None:
            # This adds zeros, whose derivative spreads each spike over the slots around its own.
            moved = events.delays - lax.stop_gradient(events.delays)
            spread = lag_slopes(slots, 1, lax.stop_gradient(events.width))[:, lags] * moved[None]
            moved = lax.stop_gradient(amounts)[:, None] * spread[None]
            rows = jnp.arange(slots, dtype=jnp.int32)[None] - ago
            moved = jnp.zeros((*rows.shape, size)).at[:, :, targets].add(moved)
            queue = queue.at[rows].add(moved, mode="drop", wrap_negative_indices=False)
        return replace(memory, queue=queue, remainder=remainder)


Inlet = GradedInlet | SpikeInlet


def link_ends(plan: Plan, name: str) -> tuple[Outlet, Inlet]:
    """The two ends of the projection `name`."""
    route = plan.routes[name]
    inlet: Inlet
    if route.is_spiking:
        wired, ports = wired_ports(plan.events[name].starts)
        inlet = assembled(SpikeInlet, route=route, ports=ports, events=plan.events[name])
    else:
        edges = plan.edges[name]
        wired, ports = wired_ports(edges.by_source.starts, edges.by_source.edges)
        table = incoming(edges.targets, plan.size(route.target))
        inlet = assembled(GradedInlet, route=route, ports=ports, taps=plan.taps[name], table=table)
    return assembled(Outlet, route=route, wired=wired), inlet
