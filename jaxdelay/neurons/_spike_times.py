"""Spikes at given times."""

from typing import Any, final

import equinox as eqx

from jaxdelay._base import as_numbers
from jaxdelay.neurons._base import AbstractSource


@final
class Listed(eqx.Module):
    """The time in ms and the neuron of each spike."""

    times: Any
    indices: Any


@final
class SpikeTimes(AbstractSource):
    """Neurons that fire at given times, each spike in the step that its time falls in.

    `SpikeTimes()` fires only what `simulate(inputs={population: [step, neuron]})` gives it.

    Args:
        times: The time of each spike in ms since time 0, in any order.
        indices: The neuron of each spike.
    """

    _listed: Listed

    def __init__(self, times: Any = (), indices: Any = ()) -> None:
        times = as_numbers("times", times, minimum=0.0)
        indices = as_numbers("indices", indices, minimum=0.0)
        if times.ndim != 1 or times.shape != indices.shape:
            raise ValueError(
                f"`times` has shape {times.shape} and `indices` has {indices.shape}. "
                "Pass two lists, with one entry for each spike."
            )
        self._listed = Listed(times, indices)
