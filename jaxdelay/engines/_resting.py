"""Fills in the past of inputs that the user has not given: what a constant past would make them."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from jaxdelay._base import compiled, is_traced, replace
from jaxdelay.engines._fields import add_fields
from jaxdelay.engines._signals import quantities, receive
from jaxdelay.lowering import Plan, summed_weights
from jaxdelay.network import Fields, MissingPast, State


def with_resting_inputs(plan: Plan, state: State) -> State:
    """`state` with no `MissingPast` left to fill in. Stimuli and data are no part of that past."""
    missing = state.memory.get(MissingPast.OWNER)
    if missing is None or not (is_traced(missing) or np.any(jax.tree.leaves(missing))):
        return state
    past, memory = _filled(plan, state.variables, state.past, missing)
    return replace(state, past=past, memory=state.memory | {MissingPast.OWNER: memory})


@compiled
def _filled(plan: Plan, variables: Fields, past: Fields, missing: PyTree) -> tuple[Fields, PyTree]:
    needed = {pair for link in plan.links.values() for pair in link.needs}
    known = {owner: dict(values) for owner, values in variables.items()}
    for owner, name in needed:
        known[owner][name] = past.get(owner, {}).get(name, jnp.zeros((1, plan.size(owner))))[-1]
    # A circle has no end to start from, so its inputs are 0 until their turn comes.
    inputs: Fields = {}
    for name, link in sorted(plan.links.items(), key=lambda item: item[1].exchanges[0]):
        if fed := needed & {(link.route.target, fed) for fed in link.route.feeds}:
            sums = _undelayed_sums(plan, name, known)
            inputs = add_fields(inputs, receive(plan, plan.parts, name, known, sums))
        for owner, item in fed:
            is_missing = missing.flags.get(owner, {}).get(item, 1.0) > 0
            known[owner][item] = jnp.where(is_missing, inputs[owner][item], known[owner][item])
    past = {owner: dict(rows) for owner, rows in past.items()}
    for owner, flags in missing.flags.items():
        for name in flags.keys() & past.get(owner, {}).keys():
            past[owner][name] = jnp.where(
                flags[name] > 0, known[owner][name][None], past[owner][name]
            )
    return past, jax.tree.map(jnp.zeros_like, missing)


def _undelayed_sums(plan: Plan, name: str, known: Fields) -> Float[Array, "node channel"]:
    link, edges, coupling = plan.links[name], plan.edges[name], plan.parts.couplings[name]
    sources = quantities(plan.parts, known, link.route.source, link.route.reads)[edges.sources]
    targets = quantities(plan.parts, known, link.route.target, link.route.compares)[edges.targets]
    terms = coupling.pick(edges.targets).map(link.terms, sources, targets)
    weighted = plan.taps[name].weights.sum(0)[None] * terms.T
    return jnp.stack([summed_weights(x, edges.targets, coupling.size) for x in weighted], axis=1)
