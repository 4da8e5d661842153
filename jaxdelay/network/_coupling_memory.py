"""What a projection with a plastic coupling remembers."""

from collections.abc import Mapping
from typing import Self, final

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdelay._base import replace
from jaxdelay.network._memory import AbstractMemory
from jaxdelay.network._projection import Projection
from jaxdelay.network._spike_memory import checksum


@final
class CouplingMemory(AbstractMemory):
    """The memory of continuous edges that learn, in the order in which the user gave them.

    Attributes:
        values: The weight, and the coupling's own variables.
        errors: What rounding has left out of each.
        first_weights: The `checksum` of the weights from which learning started.
        wiring: The checksum of the edges on which it was last run, or -1 before the first run.
    """

    values: dict[str, Float[Array, " edge"]]
    errors: dict[str, Float[Array, " edge"]]
    first_weights: Float[Array, ""]
    wiring: Float[Array, ""]

    @classmethod
    def start(cls, projection: Projection, kept: Self | None) -> Self:
        """What is `kept`, and a fresh start for any other variable of the coupling."""
        weights = projection.edges.weights
        old = kept or cls({}, {}, jnp.asarray(checksum(weights)), jnp.full((), -1, float))
        values, errors = {}, {}
        for name, start in {**projection.coupling.initial, "weight": weights}.items():
            if name in old.values:
                values[name], errors[name] = old.values[name], old.errors[name]
            else:
                values[name] = jnp.full(len(weights), start, float)
                errors[name] = jnp.zeros(len(weights))
        return replace(old, values=values, errors=errors)

    @property
    def variables(self) -> Mapping[str, Array]:
        return self.values

    def after_set(self, variable: str, values: Array) -> Self:
        return replace(
            self,
            values=self.values | {variable: values},
            errors=self.errors | {variable: jnp.zeros_like(values)},
        )
