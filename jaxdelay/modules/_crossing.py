"""Links between devices: what their sources send after a window, and what their targets make of it.

No such link is shorter than the window, so all that it delivers within one was sent before.
"""

from collections.abc import Mapping
from typing import Any, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxdelay._spreading import AXIS
from jaxdelay.delays._events import Events
from jaxdelay.delays._lags import Lags
from jaxdelay.engines._fields import complete_inputs
from jaxdelay.engines._incoming import Incoming
from jaxdelay.engines._nodewise import Nodewise
from jaxdelay.network import Network, State

Rows = Float[Array, "time port"]


def module_of(population: str) -> str:
    """The module that a population of a system belongs to."""
    return population.partition("/")[0]


def crossing_names(net: Network, hosts: Mapping[str, int]) -> list[str]:
    """The projections whose two ends have different hosts."""
    return [
        name
        for name, route in net._routes.items()
        if hosts[module_of(route.source)] != hosts[module_of(route.target)]
    ]


@final
class Crossing:
    """One projection between hosts.

    Attributes:
        wired: The source's nodes that have links. Only their values are sent.
    """

    def __init__(
        self, name: str, net: Network, hosts: Mapping[str, int], timing: Lags | Events
    ) -> None:
        self.name, self.route, self._edges = name, net._routes[name], net.projections[name].edges
        self.sender, self.receiver = (hosts[module_of(end)] for end in self.route[:2])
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
        lags, targets = jnp.divmod(self._timing.places, self._size)
        rows = lags[None] + jnp.arange(-len(counts), 0, dtype=jnp.int32)[:, None]
        # Events are sorted by source. Their amounts add up exactly, in any order.
        amounts = counts[:, np.sort(self._columns)] * self._timing.amounts[None]
        return queue.at[rows, targets[None]].add(amounts)


@final
class Post:
    """Moves a window of values between hosts, in one permutation for each distance between them."""

    def __init__(self, crossings: list[Crossing], hosts: int, length: int) -> None:
        self._hosts, self._length = hosts, length
        self._rounds: dict[int, dict[int, list[Crossing]]] = {}
        for crossing in crossings:
            shift = (crossing.receiver - crossing.sender) % hosts
            self._rounds.setdefault(shift, {}).setdefault(crossing.sender, []).append(crossing)

    def pack(self, host: int, values: Mapping[str, Rows]) -> dict[int, Array]:
        """The parcels that `host` sends. All parcels of one round have the same size."""
        parcels = {}
        for shift, senders in self._rounds.items():
            width = max(sum(len(c.wired) for c in bundle) for bundle in senders.values())
            columns = [values[crossing.name] for crossing in senders.get(host, [])]
            spare = jnp.zeros((self._length, width - sum(part.shape[1] for part in columns)))
            parcels[shift] = jnp.concatenate([*columns, spare], axis=1)
        return parcels

    def exchange(self, parcels: dict[int, Array]) -> dict[int, Array]:
        """The parcels that arrive. Every device must call this, under `shard_map`."""
        return {
            shift: lax.ppermute(parcels[shift], AXIS, [(s, (s + shift) % self._hosts) for s in by])
            for shift, by in self._rounds.items()
        }

    def unpack(self, host: int, parcels: dict[int, Array]) -> dict[str, Rows]:
        """The values that `host` got, by projection."""
        values = {}
        for shift, senders in self._rounds.items():
            start = 0
            for crossing in senders.get((host - shift) % self._hosts, []):
                values[crossing.name] = parcels[shift][:, start : start + len(crossing.wired)]
                start += len(crossing.wired)
        return values
