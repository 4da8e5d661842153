"""Links between parts: what their sources send after a window, and what their targets make of it.

No such link is shorter than the window, so all that it delivers within one was sent before.
"""

from typing import Any, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxdelay.delays._events import Events, lag_slopes
from jaxdelay.delays._lags import Lags
from jaxdelay.engines._fields import complete_inputs
from jaxdelay.engines._incoming import Incoming
from jaxdelay.engines._nodewise import Nodewise
from jaxdelay.modules._links import ends
from jaxdelay.network import Network, State

Rows = Float[Array, "time port"]


@final
class Crossing:
    """One projection between parts.

    Attributes:
        sender: The module of its source.
        receiver: The module of its target.
        wired: The source's nodes that have links. Only their values are sent.
    """

    def __init__(self, name: str, net: Network, timing: Lags | Events) -> None:
        self.name, self.route, self._edges = name, net._routes[name], net.projections[name].edges
        self.sender, self.receiver = ends(self.route)
        self._kind: Any = net.projections[name].coupling
        self._dt = net.dt
        self.wired, self._columns = np.unique(self._edges.sources, return_inverse=True)
        self._source, self._size = (
            net.populations[self.route.source],
            net.populations[self.route.target].size,
        )
        self._timing: Any = timing

    def shown(self, state: State, count: int | None = None) -> Rows:
        """The last `count` values of the graded ports, the present included, or all known ones."""
        past, present = state.past[self.route.source], state.variables[self.route.source]
        count = count or 1 + min(len(past[name]) for name in self.route.remembers)
        rows = {
            name: jnp.concatenate([past[name][len(past[name]) - count + 1 :], present[name][None]])
            for name in self.route.remembers
        }
        (quantity,) = self.route.reads
        if quantity in rows:
            return rows[quantity][:, self.wired]

        def derive(model: Any, given: dict[str, Array]) -> Array:
            variables = dict.fromkeys(model.variables, jnp.zeros(())) | given
            return model.derived(variables, complete_inputs(model, {}))[quantity]

        nodes = Nodewise(self._source.model, self._source.size)
        return jax.vmap(lambda row: nodes.map(derive, row))(rows)[:, self.wired]

    def inputs(self, heard: Rows, length: int) -> Float[Array, "step node"]:
        """The graded input of the next `length` steps. The last row of `heard` is the present."""
        (lags, fractions), columns = self._timing, self._columns[:, None]
        rows = len(heard) - lags[:, None] + jnp.arange(length, dtype=jnp.int32)[None]
        weights, share = self._edges.weights[:, None], fractions[:, None]
        terms = weights * (1 - share) * heard[rows, columns]
        terms += weights * share * heard[jnp.maximum(rows - 1, 0), columns]
        incoming = Incoming(self._edges.targets, self._size)
        real = incoming.arrange(np.ones(len(columns), bool), pad_with_zeros=True)
        pairs = zip(real, incoming.arrange(terms), strict=True)
        return incoming.sum([jnp.where(r[..., None], table, 0) for r, table in pairs]).T

    def queued(self, queue: Array, counts: Rows) -> Array:
        """The target's queue, with the spikes that were fired in the steps just gone."""
        events, delays = self._timing, self._timing.delays
        lags, targets = jnp.divmod(events.places, self._size)
        ago = jnp.arange(len(counts), 0, -1, dtype=jnp.int32)[:, None]
        # Events are sorted by source. Their amounts add up exactly, in any order.
        amounts = counts[:, np.sort(self._columns)] * events.amounts[None]
        queue = queue.at[lags[None] - ago, targets[None]].add(amounts)
        if delays is None:
            return queue
        # This adds zeros, whose derivative spreads each spike over the slots around its own.
        width = lax.stop_gradient(self._kind.gradient_width / self._dt)
        moved = delays - lax.stop_gradient(delays)
        spread = lag_slopes(len(queue), 1, width)[:, lags] * moved[None]
        moved = lax.stop_gradient(amounts)[:, None] * spread[None]
        rows = jnp.arange(len(queue), dtype=jnp.int32)[None] - ago
        moved = jnp.zeros((*rows.shape, self._size)).at[:, :, targets].add(moved)
        return queue.at[rows].add(moved, mode="drop", wrap_negative_indices=False)
