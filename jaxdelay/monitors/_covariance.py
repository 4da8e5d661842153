"""Running covariance and correlation between nodes."""

from typing import NamedTuple, final

import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxdelay.monitors._base import AbstractMonitor, AbstractPool, Axes, Signal
from jaxdelay.monitors._sample import Sample
from jaxdelay.monitors._sums import Sum


class Moments(NamedTuple):
    """What Welford's method keeps. `scatter` sums the products of deviations from the mean."""

    records: Int[Array, ""]
    mean: Sum
    scatter: Sum


class AbstractMomentPool(AbstractPool):
    """Gathers the first two moments of all records so far."""

    def __init__(self, source: str | AbstractMonitor, period: float) -> None:
        self.source, self.period = Sample(source) if isinstance(source, str) else source, period

    def _check(self, signal: Signal) -> None:
        self.source._check(signal)
        if len(axes := self.source.axes(signal)) != 1:
            raise ValueError(
                f"`{type(self).__name__}` needs a record with one axis, but `source` has "
                f"{len(axes)}. Pass a variable's name, or a monitor such as `Sample` or `Bold`."
            )

    def start(self, record: Array) -> Moments:
        square = jnp.outer(record, record)
        return Moments(jnp.zeros((), jnp.int32), Sum(record, record), Sum(square, square))

    def update(self, memory: Moments, record: Array) -> Moments:
        count = (memory.records + 1).astype(float)
        change = (record - memory.mean.total) + memory.mean.excess
        products = jnp.outer(change, change) * ((count - 1) / count)
        return Moments(
            memory.records + 1, memory.mean.add(change / count), memory.scatter.add(products)
        )

    def after_transient(self, memory: Moments) -> Moments:
        return self.start(jnp.zeros_like(memory.mean.total))

    def axes(self, signal: Signal) -> Axes:
        ((name, labels),) = self.source.axes(signal).items()
        return {name: labels, f"other_{name}": labels}


@final
class Covariance(AbstractMomentPool):
    """Records the covariance of everything so far, as [time, node, other_node].

    The last record equals `numpy.cov` of the source's whole recording, which is never stored. It
    goes on across continued runs, and starts afresh after a `transient`. One sample gives 0.

    Args:
        source: A quantity's name, to use its value at every step. Or a monitor, such as
            `Sample("x", 1.0)`, which is cheaper, or `Bold("S", 2000.0)`.
        period: The time between records in ms, a multiple of the source's period.
    """

    def report(self, memory: Moments) -> Array:
        return memory.scatter.total / jnp.maximum(memory.records - 1, 1).astype(float)


@final
class FunctionalConnectivity(AbstractMomentPool):
    """Records the Pearson correlation of everything so far, as [time, node, other_node].

    It takes the arguments of `Covariance`. A constant node has correlation 0 with every other, and
    the diagonal is 1.
    """

    def report(self, memory: Moments) -> Array:
        scatter = memory.scatter.total
        squares = jnp.diagonal(scatter)
        # Below this, the slope of the inverse root overflows.
        is_constant = squares < jnp.finfo(squares.dtype).tiny ** 0.6
        scale = jnp.where(is_constant, 0.0, jnp.where(is_constant, 1.0, squares) ** -0.5)
        is_diagonal = jnp.eye(len(scale), dtype=bool) & ~jnp.isnan(scatter)
        return jnp.where(is_diagonal, 1.0, scatter * jnp.outer(scale, scale))
