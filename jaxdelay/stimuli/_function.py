"""A stimulus from a function of time."""

from collections.abc import Callable
from typing import final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.stimuli._base import PER_NODE, AbstractStimulus, Step


def _as_pytree(function: object) -> Callable[[Array], Array]:
    if not callable(function):
        raise TypeError(
            f"`Function` got a {type(function).__name__}. Pass a function of the time in ms, or "
            "use `Sampled` for an array."
        )
    is_pytree = isinstance(function, eqx.Module | jax.tree_util.Partial)
    return function if is_pytree else jax.tree_util.Partial(function)


@final
class Function(AbstractStimulus):
    """Your own function of the time in ms, written with `jax.numpy` for a scalar.

    It is evaluated in the middle of each step, or with `hold_coupling` at the start. The time is a
    float64 even in a float32 run: see `AbstractStimulus`.

    Attributes:
        function: For example `lambda t: jnp.exp(-t / 50)`, or an Equinox module with parameters.
    """

    function: Callable[[Array], Array] = eqx.field(converter=_as_pytree)

    def waveform(self, step: Step) -> Array:
        value = jnp.asarray(self.function(step.time), float)
        if value.size != 1:
            raise ValueError(
                f"The function of a stimulus gives shape {value.shape}. "
                f"Return one number. {PER_NODE}"
            )
        return value.reshape(())
