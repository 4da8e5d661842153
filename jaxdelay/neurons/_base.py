"""What every spiking neuron and every source of spikes provides."""

import abc
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import as_numbers
from jaxdelay.models import AbstractModel, Values
from jaxdelay.neurons._methods import AbstractMethod, Euler, Exact
from jaxdelay.neurons._surrogates import AbstractSurrogate, FastSigmoid

# The steps since the spike of a neuron that has had none.
LONG_AGO = 1e30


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
        method: How `drift` is integrated: `Euler()`, `ExponentialEuler()`, `RK4()` or `Exact()`.
        surrogate: The gradient of the threshold.
        held: The variables that stand still while the neuron is refractory. What arrives at them
            in that time is discarded.
        conductances: The variables onto which a negative weight is a mistake, and is refused.
    """

    refractory: float = eqx.field(default=0.0, kw_only=True)
    method: AbstractMethod = eqx.field(default=Euler(), static=True, kw_only=True)
    surrogate: AbstractSurrogate = eqx.field(default=FastSigmoid(), static=True, kw_only=True)
    held: ClassVar[tuple[str, ...]] = ()
    conductances: ClassVar[tuple[str, ...]] = ()

    def __check_init__(self) -> None:
        as_numbers("refractory", self.refractory, minimum=0.0)
        if not isinstance(self.method, AbstractMethod):
            raise TypeError(
                f"`method` is {self.method!r}. Pass `Euler()`, `ExponentialEuler()`, `RK4()` or "
                "`Exact()` from `jaxdelay.neurons`."
            )
        if not isinstance(self.surrogate, AbstractSurrogate):
            raise TypeError(
                f"`surrogate` is {self.surrogate!r}. Pass one such as `neurons.FastSigmoid(1.0)`."
            )

    @abc.abstractmethod
    def threshold(self, state: Values) -> Array:
        """How far the neuron is above its threshold. It fires when this is above 0."""

    def reset(self, state: Values) -> Values:
        """The variables that a spike changes, with their new values."""
        return {}

    def stays_refractory(self, state: Values) -> Array | bool:
        """A condition that prolongs `refractory` for as long as it holds, such as `v > -40`.

        It is tested at the start of each step. Once it has failed, it waits for the next spike.
        """
        return False

    def step(self, state: Values, inputs: Values, dt: float, is_refractory: Array) -> Values:
        """The variables `dt` later, with `inputs` held. By default `method` takes the step.

        The `held` variables of a refractory neuron keep their values whatever is returned for them.
        """
        change = self._integrate(state, inputs, dt, is_refractory)
        return {name: state[name] + change[name] for name in state}

    def change(self, state: Values, inputs: Values, dt: float, is_refractory: Array) -> Values:
        """What `step` adds to each variable, with the digits that the sum would round away."""
        if type(self).step is AbstractNeuron.step:
            return self._integrate(state, inputs, dt, is_refractory)
        after = self.step(state, inputs, dt, is_refractory)
        return {name: after[name] - state[name] for name in state}

    def _integrate(self, state: Values, inputs: Values, dt: float, is_refractory: Array) -> Values:
        def change(is_held: Array | bool) -> Values:
            def drift(state: Values) -> Values:
                slopes = {n: jnp.asarray(x, float) for n, x in self.drift(state, inputs).items()}
                return {
                    name: jnp.where(is_held, 0, slope) if name in self.held else slope
                    for name, slope in slopes.items()
                }

            return self.method.change(drift, state, dt)

        if not (self.held and isinstance(self.method, Exact)):
            return change(is_refractory)
        # Two matrices that never change are far cheaper than one that follows the neuron.
        held, free = change(True), change(False)
        return {name: jnp.where(is_refractory, held[name], free[name]) for name in state}

    def _refractoriness(self, state: Values, since: Array, dt: float) -> tuple[Array, Array]:
        """Whether the neuron is refractory `since` steps after a spike, and the count to keep.

        A negative count marks a neuron that only `stays_refractory` holds back. Once that lets it
        go, its spike counts as `LONG_AGO`.
        """
        # The small margins keep times that are meant to lie on the grid from being rounded down.
        waited, steps = jnp.floor(since + 1e-3), jnp.floor(self.refractory / dt + 1e-3)
        if type(self).stays_refractory is AbstractNeuron.stays_refractory:
            return waited < steps, since
        # A change of `dt` scales the count, but leaves one of long ago far above this.
        is_tested = (since < 0) | ((waited >= steps) & (since < LONG_AGO**0.5))
        stays = is_tested & self.stays_refractory(state)
        count = jnp.where(stays, -2.0, jnp.where(is_tested, LONG_AGO, since))
        return stays | (~is_tested & (waited < steps)), count


class AbstractSource(AbstractModel):
    """Spikes that come from outside the network. `simulate(inputs={population: counts})` adds more.

    Attributes:
        is_random: Whether `fire` uses its draw, and so needs a key.
    """

    variables = ("spikes",)
    is_random: ClassVar[bool] = False

    def drift(self, state: Values, inputs: Values) -> Values:
        return {"spikes": jnp.zeros(())}

    def fire(self, inputs: Values, draw: Array, dt: float) -> Array:
        """The number of spikes in this step, given a `draw` that is uniform between 0 and 1."""
        return jnp.zeros(())

    def _passed_on(self, arrived: Array | float, draw: Array) -> Array | float:
        """What it fires of the spikes that data and projections give it."""
        return arrived


Spiking = AbstractNeuron | AbstractSource
