"""Builds the state at time 0."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxdelay._base import as_node_values, as_numbers, check_fits, compiled, replace
from jaxdelay.delays._lags import longest_lag
from jaxdelay.models import AbstractModel
from jaxdelay.network._ends import find
from jaxdelay.network._memories import with_memories
from jaxdelay.network._sizes import state_needs
from jaxdelay.network._state import State
from jaxdelay.noise import uniform_array

if TYPE_CHECKING:
    from jaxdelay.network._network import Network


def as_key(key: Any) -> PRNGKeyArray | None:
    """Checks a user's key, of either of JAX's two kinds."""
    dtype, shape = getattr(key, "dtype", None), getattr(key, "shape", None)
    if key is None or (shape == () and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)):
        return key
    if shape == (2,) and dtype == np.uint32:
        return jax.random.wrap_key_data(key)
    raise TypeError(
        f"`key` is {key!r}. Pass one key, such as `jax.random.key(0)`; for several, use `jax.vmap`."
    )


def confine(model: AbstractModel, variable: str, value: Array, *, wrap: bool = True) -> Array:
    """`value` within the variable's bounds or, for a phase, within one turn. NaN stays NaN."""
    low, high = model.bounds.get(variable, (None, None))
    if low is not None:
        value = jnp.where(value < low, low, value)
    if high is not None:
        value = jnp.where(value > high, high, value)
    if wrap and variable in model.phases:
        value = value - 2 * math.pi * jnp.floor(value * (0.5 / math.pi))
    return value


def past_rows(net: "Network") -> dict[tuple[str, str], int]:
    """How many steps of each variable's past the projections may read."""
    rows: dict[tuple[str, str], int] = {}
    for name, route in net._routes.items():
        reach = longest_lag(net.projections[name].max_delay, net.dt) + 1
        for variable in route.remembers:
            rows[route.source, variable] = max(reach, rows.get((route.source, variable), 0))
    return rows


def initial_state(net: "Network", key: Any, initial: Mapping[str, Any], past: Any) -> State:
    """See `Network.init`."""
    key = as_key(key)
    if not isinstance(past, Mapping) and not (
        isinstance(past, str) and past in ("constant", "random")
    ):
        raise ValueError("`past` must be 'constant', 'random' or a dict of [time, node] arrays.")
    if past == "random" and key is None:
        raise ValueError("A random `past` needs a key. Pass `key=jax.random.key(0)`.")
    given = _given(net, initial, past if isinstance(past, Mapping) else {})
    state = _fresh(_without_edges(net), key, given, past == "random")
    # The clock stays on the host, so that a run knows its records even under `jit`.
    return replace(state, key=key, step=np.int32(0))


def _without_edges(net: "Network") -> "Network":
    """`net` without the values of its edges, which may be huge, except weights that learn."""
    projections = {}
    for name, projection in net.projections.items():
        edges = projection.edges._bare(has_weights=getattr(projection.coupling, "learns", False))
        projections[name] = replace(projection, edges=edges)
    return replace(net, projections=projections)


@compiled
def _fresh(
    net: "Network",
    key: PRNGKeyArray | None,
    given: dict[tuple[str, str], Any],
    is_past_random: bool,
) -> State:
    """A state without a key or a clock, as one program rather than a dozen to compile and call."""
    check_fits(state_needs(net))
    rows = past_rows(net)
    variables: dict[str, dict[str, Array]] = {}
    pasts: dict[str, dict[str, Array]] = {}
    for owner, population in net.populations.items():
        model, size = population.model, population.size
        for variable in model.variables:
            values = given.get((owner, variable))
            if values is None:
                values = _draw(model, variable, key, f"{owner}.{variable}", (size,))
            values = confine(model, variable, jnp.asarray(values, float))
            present = values[-1] if values.ndim == 2 else jnp.broadcast_to(values, (size,))
            variables.setdefault(owner, {})[variable] = present
            if (owner, variable) not in rows:
                continue
            shape = rows[owner, variable], size
            if values.ndim == 2:
                earlier = values[:-1]
            elif is_past_random:
                drawn = _draw(model, variable, key, f"past of {owner}.{variable}", shape)
                earlier = confine(model, variable, drawn[::-1])
            else:
                earlier = jnp.broadcast_to(present, shape)
            pasts.setdefault(owner, {})[variable] = earlier
    return with_memories(net, net._watches(), State(variables, pasts, None, None, net.dt))


def _given(
    net: "Network", initial: Mapping[str, Any], past: Mapping[str, Any]
) -> dict[tuple[str, str], Any]:
    """The user's values for each variable: a scalar, [node] or [time, node]."""
    if not isinstance(initial, Mapping):
        raise TypeError("`initial` needs the variables' names. Pass `{variable: values}`.")
    names = {owner: item.model.variables for owner, item in net.populations.items()}
    given = {}
    for name, value in initial.items():
        at = find("variable", name, names)
        given[at] = as_node_values(f"initial[{name!r}]", value, net.populations[at[0]].size)
    for name, value in past.items():
        at = find("variable", name, names)
        if at in given:
            raise ValueError(
                f"{name!r} is in both `initial` and `past`. The last row of a past is the initial "
                "value, so leave it out of `initial`."
            )
        given[at], size = as_numbers(f"past[{name!r}]", value), net.populations[at[0]].size
        if given[at].shape[1:] != (size,) or not len(given[at]):
            raise ValueError(
                f"`past[{name!r}]` has shape {given[at].shape}. Pass [time, node]: (rows, {size})."
            )
    return given


def _draw(
    model: AbstractModel, variable: str, key: Any, purpose: str, shape: tuple[int, ...]
) -> Array:
    start = model.initial.get(variable, 0.0)
    if isinstance(start, str):
        return jnp.broadcast_to(jnp.asarray(getattr(model, start), float), shape)
    low, high = np.broadcast_to(start, 2).tolist()
    if key is None or low == high:
        return jnp.full(shape, (low + high) / 2, float)
    return low + (high - low) * uniform_array(key, purpose, shape)
