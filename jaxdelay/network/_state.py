"""Everything that the future of a run depends on."""

import math
from collections.abc import Mapping
from typing import Any, final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxdelay._values import as_node_values, as_time, is_traced, replace
from jaxdelay.delays._lags import longest_lag
from jaxdelay.network._ends import find


@final
class State(eqx.Module):
    """A network at one instant. Get one from `Network.init` or `Run.state`.

    `state["theta"]` is the present value of a variable, as [node].

    Attributes:
        variables: The present values, by population and variable.
        past: The earlier values of the variables that projections read, as [time, node], oldest
            first and without the present.
        key: The key of the noise.
        step: The number of steps since time 0.
        dt: The step in ms.
    """

    variables: dict[str, dict[str, Float[Array, " node"]]]
    past: dict[str, dict[str, Float[Array, "time node"]]]
    key: PRNGKeyArray | None
    step: Any
    dt: float = eqx.field(static=True)
    _noise: dict[str, dict[str, PyTree]] = eqx.field(repr=False)
    _monitors: dict[str, PyTree] = eqx.field(repr=False)
    _pools: dict[str, PyTree] = eqx.field(repr=False)
    # What each monitor was, so that another one of the same name does not inherit its memory.
    _watched: tuple[tuple[str, str], ...] = eqx.field(static=True, repr=False)

    @property
    def time(self) -> Any:
        """The time in ms."""
        return (self.step if is_traced(self.step) else np.asarray(self.step, np.float64)) * self.dt

    def __getitem__(self, name: str) -> Float[Array, " node"]:
        owner, variable = self._find(name)
        return self.variables[owner][variable]

    def set(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> "State":
        """A state with other present values, and the same past."""
        variables = {owner: dict(items) for owner, items in self.variables.items()}
        for name, value in {**(values or {}), **named}.items():
            owner, variable = self._find(name)
            old = variables[owner][variable]
            new = as_node_values(name, value, old.shape[-1])
            variables[owner][variable] = jnp.broadcast_to(jnp.asarray(new, old.dtype), old.shape)
        return replace(self, variables=variables)

    def pad(self, max_delay: float) -> "State":
        """A state whose past reaches back `max_delay` ms, made up by repeating its oldest values.

        A variable without any past gets its present value.
        """
        rows = longest_lag(as_time("max_delay", max_delay, allow_zero=True), self.dt) + 1
        past: dict[str, dict[str, Array]] = {}
        for owner, variables in self.variables.items():
            for variable, present in variables.items():
                known = self.past.get(owner, {}).get(variable)
                if known is None or math.prod(known.shape) == 0:
                    known = present[..., None, :]
                widths = [(0, 0)] * (known.ndim - 2) + [(max(rows - known.shape[-2], 0), 0), (0, 0)]
                past.setdefault(owner, {})[variable] = jnp.pad(known, widths, mode="edge")
        return replace(self, past=past)

    def _find(self, name: str) -> tuple[str, str]:
        return find("variable", name, {o: tuple(items) for o, items in self.variables.items()})
