"""Builds the state at time 0."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import ArrayLike

from jaxdelay._base import (
    Numbers,
    as_node_values,
    as_numbers,
    by_label,
    check_fits,
    columns_by_label,
    compiled,
    is_traced,
    on_the_host,
    replace,
)
from jaxdelay.models import AbstractModel
from jaxdelay.network._bounds import confine
from jaxdelay.network._code import Code
from jaxdelay.network._continuing import memories
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._memory import MissingPast
from jaxdelay.network._names import find
from jaxdelay.network._one_node import first_node, node_by_node
from jaxdelay.network._sent import blank, is_blank
from jaxdelay.network._sizes import past_rows, state_needs
from jaxdelay.network._state import State
from jaxdelay.network._watches import Watch, for_program
from jaxdelay.noise import uniform_array


def as_key(key: PyTree) -> PRNGKeyArray | None:
    """Checks a user's key, of either of JAX's two kinds."""
    dtype, shape = getattr(key, "dtype", None), getattr(key, "shape", None)
    if key is None or (shape == () and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)):
        return key
    if shape == (2,) and dtype == np.uint32:
        return jax.random.wrap_key_data(key)
    raise TypeError(
        f"`key` is {key!r}. Pass one key, such as `jax.random.key(0)`; for several, use `jax.vmap`."
    )


def initial_state(
    net: AbstractNetwork,
    watches: Mapping[str, Watch],
    code: Code,
    key: PRNGKeyArray | None,
    initial: Mapping[str, ArrayLike],
    past: Mapping[str, ArrayLike] | str,
) -> State:
    """See `Network.init`."""
    key = as_key(key)
    if not isinstance(past, Mapping) and not (
        isinstance(past, str) and past in ("constant", "random")
    ):
        raise ValueError("`past` must be 'constant', 'random' or a dict of [time, node] arrays.")
    if past == "random" and key is None:
        raise ValueError("A random `past` needs a key. Pass `key=jax.random.key(0)`.")
    given = _given(net, initial, past if isinstance(past, Mapping) else {})
    check_fits(state_needs(net), on_host=net._is_placed)
    with on_the_host(net._is_placed):
        state = _fresh(
            _outline(net), for_program(watches, net.populations), code, key, given, past == "random"
        )
    state = jax.tree.map(
        lambda x: blank(x.shape, x.dtype) if isinstance(x, jax.ShapeDtypeStruct) else x, state
    )
    # The clock stays on the host, so that a run knows its records even under `jit`.
    return replace(state, key=key, step=np.int32(0))


def _outline(net: AbstractNetwork) -> AbstractNetwork:
    """`net` with only the number of its edges, and weights that learn, as a program's argument."""
    projections = {}
    for name, projection in net.projections.items():
        edges = projection.edges
        weights = edges.weights if getattr(projection.coupling, "learns", False) else None
        bare = dict.fromkeys(vars(edges)) | {"topology": range(len(edges.topology))}
        projections[name] = replace(projection, edges=replace(edges, **bare | {"weights": weights}))
    return replace(net, projections=projections, _runner=None)


@compiled
def _fresh(
    net: AbstractNetwork,
    watches: Mapping[str, Watch],
    code: Code,
    key: PRNGKeyArray | None,
    given: dict[tuple[str, str], Numbers],
    is_past_random: bool,
) -> State:
    """A state without a key or a clock, as one program rather than a dozen to compile and call."""
    rows = past_rows(net)
    # The past of an input that is sent on follows from that of the variables, so it is as long.
    relayed = {(route.source, name) for _, route in net._route_items for name in route.relayed}
    longest = max((rows[pair] for pair in relayed - given.keys()), default=0)
    known = [len(x) - 1 for pair, x in given.items() if np.ndim(x) == 2 and pair in rows]
    rows |= {pair: min([rows[pair], *known]) for pair in relayed - given.keys()}
    variables: dict[str, dict[str, Array]] = {}
    pasts: dict[str, dict[str, Array]] = {}
    missing: dict[str, dict[str, Array]] = {}
    for owner, population in net.populations.items():
        model, size = population.model, population.size
        variables[owner] = {}
        for name in (name for name in model.inputs if (owner, name) in rows):
            values = jnp.asarray(given.get((owner, name), 0.0), float)
            earlier = (
                values[:-1] if values.ndim == 2 else jnp.full((rows[owner, name], size), values)
            )
            pasts.setdefault(owner, {})[name] = earlier
            missing.setdefault(owner, {})[name] = jnp.asarray((owner, name) not in given, float)
        for variable in model.variables:
            first = given.get((owner, variable))
            if first is None:
                first = _draw(model, variable, key, f"{owner}.{variable}", (size,))
            values = confine(model, variable, jnp.asarray(first, float))
            present = values[-1] if values.ndim == 2 else jnp.broadcast_to(values, (size,))
            variables[owner][variable] = present
            if (owner, variable) not in rows:
                continue
            shape = rows[owner, variable], size
            if values.ndim == 2:
                earlier = values[:-1]
            elif is_past_random:
                shape = max(shape[0], longest), size
                drawn = _draw(model, variable, key, f"past of {owner}.{variable}", shape)
                earlier = confine(model, variable, drawn[::-1])
            else:
                earlier = jnp.broadcast_to(present, shape)
            pasts.setdefault(owner, {})[variable] = earlier
    memory = memories(net, watches, {MissingPast.OWNER: MissingPast(missing)} if missing else {})
    # The program gives only the shape of what can stay blank.
    memory = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype) if is_blank(x) else x, memory
    )
    return State(variables, pasts, None, np.int32(0), net.dt, memory)


def _given(
    net: AbstractNetwork, initial: Mapping[str, ArrayLike], past: Mapping[str, ArrayLike]
) -> dict[tuple[str, str], Numbers]:
    """The user's values for each variable: a scalar, [node] or [time, node]."""
    if not isinstance(initial, Mapping):
        raise TypeError("`initial` needs the variables' names. Pass `{variable: values}`.")
    names = {owner: item.model.variables for owner, item in net.populations.items()}
    for _, route in net._route_items:
        names[route.source] = tuple(dict.fromkeys((*names[route.source], *route.relayed)))
    given = {}
    for name, value in initial.items():
        at = find("variable", name, names)
        labels = net.populations[at[0]]._labels
        given[at] = as_node_values(f"initial[{name!r}]", by_label(value, labels), len(labels))
    for name, value in past.items():
        at = find("variable", name, names)
        if at in given:
            raise ValueError(
                f"{name!r} is in both `initial` and `past`. The last row of a past is the initial "
                "value, so leave it out of `initial`."
            )
        size = len(labels := net.populations[at[0]]._labels)
        given[at] = as_numbers(f"past[{name!r}]", columns_by_label(value, labels))
        if given[at].shape[1:] != (size,) or not len(given[at]):
            raise ValueError(
                f"`past[{name!r}]` has shape {given[at].shape}. Pass [time, node]: (rows, {size})."
            )
    return given


def _draw(
    model: AbstractModel,
    variable: str,
    key: PRNGKeyArray | None,
    purpose: str,
    shape: tuple[int, ...],
) -> Array:
    start = first_node(model).initial.get(variable, 0.0)
    if isinstance(start, str):
        return jnp.broadcast_to(jnp.asarray(getattr(model, start), float), shape)
    if is_traced(start):  # A property has made it of parameters.
        low, high = node_by_node(model, lambda x: list(jnp.full(2, jnp.array(x.initial[variable]))))
    else:
        low, high = np.broadcast_to(start, 2).tolist()
    if key is None or (not is_traced(start) and low == high):
        return jnp.full(shape, (low + high) / 2, float)
    return low + (high - low) * uniform_array(key, purpose, shape)
