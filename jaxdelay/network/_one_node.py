"""Shows a part, which is written for one node, only one node's parameters."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import Module, Numbers, parameter_names, replace


def first_node(module: Module) -> Module:
    """`module` with the parameters of its first node."""
    return replace(module, **{name: _first(x) for name, x in _varying(module).items()})


def node_by_node(module: Module, function: Callable[[Module], PyTree]) -> PyTree:
    """`function` of each node's module, with an axis of nodes only if some parameter has one."""
    if not (each := _varying(module)):
        return function(module)
    return jax.vmap(lambda own: function(replace(module, **own)))(each)


def _varying(module: PyTree) -> dict[str, Numbers]:
    values = {name: getattr(module, name) for name in parameter_names(module)}
    return {name: x for name, x in values.items() if getattr(x, "ndim", 0) == 1 and len(x)}


def _first(values: Numbers) -> Numbers:
    """`values[0]`, which takes JAX several times as long to trace."""
    if isinstance(values, np.ndarray):
        return values[0]
    return jax.lax.index_in_dim(values, 0, keepdims=False)
