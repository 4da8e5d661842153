"""Stores the memories of monitors and noise as named arrays, whatever classes hold them."""

from typing import Any

import jax
from jaxtyping import PyTree

from jaxdelay._base import replace
from jaxdelay.network import Network, State


def packed(net: Network, state: State) -> State:
    """`state` with the memories that `net` would go on with, each as a flat dict."""
    blank = jax.eval_shape(net.init)
    found, expected = _sizes(state), _sizes(blank)
    if found != expected:
        raise ValueError(
            f"`state` holds {found} values, but the network needs {expected}. "
            "Save a state together with the network that made it."
        )
    known = {name for name, identity in state._watched if (name, identity) in blank._watched}
    noise = {
        owner: {v: _flat(x) for v, x in items.items() if v in blank._noise.get(owner, {})}
        for owner, items in state._noise.items()
    }
    return replace(
        state,
        _noise={owner: items for owner, items in noise.items() if items},
        _monitors={name: _flat(x) for name, x in state._monitors.items() if name in known},
        _pools={name: _flat(x) for name, x in state._pools.items() if name in known},
    )


def unpacked(net: Network, state: State) -> State:
    """The inverse of `packed`."""
    blank = jax.eval_shape(net.init)

    def filled(memories: dict[str, Any], like: dict[str, PyTree]) -> dict[str, PyTree]:
        return {name: _filled(name, flat, like[name]) for name, flat in memories.items()}

    return replace(
        state,
        _noise={owner: filled(items, blank._noise[owner]) for owner, items in state._noise.items()},
        _monitors=filled(state._monitors, blank._monitors),
        _pools=filled(state._pools, blank._pools),
        _watched=tuple(pair for pair in blank._watched if pair[0] in state._monitors),
    )


def _sizes(state: State) -> dict[str, int]:
    owners = state.variables.items()
    return {f"{o}.{v}": x.shape[-1] for o, items in owners for v, x in items.items()}


def _flat(tree: PyTree) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _filled(name: str, flat: dict[str, Any], like: PyTree) -> PyTree:
    if flat.keys() != (needed := _flat(like)).keys():
        raise ValueError(
            f"The memory of {name!r} has the entries {list(flat)}, but its class now needs "
            f"{list(needed)}. Pass the class as it was when you saved."
        )
    return jax.tree.unflatten(jax.tree.structure(like), [flat[path] for path in needed])
