"""A stimulus from an array of samples."""

import math
from typing import final

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxdelay._base import check_scalars, number_field, time_field
from jaxdelay.stimuli._base import PER_NODE, AbstractStimulus, Step
from jaxdelay.stimuli._clock import Split, in_steps, is_now, next_tick


@final
class Sampled(AbstractStimulus):
    """Plays an array, holding each sample for `period`. It is 0 before and after.

    A step gets the mean of the samples that it covers, or with `hold_coupling` the one at its
    start. For another series on each node, use `simulate(inputs=...)`.

    Attributes:
        values: The samples, as [time].
        period: The time between samples in ms, which need not be a multiple of `dt`.
        start: The time at which the first sample begins, in ms.
    """

    values: Float[Array, " time"] = number_field("Sampled.values")
    period: float = time_field("Sampled.period")
    start: float = number_field("Sampled.start", default=0.0)

    _counts_steps = True

    def __check_init__(self) -> None:
        check_scalars(self, "start", remedy=PER_NODE)
        if self.values.ndim != 1 or not self.values.size:
            raise ValueError(
                f"`Sampled.values` has shape {self.values.shape}. Pass one series, as [time]. "
                "For another series on each node, use `simulate(inputs=...)`."
            )

    def waveform(self, step: Step) -> Array:
        length = self.period / step.dt
        whole = round(length)
        rest = 0.0 if math.isclose(length, whole, rel_tol=1e-12) else length - whole
        spacing = Split(jnp.asarray(whole, jnp.int32), jnp.asarray(rest, float))
        start = in_steps(self.start, self._left_out("start"), step.dt)
        begun, gap = next_tick(start, spacing, step.index)

        ahead = jnp.arange(math.ceil(1 / length) + 1, dtype=jnp.int32)
        levels = jnp.take(jnp.pad(self.values, 1), begun + ahead, mode="clip")
        shares = 1 - gap - length * ahead[:-1].astype(float)
        shares = jnp.where(shares > 0, shares, 0.0)
        if step.at_start:
            # The value is that at the start, and the gradient for `start` that of the mean.
            moved = (shares - lax.stop_gradient(shares)) * jnp.diff(levels)
            return jnp.where(is_now(gap, step.index), levels[1], levels[0]) + moved.sum()
        return (levels * -jnp.diff(shares, prepend=1.0, append=0.0)).sum()
