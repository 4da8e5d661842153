"""What every spiking neuron and every source of spikes provides."""

import abc
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.models._base import AbstractModel, Values
from jaxdelay.neurons._surrogates import AbstractSurrogate, FastSigmoid


class AbstractNeuron(AbstractModel):
    """A model that spikes, written for one neuron. It owns its step, and ignores the solver.

    ```python
    class Quadratic(jd.neurons.AbstractNeuron):
        current: float = 0.1

        variables = ("v",)
        inputs = ("drive",)
        held = ("v",)

        def drift(self, state, inputs):
            return {"v": state["v"] ** 2 + self.current + inputs["drive"]}

        def threshold(self, state):
            return state["v"] - 10.0

        def reset(self, state):
            return {"v": -10.0}
    ```

    Attributes:
        refractory: The time in ms after a spike at which the neuron can fire again, rounded down
            to whole steps.
        surrogate: The gradient of the threshold.
        held: The variables that stand still while the neuron is refractory. What arrives at them
            in that time is discarded.
    """

    refractory: float = eqx.field(default=0.0, kw_only=True)
    surrogate: AbstractSurrogate = eqx.field(default=FastSigmoid(), static=True, kw_only=True)
    held: ClassVar[tuple[str, ...]] = ()

    @abc.abstractmethod
    def threshold(self, state: Values) -> Array:
        """How far the neuron is above its threshold. It fires when this is above 0."""

    def reset(self, state: Values) -> Values:
        """The variables that a spike changes, with their new values."""
        return {}

    def step(self, state: Values, inputs: Values, dt: float, is_refractory: Array) -> Values:
        """The variables `dt` later, with `inputs` held. By default this is Euler's method.

        The `held` variables of a refractory neuron keep their values whatever is returned for them.
        """
        slopes = self.drift(state, inputs)
        return {name: value + dt * slopes[name] for name, value in state.items()}


class AbstractSource(AbstractModel):
    """Spikes that come from outside the network. `simulate(inputs={population: counts})` adds more.

    Attributes:
        is_random: Whether `fire` uses its draw, and so needs a key.
    """

    variables = ("spikes",)
    inputs: ClassVar[tuple[str, ...]] = ()
    is_random: ClassVar[bool] = False

    def drift(self, state: Values, inputs: Values) -> Values:
        return {"spikes": jnp.zeros(())}

    def fire(self, inputs: Values, draw: Array, dt: float) -> Array:
        """The number of spikes in this step, given a `draw` that is uniform between 0 and 1."""
        return jnp.zeros(())


Spiking = AbstractNeuron | AbstractSource
