"""Rectangular pulses."""

from functools import partial
from typing import final

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxdelay._base import as_numbers, check_between, check_scalars, number_field
from jaxdelay.stimuli._base import PER_NODE, AbstractStimulus, Step
from jaxdelay.stimuli._clock import Split, in_steps, is_now, next_tick


@final
class Pulse(AbstractStimulus):
    """One rectangular pulse, or a train of them.

    A step that a pulse covers in part gets that part of the amplitude, so the pulse keeps its
    area on any grid and its times have gradients. With `hold_coupling` a step gets all or
    nothing, by its start, and the gradients are still those of the covered part.

    Attributes:
        amplitude: The height.
        start: The time of the first rising edge in ms, at which the pulse is already on.
        width: The length of a pulse in ms.
        period: The time from one rising edge to the next in ms. `None` gives a single pulse.
    """

    amplitude: float = number_field("Pulse.amplitude")
    start: float = number_field("Pulse.start")
    width: float = number_field("Pulse.width")
    period: float | None = number_field("Pulse.period", optional=True, default=None)

    _counts_steps = True

    def __check_init__(self) -> None:
        check_scalars(self, "amplitude", "start", "width", "period", remedy=PER_NODE)
        as_numbers("Pulse.width", self.width, minimum=0.0)
        check_between(self, "period", remedy="Use a time above 0 ms, or None for a single pulse.")

    def waveform(self, step: Step) -> Array:
        def steps(name: str, time: ArrayLike) -> Split:
            return in_steps(time, self._left_out(name), step.dt)

        start, period = steps("start", self.start), None
        width = steps("width", jnp.where(self.width < 0, 0.0, self.width))
        if self.period is not None:
            period = steps("period", self.period)
            width = jax.tree.map(partial(jnp.where, self.width > self.period), period, width)
        rises, rising, rises_now = _edges(start, period, step)
        falls, falling, falls_now = _edges(start.plus(width), period, step)
        covered = (rises - falls).astype(float) + (rising - falling)
        if step.at_start:
            is_on = rises + rises_now > falls + falls_now
            covered = is_on.astype(float) + (covered - lax.stop_gradient(covered))
        return self.amplitude * covered


def _edges(first: Split, period: Split | None, step: Step) -> tuple[Array, Array, Array]:
    """The number of edges before the step, its mean rise in the step, and its rise at the start."""
    before, gap = next_tick(first, period, step.index)
    length = 1.0 if period is None else period.whole.astype(float) + period.rest
    within = jnp.maximum(jnp.ceil((1 - gap) / length), 0.0)
    rise = within * (1 - gap - length * (within - 1) / 2)
    return before, rise, is_now(gap, step.index).astype(jnp.int32)
