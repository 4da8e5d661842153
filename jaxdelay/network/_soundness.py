"""Refuses projections whose parts are each in order, but would give a wrong result together."""

import functools
import math
from collections.abc import Callable, Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxdelay._base import Module, is_traced, parameter_names, replace
from jaxdelay.couplings import AbstractCoupling, AbstractPlasticCoupling, Coupling, Sine, Wire
from jaxdelay.models import AbstractModel
from jaxdelay.network._bounds import bounds_by_node
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._field_checks import check_settings
from jaxdelay.network._model_checks import (
    check_plastic_coupling,
    check_rule,
    seen_by_drift,
    variables_behind,
)
from jaxdelay.network._population import Population
from jaxdelay.network._projection import Projection
from jaxdelay.network._routes import Route
from jaxdelay.network._surfaces import leads_down
from jaxdelay.synapses import AbstractPlasticSynapse, AbstractSynapse

_TRIALS = 32


def check_projection(
    name: str, projection: Projection, route: Route, populations: Mapping[str, Population]
) -> None:
    """Checks a new projection."""
    check_settings(projection.coupling)
    if isinstance(projection.coupling, AbstractPlasticSynapse):
        check_rule(projection.coupling)
    if isinstance(projection.coupling, AbstractPlasticCoupling):
        check_plastic_coupling(projection.coupling)
    check_values(name, projection, route, populations)


def check_values(
    name: str, projection: Projection, route: Route, populations: Mapping[str, Population]
) -> None:
    """Checks what `set` can change of a projection and of its ends, as far as it is concrete."""
    source, target = populations[route.source].model, populations[route.target].model
    coupling = projection.coupling
    if route.is_spiking:
        _check_weights(name, projection, route.feeds[0], target)
    elif not isinstance(coupling, Wire):
        for pair in zip(route.reads, route.compares, strict=True):
            _check_periodic(name, coupling, (source, target), pair, _input_from_one_edge)
    if isinstance(coupling, AbstractPlasticCoupling):
        if any(map(np.ndim, coupling.initial.values())):
            raise ValueError(
                f"`{type(coupling).__name__}.initial` holds an array. Give one number, and use "
                "`state.set` for values that differ between edges."
            )
        _check_bounds(name, projection)
        for variable in (*coupling.initial, "weight"):
            slope, pair = functools.partial(_slope, variable), (route.reads[0], route.compares[0])
            _check_periodic(name, coupling, (source, target), pair, slope)


def check_is_heard(net: AbstractNetwork, name: str, route: Route) -> None:
    """Refuses a coupling that its target ignores. It waits for a run, as `set` may mend that."""
    if leads_down(route):
        return
    owner, feeds = route.target, route.feeds
    # On a surface, the tracts are heard by the nodes that their signals lead down to.
    routes = net._route_items if owner == "regions" else ()
    if below := [x for _, x in routes if leads_down(x) and set(x.reads) <= set(feeds)]:
        owner, feeds = below[0].target, tuple(fed for x in below for fed in x.feeds)
    target, gain = net.populations[owner].model, vars(net.projections[name].coupling).get("gain", 1)
    # A gain of 0 is a control, in which the coupling is meant to do nothing.
    if type(target).check_coupling is not AbstractModel.check_coupling and (
        is_traced(gain) or np.any(np.asarray(gain))
    ):
        target.check_coupling(feeds)


def check_can_be_silenced(name: str, coupling: Coupling | AbstractSynapse) -> None:
    """Refuses edges that would still be heard after their weights were set to 0."""
    if getattr(coupling, "learns", False):
        cause = "learns, so its weights would not stay at 0"
    elif isinstance(coupling, AbstractPlasticSynapse) and _acts_without_weight(coupling):
        cause = "has synapses that act with a weight of 0 too"
    else:
        return
    raise ValueError(
        f"{name!r} {cause}. Hold the neurons back with a negative stimulus on `nodes` instead."
    )


def _acts_without_weight(synapse: AbstractPlasticSynapse) -> bool:
    """Tries a few arrivals, with some draws and some values of what the rule reads."""

    def effects(rule: AbstractPlasticSynapse, seen: Array) -> Array:
        state = {name: jnp.asarray(x, float) for name, x in {**rule.initial, "weight": 0}.items()}
        total = jnp.zeros(())
        for _ in range(3):
            given = dict.fromkeys((*rule.reads, *rule.uniform, *rule.normal), seen)
            changes, effect = rule.on_pre(state | given)
            state |= changes
            state |= {x: state[x] + 0.1 * slope for x, slope in rule.drift(state | given).items()}
            total += abs(effect) + jnp.abs(rule.output(state))
        return total

    with jax.ensure_compile_time_eval():
        found = _tried(synapse, effects, np.linspace(0, 1, _TRIALS + 2)[1:-1])
    return not is_traced(found) and bool(np.any(np.asarray(found) > 0))


def _check_bounds(name: str, projection: Projection) -> None:
    coupling, weights = projection.coupling, projection.edges.weights
    bounds = bounds_by_node(coupling, "weight")
    if not jax.tree.leaves(bounds) or is_traced((weights, bounds)):
        return
    low, high = (np.asarray(x)[projection.edges.targets] if np.ndim(x) else x for x in bounds)
    if found := _first_beyond(weights, low, high):
        raise ValueError(
            f"A weight of {name!r} is {found[0]:g}, beyond the `bounds` of "
            f"`{type(coupling).__name__}` at {found[1]:g}. Start within them, or widen them."
        )


def _first_beyond(weights: PyTree, low: PyTree, high: PyTree) -> tuple[float, float] | None:
    """A weight and the limit that it passes, by more than a float32 run may have rounded it."""
    nearest = np.clip(weights, low, high)
    outside = np.flatnonzero(~np.isclose(weights, nearest, 1e-6, 0))
    return (weights[outside[0]], nearest[outside[0]]) if outside.size else None


def _check_weights(name: str, projection: Projection, onto: str, target: AbstractModel) -> None:
    synapse, weights, limits = projection.coupling, projection.edges.weights, None
    if isinstance(synapse, AbstractPlasticSynapse):
        limits = synapse._weight_range()
    if limits and not is_traced((weights, limits)) and (found := _first_beyond(weights, *limits)):
        raise ValueError(
            f"A weight of {name!r} is {found[0]:g}, beyond the limit of {found[1]:g} that "
            f"`{type(synapse).__name__}` keeps. Start within `w_min` and `w_max`. For inhibition, "
            "give `w_max` a negative value."
        )
    if onto in getattr(target, "conductances", ()):
        known = [x for x in (weights, *(limits or ())) if not is_traced(x)]
        if (least := min((np.min(x, initial=0.0) for x in known), default=0.0)) < 0:
            raise ValueError(
                f"The weights of {name!r} can go down to {least:g}, but {onto!r} is a conductance, "
                "which is never negative. Use positive weights: the reversal potential decides "
                "whether a synapse inhibits."
            )


def _check_periodic(
    name: str,
    coupling: Coupling,
    models: tuple[AbstractModel, ...],
    quantities: tuple[str, ...],
    effect: Callable[..., Array],
) -> None:
    """A phase jumps by 2 pi when it is wrapped, which must not change an edge's `effect`."""
    ends = list(zip(models, quantities, strict=True))
    wrapped = [
        [v for v in variables_behind(model, quantity) if v in model.phases] if model.phases else []
        for model, quantity in ends
    ]
    is_plain = all(quantity in model.variables for model, quantity in ends)
    if not any(wrapped) or (isinstance(coupling, Sine) and is_plain):
        return

    def response(turned: tuple[int, str] | None) -> Array:
        rng, values = np.random.default_rng(0), []
        for end, (model, quantity) in enumerate(ends):
            state = {v: rng.uniform(0, 2 * math.pi, _TRIALS) for v in model.variables}
            state = {v: x + 2 * math.pi * (turned == (end, v)) for v, x in state.items()}
            values.append(_tried(model, _quantity(quantity), state))
        return _tried(coupling, effect, *values)

    with jax.ensure_compile_time_eval():
        if is_traced(found := response(None)):
            return
        plain = np.asarray(found)
        scale = plain[np.isfinite(plain)]
        margin = 1e-3 * np.ptp(scale) + 1e-5 * abs(scale).max() if scale.size else 0.0
        for end, variable in [(end, v) for end, phases in enumerate(wrapped) for v in phases]:
            if not np.allclose(response((end, variable)), plain, 0, margin, equal_nan=True):
                raise ValueError(
                    f"{name!r} reads the phase {variable!r} of its {('source', 'target')[end]}, "
                    f"which jumps by 2 pi when it wraps, but `{type(coupling).__name__}` is not "
                    "periodic in it. Use a periodic coupling such as `Sine`, or a phase that is "
                    "not wrapped, as in `Kuramoto(wrap=False)`."
                )


def _quantity(name: str) -> Callable[[AbstractModel, dict[str, Array]], Array]:
    def read(model: AbstractModel, state: dict[str, Array]) -> Array:
        inputs = dict.fromkeys(model.inputs, jnp.zeros(()))
        return (
            (state | inputs)[name] if name in state | inputs else model.derived(state, inputs)[name]
        )

    return read


def _input_from_one_edge(coupling: Coupling, source: Array, target: Array) -> Array:
    # With a weight of 1, a `receive` that is periodic would hide a `send` that is not.
    weight = 0.7
    if isinstance(coupling, AbstractCoupling):
        return coupling.receive(jax.tree.map(lambda x: weight * x, coupling.send(source)), target)
    return coupling.post(weight * coupling.pre(source, target))


def _slope(variable: str, coupling: AbstractPlasticCoupling, source: Array, target: Array) -> Array:
    state = dict.fromkeys(seen_by_drift(coupling), jnp.asarray(0.7))
    slopes = coupling.drift(state | {"source": source, "target": target})
    return jnp.asarray(slopes.get(variable, 0.0))


def _tried(part: Module, function: Callable[..., Array], *trials: object) -> Array:
    """`function(part, *trial)` for each trial, with 1 for each number that is traced.

    Where parameters differ between nodes, the trials go through the range of their values.
    """
    part = jax.tree.map(lambda x: np.ones(x.shape, x.dtype) if is_traced(x) else x, part)
    arrays = {name: getattr(part, name) for name in parameter_names(part)}
    each = {}
    for name, values in arrays.items():
        if eqx.is_array(values) and values.ndim == 1:
            distinct = np.unique(values)
            each[name] = distinct[np.linspace(0, len(distinct) - 1, _TRIALS).round().astype(int)]
    return jax.vmap(lambda own, *args: function(replace(part, **own), *args))(each, *trials)
