"""A population that takes a user's own step, over whole arrays."""

import abc
from collections.abc import Mapping

import equinox as eqx
import jax.numpy as jnp

from jaxdelay.models import AbstractModel, Values
from jaxdelay.neurons._base import Spiking


class AbstractStepper(AbstractModel):
    """A step function with its state. It sees all nodes at once, and runs on the xla engine.

    ```python
    class Reservoir(jd.modules.AbstractStepper):
        matrix: jax.Array

        variables = ("x",)
        inputs = ("drive",)

        def step(self, state, inputs, dt):
            return {"x": jnp.tanh(self.matrix @ state["x"] + inputs["drive"])}
    ```

    Fields, `initial`, `bounds` and noise are those of any model. Spikes that arrive at an input
    add their weights to it for one step. A variable named `spikes` holds the counts that it sends.
    """

    @abc.abstractmethod
    def step(self, state: Values, inputs: Values, dt: float) -> Values:
        """Every variable `dt` ms later. All arrays are [node]."""

    def drift(self, state: Values, inputs: Values) -> Values:
        return dict.fromkeys(self.variables, jnp.zeros(()))


def spike_targets(model: AbstractModel) -> tuple[str, ...]:
    """What a spike can arrive at."""
    return (*(model.inputs if isinstance(model, AbstractStepper) else ()), *model.variables)


def sends_spikes(model: AbstractModel) -> bool:
    """Whether a synapse can start at this model."""
    is_stepper = isinstance(model, AbstractStepper)
    return isinstance(model, Spiking) or (is_stepper and "spikes" in model.variables)


def check_stepper(model: AbstractStepper, size: int) -> None:
    """Tries the step on abstract arrays."""
    blank = [dict.fromkeys(names, jnp.zeros(size)) for names in (model.variables, model.inputs)]
    moved = eqx.filter_eval_shape(lambda model, *args: model.step(*args, 0.1), model, *blank)
    shapes = {n: jnp.shape(x) for n, x in moved.items()} if isinstance(moved, Mapping) else moved
    if shapes != (expected := dict.fromkeys(model.variables, (size,))):
        raise ValueError(
            f"`{type(model).__name__}.step` gives {shapes}. Return a dict with every variable, "
            f"each with a value for every node: {expected}."
        )
