"""The two ends of the continuous projections: what sources send, and what targets make of it.

What is `known` of a population is its variables, and any inputs on which its outputs depend. An
engine may know only some populations, and then has only their ends of the projections.
"""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdelay.engines._carry import Signals
from jaxdelay.engines._fields import complete_inputs
from jaxdelay.lowering import Parts, Plan
from jaxdelay.models import AbstractModel
from jaxdelay.network import Fields


def send(plan: Plan, parts: Parts, known: Fields, names: Iterable[str]) -> Signals:
    """What the sources of some projections put on their edges."""
    sent = {}
    for name in names:
        if (link := plan.links[name]).route.source in known:
            values = quantities(parts, known, link.route.source, link.route.reads)
            terms = functools.partial(link.terms, parts.couplings[name].first)
            sent[name] = values if link.pairwise else jax.vmap(terms)(values, values)
    return sent


def own_values(plan: Plan, parts: Parts, known: Fields, names: Iterable[str]) -> Signals:
    """What the targets of the pairwise ones among some projections put on their edges."""
    routes = {name: plan.links[name].route for name in names if plan.links[name].pairwise}
    return {
        name: quantities(parts, known, route.target, route.compares)
        for name, route in routes.items()
        if route.target in known
    }


def receive(plan: Plan, parts: Parts, name: str, known: Fields, sums: Array | None) -> Fields:
    """The inputs that the `sums` of a projection give."""
    link = plan.links[name]
    if link.route.target not in known:
        return {}
    own = quantities(parts, known, link.route.target, link.route.compares)
    values = parts.couplings[name].map(link.finish, sums, own, parts.strengths[name].each["values"])
    return {link.route.target: dict(zip(link.route.feeds, values, strict=True))}


def quantities(
    parts: Parts,
    known: Fields,
    owner: str,
    names: tuple[str, ...],
    inputs: dict[str, Array] | None = None,
) -> Float[Array, "node name"]:
    """Some variables, inputs or derived quantities of a population."""

    def read(model: AbstractModel, values: dict[str, Array]) -> Array:
        state = {name: values.get(name, jnp.zeros(())) for name in model.variables}
        given = complete_inputs(model, values)
        found = state | given
        if not set(names) <= set(found):
            found |= model.derived(state, given)
        return jnp.stack([found[name] for name in names])

    # What drives a variable stands under its name too.
    return parts.models[owner].map(read, (inputs or {}) | known[owner])
