"""Everything that the future of a run depends on."""

import math
from collections.abc import Mapping
from typing import final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from numpy.typing import ArrayLike

from jaxdelay._base import (
    Numbers,
    PlainModule,
    Summary,
    array_module,
    as_node_values,
    as_time,
    by_label,
    compiled,
    has_labels,
    is_traced,
    on_host,
    replace,
    summarised,
    unknown,
    value_range,
)
from jaxdelay.network._delays import longest_lag
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._memory import AbstractMemory
from jaxdelay.network._names import find

Fields = dict[str, dict[str, Float[Array, "..."]]]


@final
class State(PlainModule):
    """A network at one instant. Get one from `Network.init` or `Run.state`.

    `state["theta"]` is the present value of a variable, as [node], or as [edge] for a variable
    of plastic edges such as `state["stdp.weight"]`.

    Attributes:
        variables: The present values, by population and variable.
        past: The earlier values of what projections read, as [time, node], oldest
            first and without the present.
        key: The key of the noise.
        step: The number of steps of `dt` since time 0.
        dt: The step in ms.
        memory: Whatever else a population, a projection or a monitor has to remember, by owner.
    """

    variables: dict[str, dict[str, Float[Array, " node"]]]
    past: dict[str, dict[str, Float[Array, "time node"]]]
    key: PRNGKeyArray | None
    step: PyTree
    dt: float = eqx.field(static=True)
    memory: dict[str, AbstractMemory]
    # The time of step 0, which a change of dt can move by less than a step, and the count of those.
    _origin: float = eqx.field(default=0.0, static=True, repr=False)
    _epoch: int = eqx.field(default=0, static=True, repr=False)

    @property
    def time(self) -> Numbers:
        """The time in ms."""
        return self._origin + on_host(self.step) * self.dt

    def __getitem__(self, name: str) -> Float[Array, " node"]:
        owner, variable = self._find(name)
        return self._named[owner][variable]

    def set(self, values: Mapping[str, ArrayLike] | None = None, /, **named: ArrayLike) -> "State":
        """A state with other present values, and the same past."""
        variables, memory = dict(self.variables), dict(self.memory)
        for name, value in {**(values or {}), **named}.items():
            owner, variable = self._find(name)
            if has_labels(value):
                raise ValueError(
                    f"The values of {name!r} are labelled, but a state does not know its nodes' "
                    "labels. Put them in the order of the population's, and pass `.to_numpy()`."
                )
            old = self._named[owner][variable]
            new = jnp.asarray(as_node_values(name, value, old.shape[-1]), old.dtype)
            new = jnp.broadcast_to(new, old.shape)
            memory[owner] = memory[owner].after_set(variable, new)
            if owner in variables:
                variables[owner] = variables[owner] | {variable: new}
        return replace(self, variables=variables, memory=memory)

    def normalise(self, net: AbstractNetwork, projection: str, *, total: ArrayLike) -> "State":
        """A state in which the learnt weights into each target add up to `total`, in magnitude.

        Each target's weights are scaled alike, so they keep their signs and ratios, and may pass
        a rule's limits. Those of a target that has only zeros stay zero.

        Args:
            net: The network, which knows the edges.
            projection: The name of one of its projections that learns.
            total: One value of 0 or more, or one for each node of the target population.
        """
        if not isinstance(net, AbstractNetwork):
            raise TypeError(f"`net` is a {type(net).__name__}. Pass the network of this state.")
        if projection not in net.projections:
            raise ValueError(unknown("projection", projection, net.projections))
        if not getattr(net.projections[projection].coupling, "learns", False):
            raise ValueError(
                f"{projection!r} does not learn, so its weights are not in the state. "
                f"Change them with `net.set({{'{projection}.weights': ...}})`."
            )
        targets = net.projections[projection].edges.targets
        weights = self._named.get(projection, {}).get("weight")
        if weights is None or weights.shape[-1] != len(targets):
            raise ValueError(
                f"The state has no weights for the {len(targets)} edges of {projection!r}. "
                "Pass the network that it came from."
            )
        labels = net.populations[dict(net._route_items)[projection].target]._labels
        total = as_node_values("total", by_label(total, labels), size := len(labels), minimum=0.0)
        scaled = _normalised(weights, targets, array_module(total).broadcast_to(total, (size,)))
        memory = self.memory[projection].after_set("weight", scaled)
        return replace(self, memory=self.memory | {projection: memory})

    def pad(self, max_delay: float) -> "State":
        """A state whose past reaches back `max_delay` ms, made up by repeating its oldest values.

        A variable without any past gets its present value.
        """
        rows = longest_lag(as_time("max_delay", max_delay, allow_zero=True), self.dt) + 1
        past: dict[str, dict[str, Array]] = {}
        for owner, variables in self.variables.items():
            present = {name: values[..., None, :] for name, values in variables.items()}
            kept = {name: x for name, x in self.past.get(owner, {}).items() if math.prod(x.shape)}
            for variable, known in (present | kept).items():
                widths = [(0, 0)] * (known.ndim - 2) + [(max(rows - known.shape[-2], 0), 0), (0, 0)]
                past.setdefault(owner, {})[variable] = jnp.pad(known, widths, mode="edge")
        return replace(self, past=past)

    def __repr__(self) -> str:
        return summarised(_summary, self).text()

    def _repr_html_(self) -> str:
        return summarised(_summary, self).html()

    @property
    def _named(self) -> dict[str, Mapping[str, Array]]:
        """The variables of populations and of synapses."""
        return {o: m.variables for o, m in self.memory.items() if m.variables} | self.variables

    def _find(self, name: str) -> tuple[str, str]:
        return find("variable", name, {o: tuple(items) for o, items in self._named.items()})


@compiled
def _normalised(weights: Array, targets: Numbers, totals: Numbers) -> Array:
    blank = jnp.zeros((*weights.shape[:-1], len(totals)), weights.dtype)
    sums = blank.at[..., targets].add(jnp.abs(weights))
    shares = weights / jnp.where(sums == 0, 1, sums)[..., targets]
    return shares * jnp.where(sums == 0, 1, totals.astype(weights.dtype))[..., targets]


def _summary(state: State) -> Summary:
    """A row for each variable."""
    rows = []
    for owner, variables in state._named.items():
        for variable, values in variables.items():
            past = state.past.get(owner, {}).get(variable)
            reach = "" if past is None else f"{past.shape[-2] * state.dt:g} ms of past"
            rows.append(
                (f"{owner}.{variable}", str(list(values.shape)), value_range(values), reach)
            )
    return Summary(f"State at {time_of(state)}", rows)


def time_of(state: State) -> str:
    """The time of a state, or of a batch of them, in words."""
    if is_traced(state.step):
        return "a traced time"
    return value_range(state.time, "ms") if state.time.ndim else f"{state.time:.10g} ms"
