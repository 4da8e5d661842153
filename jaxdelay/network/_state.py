"""Everything that the future of a run depends on."""

import math
from collections.abc import Mapping
from typing import Any, final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jaxdelay._base import PlainModule, as_node_values, as_time, on_host, replace, summarised
from jaxdelay.delays._lags import longest_lag
from jaxdelay.network._ends import find
from jaxdelay.network._summaries import of_state

# The anchor that holds the steps since a synapse's last event. No variable can have this name.
SINCE = "steps since"


def anchored(synapses: dict[str, Array], shape: tuple[int, ...]) -> dict[str, Array]:
    """The anchors of synapses whose present variables are `synapses`, each of that `shape`."""
    return synapses | {SINCE: jnp.zeros(shape)}


def _hidden() -> Any:
    return eqx.field(default_factory=dict, repr=False)


@final
class State(PlainModule):
    """A network at one instant. Get one from `Network.init` or `Run.state`.

    `state["theta"]` is the present value of a variable, as [node], or as [edge] for a variable
    of plastic synapses such as `state["stdp.weight"]`.

    Attributes:
        variables: The present values, by population and variable.
        past: The earlier values of the variables that projections read, as [time, node], oldest
            first and without the present.
        key: The key of the noise.
        step: The number of steps of `dt` since time 0.
        dt: The step in ms.
    """

    variables: dict[str, dict[str, Float[Array, " node"]]]
    past: dict[str, dict[str, Float[Array, "time node"]]]
    key: PRNGKeyArray | None
    step: Any
    dt: float = eqx.field(static=True)
    _noise: dict[str, dict[str, PyTree]] = _hidden()
    _monitors: dict[str, PyTree] = _hidden()
    _pools: dict[str, PyTree] = _hidden()
    # Each neuron's `spikes` in the last step, and the steps `since` its latest.
    _neurons: dict[str, dict[str, Array]] = _hidden()
    _synapses: dict[str, dict[str, Float[Array, " edge"]]] = _hidden()
    # The same as they were after each synapse's last event, from which a run decays them.
    _anchors: dict[str, dict[str, Float[Array, " edge"]]] = _hidden()
    # Row k is due k steps from now. A column is a target, or an edge if it reads on arrival.
    _queues: dict[str, Float[Array, "slot column"]] = _hidden()
    # What each monitor was, so that another one of the same name does not inherit its memory.
    _watched: tuple[tuple[str, str], ...] = eqx.field(default=(), static=True, repr=False)
    # The time of step 0, which a change of dt can move by less than a step, and the count of those.
    _origin: float = eqx.field(default=0.0, static=True, repr=False)
    _epoch: int = eqx.field(default=0, static=True, repr=False)

    @property
    def time(self) -> Any:
        """The time in ms."""
        return self._origin + on_host(self.step) * self.dt

    def __getitem__(self, name: str) -> Float[Array, " node"]:
        owner, variable = self._find(name)
        return (self.variables | self._synapses)[owner][variable]

    def set(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> "State":
        """A state with other present values, and the same past."""
        variables = {
            owner: dict(items) for owner, items in (self.variables | self._synapses).items()
        }
        anchors = dict(self._anchors)
        for name, value in {**(values or {}), **named}.items():
            owner, variable = self._find(name)
            old = variables[owner][variable]
            new = as_node_values(name, value, old.shape[-1])
            variables[owner][variable] = jnp.broadcast_to(jnp.asarray(new, old.dtype), old.shape)
            if owner in anchors:
                anchors[owner] = anchored(variables[owner], old.shape)
        synapses = {owner: variables.pop(owner) for owner in self._synapses}
        return replace(self, variables=variables, _synapses=synapses, _anchors=anchors)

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

    def __repr__(self) -> str:
        return summarised(of_state, self).text()

    def _repr_html_(self) -> str:
        return summarised(of_state, self).html()

    def _find(self, name: str) -> tuple[str, str]:
        return find(
            "variable",
            name,
            {o: tuple(items) for o, items in (self.variables | self._synapses).items()},
        )
