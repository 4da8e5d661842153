"""A sine wave."""

import math
from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import check_scalars, number_field
from jaxdelay.stimuli._base import PER_NODE, AbstractStimulus, Step
from jaxdelay.stimuli._clock import exact_product

_CYCLE = 2**30


@final
class Sinusoid(AbstractStimulus):
    r"""$\text{amplitude} \cdot \sin(2\pi\,\text{frequency} \cdot t / 1000 + \text{phase})$.

    Attributes:
        amplitude: The height of a crest.
        frequency: In Hz.
        phase: The phase at time 0, in rad.
    """

    amplitude: float = number_field("Sinusoid.amplitude")
    frequency: float = number_field("Sinusoid.frequency")
    phase: float = number_field("Sinusoid.phase", default=0.0)

    _counts_steps = True

    def __check_init__(self) -> None:
        check_scalars(self, "amplitude", "frequency", "phase", remedy=PER_NODE)

    def waveform(self, step: Step) -> Array:
        seconds = step.dt / 1000
        frequency, extra = jnp.fmod(self.frequency, 1 / seconds), self._left_out("frequency")[0]
        whole, rest = exact_product(frequency, extra, seconds * _CYCLE)
        # The integer product overflows, which drops whole cycles and nothing else.
        turned = ((whole * step.index) % _CYCLE).astype(float) + rest * step.index.astype(float)
        angle = turned * (2 * math.pi / _CYCLE) + self.phase
        if step.at_start:
            return self.amplitude * jnp.sin(angle)
        cycles = self.frequency * seconds
        return self.amplitude * jnp.sinc(cycles) * jnp.sin(angle + math.pi * cycles)
