"""Records at any sampling rate."""

import math
from fractions import Fraction
from typing import final

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxdelay._base import as_numbers
from jaxdelay.monitors._base import AbstractMonitor, AbstractPool, Signal

# The filter reaches this many samples ahead and back.
_REACH = 18
# The middle of its slope, as a share of the rate, and the shape of its Kaiser window.
_CUTOFF, _KAISER = 0.445, 5.9
# The ratio of the two rates is kept as a fraction of whole numbers up to this.
_LARGEST_TERM = 2**29

# The row of the newest record, or -1 before the first, and the latest records.
Ring = tuple[Int[Array, ""], Float[Array, "record ..."]]


@final
class Resampled(AbstractPool):
    """Records what `source` would, at `rate` samples a second and without aliasing.

    A filter without phase shift keeps frequencies up to 0.39 `rate` to within 0.2 %, and takes
    those above half the `rate` down by 60 dB. It reads 18 samples ahead, so a run's samples start
    and end that much before the run does, as their `times` say. Before its first record the
    source counts as constant. A continued run goes on without a gap.

    Args:
        source: A monitor with a short `period`, at best `dt`, such as `Sample("x", 0.1)` or a
            `LeadField`.
        rate: The sampling rate in Hz.
    """

    rate: float = eqx.field(static=True)
    _lag = _REACH

    def __init__(self, source: AbstractMonitor, rate: float) -> None:
        if not isinstance(source, AbstractMonitor) or source.period is None:
            raise TypeError(
                f"The `source` of `Resampled` is {source!r}. Pass a monitor with a `period`, such "
                "as `Sample('x', 0.1)`."
            )
        if as_numbers("rate", rate).shape or not 0 < rate <= 1000 / source.period:
            raise ValueError(
                f"`rate` is {rate!r}. Pass one rate in Hz, above 0 and at most the source's "
                f"{1000 / source.period:g}."
            )
        self.source, self.rate = source, float(rate)
        # The time after which a sample falls on a record of the source again.
        self.period = _records_per_sample(source.period, self.rate).numerator * source.period

    def _check(self, signal: Signal) -> None:
        super()._check(signal)
        if signal.is_phase and "node" in self.source.axes(signal):
            raise ValueError(
                f"{self.source.variable!r} is a wrapped phase, which cannot be filtered. "
                "Record its sine as a derived quantity, or switch the wrapping off."
            )

    def start(self, record: Array) -> Ring:
        rows = math.ceil(2 * _REACH * self._ratio) + 2
        return jnp.int32(-1), jnp.zeros((rows, *record.shape))

    def update(self, memory: Ring, record: Array) -> Ring:
        newest, ring = memory
        ring = lax.cond(newest < 0, lambda: jnp.broadcast_to(record, ring.shape), lambda: ring)
        newest = (newest + 1) % len(ring)
        return newest, lax.dynamic_update_index_in_dim(ring, record, newest, 0)

    def report(self, memory: Ring) -> Array:
        return self._report_late(memory, jnp.zeros(()))

    def _report_late(self, memory: Ring, lateness: Array) -> Array:
        newest, ring = memory
        ages = (newest - jnp.arange(len(ring), dtype=jnp.int32)) % len(ring)
        taps = _low_pass((ages.astype(float) - lateness) / float(self._ratio) - _REACH)
        return (taps.reshape(-1, *[1] * (ring.ndim - 1)) * ring).sum(axis=0)

    @property
    def _records(self) -> int:
        return self._ratio.denominator

    @property
    def _ratio(self) -> Fraction:
        return _records_per_sample(self.source.period or 0.0, self.rate)


def _records_per_sample(period: float, rate: float) -> Fraction:
    ratio = Fraction(1000 / (period * rate))
    return ratio.limit_denominator(min(10**6, max(_LARGEST_TERM // math.ceil(ratio), 1)))


def _low_pass(offsets: Float[Array, " tap"]) -> Float[Array, " tap"]:
    """A windowed sinc at `offsets` from a sample, in samples, which adds up to 1."""
    inside = 1 - (offsets / _REACH) ** 2
    window = jnp.where(inside < 0, 0, jnp.i0(_KAISER * jnp.sqrt(abs(inside))))
    taps = jnp.sinc(2 * _CUTOFF * offsets) * window
    return taps / taps.sum()
