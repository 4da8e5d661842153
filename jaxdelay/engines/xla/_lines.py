"""The delayed sums of one projection, over a ring of what its sources sent."""

from typing import NamedTuple, final

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxdelay.engines._incoming import Incoming
from jaxdelay.engines._plan import Plan

Values = Float[Array, "node channel"]


class Ring(NamedTuple):
    """What was sent at each time, and what the second taps add to the next step's sum.

    Each channel has its own array, which XLA gathers and sums three times faster on a CPU.
    """

    sent: list[Float[Array, "time node"]]
    owed: Values

    def write(self, now: Array, values: Values) -> "Ring":
        pairs = zip(self.sent, values.T, strict=True)
        return Ring([lax.dynamic_update_index_in_dim(*pair, now, 0) for pair in pairs], self.owed)

    def read(self, now: Array, offsets: Array) -> list[Array]:
        """Each channel at the places `source - age * nodes`."""
        at = offsets + now * self.sent[0].shape[1]
        at = jnp.where(at < 0, at + self.sent[0].size, at)
        return [_take(channel.ravel(), at) for channel in self.sent]


def _take(values: Array, at: Array) -> Array:
    return values.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)


@final
class SplitLine:
    """Weighted sums of what each source worked out for itself."""

    def __init__(self, plan: Plan, name: str) -> None:
        link, (lags, weights) = plan.links[name], plan.taps[name]
        sources, targets = link.topology.sources, link.topology.targets
        shape = plan.size(link.route.target), plan.size(link.route.source)
        self._incoming = incoming = Incoming(targets, shape[0])
        self._sources = incoming.arrange(sources)

        is_instant = lags == 0
        instant = jnp.where(is_instant, weights[0], 0)
        self._instant = incoming.arrange(instant, pad_with_zeros=True)
        self._matrix = None
        if shape[0] * shape[1] <= 8 * len(sources):
            at = lax.optimization_barrier((targets, sources))
            is_joined = jnp.zeros(shape, bool).at[at].max(is_instant)
            self._matrix = jnp.zeros(shape).at[at].add(instant), is_joined

        # The delayed sum is that of the next step, so every lag is one shorter. An instant edge
        # has only its second tap left.
        self._offsets = incoming.arrange(sources - jnp.maximum(lags - 1, 0) * shape[1])
        moved = jnp.concatenate([weights[1:], jnp.zeros_like(weights[:1])])
        taps = jnp.where(is_instant[None], moved, weights)
        self._taps = [incoming.arrange(tap, pad_with_zeros=True) for tap in taps]

    def instant(self, sent: Values) -> Values:
        """The sum over the edges shorter than a step."""
        if self._matrix is None:
            return self._weigh(
                self._instant, [[_take(c, at) for c in sent.T] for at in self._sources]
            )
        weights, is_joined = self._matrix
        return jnp.stack([(weights * jnp.where(is_joined, c[None], 0)).sum(1) for c in sent.T], 1)

    def delayed(self, ring: Ring, now: Array) -> tuple[Values, Ring]:
        """The rest of the next step's sum. Both taps use one read, the second a step later."""
        values = [ring.read(now, offsets) for offsets in self._offsets]
        first, *second = (self._weigh(tap, values) for tap in self._taps)
        return (first + ring.owed, Ring(ring.sent, second[0])) if second else (first, ring)

    def _weigh(self, weights: list[Array], tables: list[list[Array]]) -> Values:
        products = [
            [w * values for values in table] for w, table in zip(weights, tables, strict=True)
        ]
        return jnp.stack([self._incoming.sum(list(c)) for c in zip(*products, strict=True)], 1)


@final
class PairwiseLine:
    """Weighted sums of terms that are worked out on each edge."""

    def __init__(self, plan: Plan, name: str) -> None:
        self._link, self._coupling = plan.links[name], plan.parts.couplings[name]
        topology, (lags, weights) = self._link.topology, plan.taps[name]
        self._incoming = incoming = Incoming(topology.targets, self._coupling.size)
        columns = [
            incoming.arrange(values) for values in (topology.sources, topology.targets, lags)
        ]
        taps = [incoming.arrange(tap, pad_with_zeros=True) for tap in weights]
        self._tables = list(zip(*columns, *taps, strict=True))

    def total(self, ring: Ring, now: Array, fraction: float, sent: Values, own: Values) -> Values:
        """The whole sum, `fraction` of a step after `now`."""

        def terms(each: dict[str, Array], sources: Array, targets: Array) -> Array:
            return self._link.terms(self._coupling.module(each), sources, targets)

        def table(sources: Array, targets: Array, lags: Array, *weights: Array) -> Array:
            each = {name: values[targets] for name, values in self._coupling.each.items()}
            total = jnp.zeros(())
            for ahead, share in enumerate((1 - fraction, fraction)):
                for tap, weight in enumerate(weights if share else ()):
                    ages = jnp.maximum(lags + tap - ahead, 0)
                    values = jnp.stack(ring.read(now, sources - ages * len(sent)), -1)
                    values = jnp.where((lags + tap == 0)[..., None], sent[sources], values)
                    term = jax.vmap(jax.vmap(terms))(each, values, own[targets])
                    total = total + share * weight[..., None] * term
            return total

        return self._incoming.sum([table(*columns) for columns in self._tables])
