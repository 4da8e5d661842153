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
    """What was sent at each time, and what the second taps add to the next step's sum."""

    sent: Float[Array, "time node channel"]
    owed: Values

    def read(self, now: Array, ages: Array, sources: Array) -> Array:
        length, size, channels = self.sent.shape
        rows = now - ages
        at = jnp.where(rows < 0, rows + length, rows) * size + sources
        flat = self.sent.reshape(-1, channels)
        return flat.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)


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
        self._matrix, self._instant = None, incoming.arrange(instant, pad_with_zeros=True)
        if shape[0] * shape[1] <= 8 * len(sources):
            self._matrix = jnp.zeros(shape).at[targets, sources].add(instant)

        # The delayed sum is that of the next step, so every lag is one shorter. An instant edge
        # has only its second tap left.
        self._ages = incoming.arrange(jnp.maximum(lags - 1, 0))
        moved = jnp.concatenate([weights[1:], jnp.zeros_like(weights[:1])])
        taps = jnp.where(is_instant[None], moved, weights)
        self._taps = [incoming.arrange(tap, pad_with_zeros=True) for tap in taps]

    def instant(self, sent: Values) -> Values:
        """The sum over the edges shorter than a step."""
        if self._matrix is not None:
            return jnp.matmul(self._matrix, sent, precision=lax.Precision.HIGHEST)
        return self._weigh(self._instant, [sent[sources] for sources in self._sources])

    def delayed(self, ring: Ring, now: Array) -> tuple[Values, Ring]:
        """The rest of the next step's sum. Both taps use one read, the second a step later."""
        values = [ring.read(now, *at) for at in zip(self._ages, self._sources, strict=True)]
        first, *second = (self._weigh(tap, values) for tap in self._taps)
        return (first + ring.owed, Ring(ring.sent, second[0])) if second else (first, ring)

    def _weigh(self, weights: list[Array], values: list[Array]) -> Values:
        return self._incoming.sum([w[..., None] * v for w, v in zip(weights, values, strict=True)])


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
                    values = ring.read(now, jnp.maximum(lags + tap - ahead, 0), sources)
                    values = jnp.where((lags + tap == 0)[..., None], sent[sources], values)
                    term = jax.vmap(jax.vmap(terms))(each, values, own[targets])
                    total = total + share * weight[..., None] * term
            return total

        return self._incoming.sum([table(*columns) for columns in self._tables])
