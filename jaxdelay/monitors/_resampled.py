"""Records at any sampling rate."""

import math
from fractions import Fraction
from typing import final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxdelay._base import as_numbers
from jaxdelay.monitors._base import AbstractMonitor, AbstractPool, Signal

# The filter reaches this many samples ahead and back.
_REACH = 18
# The middle of its slope, as a share of the rate, and the shape of its Kaiser window.
_CUTOFF, _KAISER = 0.445, 5.9
_LONGEST_BATCH = 10_000.0

# The row of the newest record, or -1 before the first, and the latest records.
Ring = tuple[Int[Array, ""], Float[Array, "record ..."]]


@final
class Resampled(AbstractPool):
    """Records what `source` would, at `rate` samples a second and without aliasing.

    A filter without phase shift keeps frequencies up to 0.39 `rate` to within 0.2 %, and takes
    those above half the `rate` down by 60 dB. It reads 18 samples ahead, so a run's samples start
    and end that much before the run does, as their `times` say. Before its first record the
    source counts as constant. Samples are handed over whenever one falls on a record of the source:
    every 62.5 ms for 256 Hz from records of 0.1 ms. A continued run goes on without a gap.

    Args:
        source: A monitor with a short `period`, at best `dt`, such as `Sample("x", 0.1)` or a
            `LeadField`.
        rate: The sampling rate in Hz.
    """

    rate: float = eqx.field(static=True)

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
        ratio = _records_per_sample(source.period, self.rate)
        self.period = ratio.numerator * source.period
        if ratio.denominator > 1 and self.period > max(_LONGEST_BATCH, 100_000 / rate):
            raise ValueError(
                f"Samples at {rate!r} Hz fall on records of {source.period:g} ms only every "
                f"{self.period / 1000:g} s. Round `rate` to fewer digits."
            )

    def _check(self, signal: Signal) -> None:
        super()._check(signal)
        if signal.is_phase and "node" in self.source.axes(signal):
            raise ValueError(
                f"{self.source.variable!r} is a wrapped phase, which cannot be filtered. "
                "Record its sine as a derived quantity, or switch the wrapping off."
            )

    def start(self, record: Array) -> Ring:
        ratio = self._ratio
        rows = ratio.numerator + math.ceil(2 * _REACH * ratio) + 1
        return jnp.int32(-1), jnp.zeros((rows, *record.shape))

    def update(self, memory: Ring, record: Array) -> Ring:
        newest, ring = memory
        ring = lax.cond(newest < 0, lambda: jnp.broadcast_to(record, ring.shape), lambda: ring)
        newest = (newest + 1) % len(ring)
        return newest, lax.dynamic_update_index_in_dim(ring, record, newest, 0)

    def report(self, memory: Ring) -> Float[Array, "sample ..."]:
        newest, ring = memory
        ratio, ordered = self._ratio, jnp.roll(ring, -newest - 1, axis=0)
        # The last sample lies `_REACH` samples before the newest record.
        ages = np.arange(ratio.denominator)[::-1] + _REACH
        centres = len(ring) - 1 - ages * float(ratio)
        width = math.ceil(2 * _REACH * ratio) + 1
        firsts = np.minimum(np.ceil(centres - _REACH * float(ratio)), len(ring) - width)
        taps = _low_pass((firsts[:, None] + np.arange(width) - centres[:, None]) / float(ratio))

        def sample(window: tuple[Array, Array]) -> Array:
            first, weights = window
            records = lax.dynamic_slice_in_dim(ordered, first, width)
            return (weights.reshape(-1, *[1] * (ring.ndim - 1)) * records).sum(axis=0)

        return lax.map(sample, (firsts.astype(np.int32), jnp.asarray(taps, float)))

    @property
    def _batch(self) -> tuple[int, int]:
        return self._ratio.denominator, _REACH

    @property
    def _ratio(self) -> Fraction:
        return _records_per_sample(self.source.period or 0.0, self.rate)


def _records_per_sample(period: float, rate: float) -> Fraction:
    return Fraction(1000 / (period * rate)).limit_denominator(10**6)


def _low_pass(offsets: Float[np.ndarray, "sample tap"]) -> Float[np.ndarray, "sample tap"]:
    """A windowed sinc at `offsets` from each sample, in samples, which adds up to 1."""
    inside = 1 - (offsets / _REACH) ** 2
    window = np.where(inside < 0, 0, np.i0(_KAISER * np.sqrt(abs(inside))))
    taps = np.sinc(2 * _CUTOFF * offsets) * window
    return taps / taps.sum(axis=1, keepdims=True)
