"""Fills in the past of inputs that the user has not given: what the variables' past implies."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxdelay._base import compiled, is_traced, latest_rows, replace
from jaxdelay.engines._fields import add_fields
from jaxdelay.engines._signals import quantities, receive
from jaxdelay.lowering import Plan, summed_weights
from jaxdelay.network import Fields, MissingPast, State


def with_resting_inputs(plan: Plan, state: State) -> State:
    """`state` with no `MissingPast` left to fill in. Stimuli and data are no part of that past."""
    missing = state.memory.get(MissingPast.OWNER)
    if missing is None or not (is_traced(missing) or np.any(jax.tree.leaves(missing))):
        return state
    learnt = {name: state[f"{name}.weight"] for name in plan.orders}
    past, memory = _filled(plan, state.variables, state.past, missing, learnt)
    return replace(state, past=past, memory=state.memory | {MissingPast.OWNER: memory})


@compiled
def _filled(
    plan: Plan, variables: Fields, past: Fields, missing: PyTree, learnt: dict[str, Array]
) -> tuple[Fields, PyTree]:
    for name, weights in learnt.items():
        taps = plan.taps[name].weights * weights[plan.orders[name].given][None]
        plan = replace(plan, taps=plan.taps | {name: plan.taps[name]._replace(weights=taps)})
    needed = {pair for link in plan.links.values() for pair in link.needs}
    read = {
        (link.route.source, name)
        for link in plan.links.values()
        if needed & {(link.route.target, fed) for fed in link.route.feeds}
        for name in link.route.remembers
    }
    known = {(o, x): rows for o in past for x, rows in past[o].items() if (o, x) in read | needed}
    known = {pair: rows for pair, rows in known.items() if len(rows)}
    count = max((len(rows) for pair, rows in known.items() if pair not in needed), default=1)

    def fill() -> Fields:
        inputs_at = functools.partial(_inputs, plan, needed, variables, missing.flags)
        inputs = lax.map(
            inputs_at, {pair: latest_rows(rows, count) for pair, rows in known.items()}
        )
        filled = {owner: dict(rows) for owner, rows in past.items()}
        for owner, name in needed & known.keys():
            old, is_missing = past[owner][name], missing.flags.get(owner, {}).get(name, 0.0) > 0
            filled[owner][name] = jnp.where(
                is_missing, latest_rows(inputs[owner][name], len(old)), old
            )
        return filled

    is_any_missing = jnp.stack(jax.tree.leaves(missing)).any()
    return lax.cond(is_any_missing, fill, lambda: past), jax.tree.map(jnp.zeros_like, missing)


def _inputs(
    plan: Plan,
    needed: set[tuple[str, str]],
    variables: Fields,
    flags: Fields,
    row: dict[tuple[str, str], Array],
) -> Fields:
    """The `needed` inputs at one `row` of the past, as if nothing had changed before it."""
    known = {owner: dict(values) for owner, values in variables.items()}
    # A circle has no end to start from, so its inputs are 0 until their turn comes.
    for (owner, name), values in ({x: jnp.zeros(plan.size(x[0])) for x in needed} | row).items():
        known[owner][name] = values
    inputs: Fields = {}
    for name, link in sorted(plan.links.items(), key=lambda item: item[1].exchanges[0]):
        if fed := needed & {(link.route.target, fed) for fed in link.route.feeds}:
            sums = _undelayed_sums(plan, name, known)
            inputs = add_fields(inputs, receive(plan, plan.parts, name, known, sums))
        for owner, item in fed:
            is_missing = flags.get(owner, {}).get(item, 1.0) > 0
            known[owner][item] = jnp.where(is_missing, inputs[owner][item], known[owner][item])
    return {o: {x: known[o][x] for x in items if (o, x) in needed} for o, items in known.items()}


def _undelayed_sums(plan: Plan, name: str, known: Fields) -> Float[Array, "node channel"]:
    link, edges, coupling = plan.links[name], plan.edges[name], plan.parts.couplings[name]
    sources = quantities(plan.parts, known, link.route.source, link.route.reads)[edges.sources]
    targets = quantities(plan.parts, known, link.route.target, link.route.compares)[edges.targets]
    terms = coupling.pick(edges.targets).map(link.terms, sources, targets)
    weighted = plan.taps[name].weights.sum(0)[None] * terms.T
    return jnp.stack([summed_weights(x, edges.targets, coupling.size) for x in weighted], axis=1)
