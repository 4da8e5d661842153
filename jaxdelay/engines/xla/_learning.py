"""Moves the weights and the other variables of a plastic coupling on by one step."""

from typing import final

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxdelay._base import advance_compensated, replace
from jaxdelay.engines._carry import Carry, Flag
from jaxdelay.engines._signals import quantities
from jaxdelay.engines.xla._lines import Ring
from jaxdelay.lowering import Plan
from jaxdelay.network import CouplingMemory, Fields, confine_compensated


@final
class Learning:
    """The rule of one projection, on the edges in the user's order, as the state has them."""

    def __init__(self, plan: Plan, name: str) -> None:
        self._plan, self._name, self._route = plan, name, plan.links[name].route
        edges, (lags, shares) = plan.edges[name], plan.taps[name]
        # The barrier keeps XLA from spending minutes on folding large constants.
        places = lax.optimization_barrier(plan.orders[name].places)
        self._sources, self._targets, self._lags, *self._shares = (
            jnp.asarray(values)[places] for values in (edges.sources, edges.targets, lags, *shares)
        )
        self._coupling = plan.parts.couplings[name].pick(self._targets)

    def step(
        self, start: Carry, inputs: Fields, ring: Ring, now: Array, advancing: Flag
    ) -> CouplingMemory:
        """The memory after a step of Euler's method, if the turn is `advancing`."""
        memory = start.learnt[self._name]
        values, errors = dict(memory.values), dict(memory.errors)
        state = memory.values | self._present(start.variables, inputs)
        for name, slope in self._slopes(state, ring, now).items():
            before = values[name], errors[name]
            after = advance_compensated(*before, self._plan.dt * slope)
            after = confine_compensated(self._coupling.whole, name, *after, wrap=False)
            values[name], errors[name] = map(jnp.where, (advancing, advancing), after, before)
        return replace(memory, values=values, errors=errors)

    def _present(self, variables: Fields, inputs: Fields) -> dict[str, Array]:
        """Each edge's target, and its `reads`."""
        route, ends = self._route, {"pre": self._sources, "post": self._targets}
        given = inputs.get(route.target)
        own = quantities(self._plan.parts, variables, route.target, route.compares[:1], given)
        seen = {"target": own[self._targets, 0]}
        for text, whole in zip(self._coupling.kind.reads, route.learns_from, strict=True):
            owner, _, variable = whole.partition(".")
            nodes = ends.get(text.partition(".")[0], jnp.zeros_like(self._targets))
            seen[text] = variables[owner][variable][nodes]
        return seen

    def _slopes(self, state: dict[str, Array], ring: Ring, now: Array) -> dict[str, Array]:
        """Between steps the slopes are interpolated, since a source may be a wrapped phase."""
        nodes = self._plan.size(self._route.source)
        total: dict[str, Array] = {}
        for tap, share in enumerate(self._shares):
            source = ring.read(self._sources + (now - self._lags - tap) * nodes)[:, 0]
            slopes = self._coupling.map(lambda x, y: dict(x.drift(y)), state | {"source": source})
            total = {name: total.get(name, 0.0) + share * x for name, x in slopes.items()}
        return total
