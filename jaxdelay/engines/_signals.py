"""The two ends of the continuous projections: what sources send, and what targets make of it."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdelay.engines._carry import Signals
from jaxdelay.engines._fields import add_fields, complete_inputs
from jaxdelay.lowering import Parts, Plan
from jaxdelay.models import AbstractModel
from jaxdelay.network import Fields


def send(plan: Plan, parts: Parts, variables: Fields) -> Signals:
    """What the sources of each projection put on its edges."""
    sent = {}
    for name, link in plan.links.items():
        if link.route.source not in variables:
            continue
        values = quantities(parts, variables, link.route.source, link.route.reads)
        terms = functools.partial(link.terms, parts.couplings[name].first)
        sent[name] = values if link.pairwise else jax.vmap(terms)(values, values)
    return sent


def own_values(plan: Plan, parts: Parts, variables: Fields) -> Signals:
    """What the targets of each pairwise projection put on its edges."""
    return {
        name: quantities(parts, variables, link.route.target, link.route.compares)
        for name, link in plan.links.items()
        if link.pairwise and link.route.target in variables
    }


def receive(
    plan: Plan, parts: Parts, variables: Fields, instant: Signals, delayed: Signals, wired: bool
) -> Fields:
    """The inputs that the sums give: those of the `wired` projections, or of the others."""
    inputs: Fields = {}
    for name, link in plan.links.items():
        if link.is_wire != wired or link.route.target not in variables:
            continue
        sums = instant[name] + delayed[name] if name in delayed else instant[name]
        own = quantities(parts, variables, link.route.target, link.route.compares)
        strength = parts.strengths[name].each["values"]
        values = parts.couplings[name].map(link.finish, sums, own, strength)
        inputs = add_fields(
            inputs, {link.route.target: dict(zip(link.route.feeds, values, strict=True))}
        )
    return inputs


def quantities(
    parts: Parts,
    variables: Fields,
    owner: str,
    names: tuple[str, ...],
    inputs: dict[str, Array] | None = None,
) -> Float[Array, "node name"]:
    """Some variables, inputs or derived quantities of a population."""

    def read(model: AbstractModel, state: dict[str, Array], given: dict[str, Array]) -> Array:
        state = dict.fromkeys(model.variables, jnp.zeros(())) | state
        given = complete_inputs(model, given)
        known = state | given
        if not set(names) <= set(known):
            known |= model.derived(state, given)
        return jnp.stack([known[name] for name in names])

    return parts.models[owner].map(read, variables[owner], inputs or {})
