"""Reads and writes at constant indices, for which JAX itself can move the terms' positions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdelay.engines.fused.codegen._graph import Graph

# Which arguments of each operation hold values. The others hold indices.
INDEXING = {
    "dynamic_slice": (0,),
    "dynamic_update_slice": (0, 1),
    "gather": (0,),
    "scatter": (0, 2),
    "scatter-add": (0, 2),
}


def move_by_index(graph: Graph, equation: Any, args: list[np.ndarray]) -> np.ndarray | None:
    """The terms that an operation of `INDEXING` gives, unless its indices vary or miss."""
    name, params = equation.primitive.name, equation.params
    known = [
        np.int32(arg) if at in INDEXING[name] else graph.values(arg) for at, arg in enumerate(args)
    ]
    if any(arg is None for arg in known):
        return None
    with jax.ensure_compile_time_eval():
        if name == "scatter-add":
            return _add_at(graph, equation, args[0], known[1], args[2])
        if "fill_value" in params:
            fill, dtype = params["fill_value"], equation.outvars[0].aval.dtype
            filler = -1 if fill is None else graph.literals(fill, dtype).item()
            params = params | {"fill_value": filler}
        moved = np.asarray(equation.primitive.bind(*known, **params))
    return moved if (moved >= 0).all() else None


def _add_at(
    graph: Graph, equation: Any, base: np.ndarray, indices: Any, updates: np.ndarray
) -> np.ndarray | None:
    dtype = equation.outvars[0].aval.dtype
    if not np.issubdtype(dtype, np.floating):
        return None

    def scatter(values: Any) -> Any:
        zeros = jnp.zeros(base.shape, dtype)
        return equation.primitive.bind(zeros, indices, values, **equation.params)

    # The transpose tells each update where it lands, counting from 1. A dropped one gets 0.
    numbers = np.arange(1, base.size + 1, dtype=dtype).reshape(base.shape)
    (places,) = jax.vjp(scatter, jnp.zeros(updates.shape, dtype))[1](numbers)
    total = base.flatten()
    for place, update in zip(np.asarray(places, int).flat, updates.flat, strict=True):
        if place:
            total[place - 1] = graph.apply("{0} + {1}", dtype, total[place - 1], update)
    return total.reshape(base.shape)
