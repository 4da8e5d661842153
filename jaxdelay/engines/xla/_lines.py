"""The delayed sums of one projection, over a ring of what its sources sent."""

import functools
from collections.abc import Callable
from typing import NamedTuple, final

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float, Int

from jaxdelay._base import Numbers
from jaxdelay.engines.xla._instant import Instant, Values
from jaxdelay.engines.xla._rows import take, unrolled_sum
from jaxdelay.lowering import Incoming, Plan

# The name of the values that a gradient cannot work out again without the ring.
HEARD = "heard"
# Fewer channels than this fill a CPU's vectors only if the weights are repeated for each of them.
_FEW_CHANNELS = 16


class Ring(NamedTuple):
    """What was sent at each time, and what the second taps add to the next step's sum.

    Row `time * nodes + node` holds all channels, so that an edge fetches them with one read.
    """

    sent: Float[Array, "row channel"]
    owed: Values

    @classmethod
    def of(cls, sent: Float[Array, "time node channel"], times: int, targets: int) -> "Ring":
        """A ring of `times` that starts with `sent`. It must be written in turn from there on."""
        spare = lax.stop_gradient(sent[-1:]) if len(sent) else 1.0
        spare = jnp.broadcast_to(spare, (times - len(sent), *sent.shape[1:]))
        rows = lax.collapse(jnp.concatenate([sent, spare]), 0, 2)
        return cls(rows, jnp.zeros((targets, sent.shape[2])))

    def write(self, now: Array, values: Values) -> "Ring":
        return Ring(_overwrite(self.sent, values, now * len(values)), self.owed)

    def read(self, rows: Array) -> Float[Array, "... channel"]:
        """What is in `rows`, of which negative ones count from the end."""
        return checkpoint_name(take(self.sent, self.wrap(rows)), HEARD)

    def wrap(self, rows: Array) -> Array:
        return jnp.where(rows < 0, rows + len(self.sent), rows)


Summer = Callable[[Ring, Array], list[Values]]
Relay = Callable[[Ring, Array, Values], tuple[Ring, Values]]


def _put(ring: Array, values: Array, row: Array) -> Array:
    return lax.dynamic_update_slice_in_dim(ring, values, row, 0, allow_negative_indices=False)


_overwrite = jax.custom_jvp(_put)


@_overwrite.defjvp
def _add_and_clear_ahead(
    primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[Array, Array]:
    """A tangent is added to rows that the turn before has cleared, or that started as zero.

    Overwriting, run backwards, reads rows and then clears them, for which a CPU copies the ring.
    """
    (_, values, row), (ring, added, _) = primals, tangents
    axes = lax.ScatterDimensionNumbers((0, 1), (), (0,))
    ring = lax.scatter_add(ring, row[None], added, axes, mode="promise_in_bounds")
    return _overwrite(*primals), _put(ring, jnp.zeros_like(values), (row + len(values)) % len(ring))


class Reads(NamedTuple):
    """A table of edges: the rows that they read at time 0, and the weights of each tap."""

    rows: Int[Array, "edge target"]
    taps: list[Float[Array, "edge target"]]

    def summer(self, channels: int, is_batch: bool) -> Summer:
        """What gives each tap's sum, from a ring of `channels` and the row that stands for 0."""
        plain = self._at_once if channels >= _FEW_CHANNELS else self._flattened(channels)
        if not is_batch:
            return plain
        # The unrolled form needs channels to fill its vectors, and its reverse would be slow.
        on_cpu = self._unrolled if channels > 2 else plain
        on_gpu = self._at_once if len(self.taps) > 1 else plain
        return functools.partial(lax.platform_dependent, cpu=on_cpu, default=on_gpu)

    def _flattened(self, channels: int) -> Summer:
        edges, targets = self.rows.shape
        taps = [jnp.repeat(tap, channels, axis=1) for tap in self.taps]

        def sums(ring: Ring, first: Array) -> list[Values]:
            values = ring.read(first + self.rows).reshape(edges, targets * channels)
            return [(tap * values).sum(0).reshape(targets, channels) for tap in taps]

        return sums

    def _unrolled(self, ring: Ring, first: Array) -> list[Values]:
        """The taps take turns, since XLA would copy the rows that two sums read."""
        of_tap = functools.partial(unrolled_sum, ring.sent, ring.wrap(first + self.rows))
        return list(lax.map(of_tap, jnp.stack(self.taps)))

    def _at_once(self, ring: Ring, first: Array) -> list[Values]:
        """For two sums of their own, a GPU would write the rows to memory and read them back."""
        values = ring.read(first + self.rows)
        products = [tap[..., None] * values for tap in self.taps]
        if len(products) == 1:
            return [products[0].sum(0)]
        zeros = [jnp.zeros((), values.dtype)] * len(products)
        return lax.reduce(products, zeros, lambda a, b: list(map(jnp.add, a, b)), (0,))


@final
class SplitLine:
    """Weighted sums of what each source worked out for itself.

    Attributes:
        instant: Sums the edges shorter than a step, and `relay` then gives the rest of the next
            step's sum. It is `None` if nothing needs the two apart, and `relay` then gives the
            whole of this step's.
    """

    def __init__(self, plan: Plan, name: str) -> None:
        link, (lags, weights) = plan.links[name], plan.taps[name]
        shape = plan.size(link.route.target), plan.size(link.route.source)
        self._targets = shape[0]
        incoming, self.instant = plan.tables[name], None
        if len(link.exchanges) > 1 or link.is_wire or link.is_ahead:
            is_instant = lags == 0
            self.instant = Instant(incoming, plan.edges[name], shape, is_instant, weights[0])
            # For the next step every lag is one shorter. An instant edge has only its second tap.
            moved = jnp.concatenate([weights[1:], jnp.zeros_like(weights[:1])])
            lags, weights = jnp.maximum(lags - 1, 0), jnp.where(is_instant[None], moved, weights)
        rows = incoming.arrange(plan.edges[name].sources - lags * shape[1])
        taps = zip(*(incoming.arrange(tap, pad_with_zeros=True) for tap in weights), strict=True)
        self.reads = [
            Reads(table.T, [tap.T for tap in tables])
            for table, tables in zip(rows, taps, strict=True)
        ]

    def relay(
        self, reads: list[Reads], places: Numbers | None, channels: int, is_batch: bool
    ) -> Relay:
        """What writes to a ring and gives a sum. The second tap reuses the last step's read."""
        summers = [table.summer(channels, is_batch) for table in reads]

        def relay(ring: Ring, now: Array, sent: Values) -> tuple[Ring, Values]:
            ring = ring.write(now, sent)
            if is_batch:
                # On a GPU, XLA would put time last.
                ring = Ring(with_layout_constraint(ring.sent, Layout((0, 1))), ring.owed)
            tables = [summer(ring, now * len(sent)) for summer in summers]
            first, *second = (
                self._joined(tap, places, ring.owed) for tap in zip(*tables, strict=True)
            )
            if second:
                ring, first = Ring(ring.sent, second[0]), first + ring.owed
            return ring, checkpoint_name(first, HEARD)

        return relay

    def _joined(self, sums: tuple[Values, ...], places: Numbers | None, like: Values) -> Values:
        """The tables' sums in the order of the nodes, each of which may stand for a few members."""
        members = len(like) // self._targets
        by_node = [x.reshape(len(x) // members, members, x.shape[1]) for x in sums]
        return Incoming([], [], places).join(by_node).reshape(like.shape)


@final
class PairwiseLine:
    """Weighted sums of terms that are worked out on each edge."""

    def __init__(self, plan: Plan, name: str) -> None:
        self._link, self._coupling = plan.links[name], plan.parts.couplings[name]
        edges, (lags, weights) = plan.edges[name], plan.taps[name]
        self._incoming = incoming = plan.tables[name]
        columns = [incoming.arrange(values) for values in (edges.sources, edges.targets, lags)]
        taps = [incoming.arrange(tap, pad_with_zeros=True) for tap in weights]
        self._tables = list(zip(*columns, *taps, strict=True))
        self._given = incoming.arrange(plan.orders[name].given) if self._link.is_plastic else []

    def total(
        self,
        ring: Ring,
        now: Array,
        fraction: float,
        sent: Values,
        own: Values,
        learnt: Array | None,
    ) -> Values:
        """The whole sum, `fraction` of a step after `now`, with any weights that are `learnt`."""

        def terms(each: dict[str, Array], sources: Array, targets: Array) -> Array:
            return self._link.terms(self._coupling.module(each), sources, targets)

        def table(sources: Array, targets: Array, lags: Array, *weights: Array) -> Array:
            each = {name: values[targets] for name, values in self._coupling.each.items()}
            total = jnp.zeros(())
            for ahead, share in enumerate((1 - fraction, fraction)):
                for tap, weight in enumerate(weights if share else ()):
                    ages = jnp.maximum(lags + tap - ahead, 0)
                    values = ring.read(sources + (now - ages) * len(sent))
                    values = jnp.where((lags + tap == 0)[..., None], sent[sources], values)
                    term = jax.vmap(jax.vmap(terms))(each, values, own[targets])
                    total = total + share * weight[..., None] * term
            return total

        tables = [table(*columns) for columns in self._tables]
        if learnt is not None:
            pairs = zip(tables, self._given, strict=True)
            tables = [terms * take(learnt, edges)[..., None] for terms, edges in pairs]
        return self._incoming.sum(tables)
