"""Finds out which arguments a function reads."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Literal


def arguments_read(function: Callable[..., Any], *args: Any) -> Any:
    """`args` with a bool in place of each leaf: whether the result may depend on it."""
    jaxpr = jax.make_jaxpr(function)(*args).jaxpr
    needed = {var for var in jaxpr.outvars if not isinstance(var, Literal)}
    for equation in reversed(jaxpr.eqns):
        if needed.intersection(equation.outvars):
            needed.update(var for var in equation.invars if not isinstance(var, Literal))
    return jax.tree.unflatten(jax.tree.structure(args), [var in needed for var in jaxpr.invars])
