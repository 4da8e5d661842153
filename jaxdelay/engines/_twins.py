"""Lets one function stand in for another under differentiation."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
from jax.custom_derivatives import SymbolicZero


def differentiated_as(function: Callable[..., Any], twin: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`. Under differentiation `twin` runs, and sees only the tangents given."""
    arrays, static = eqx.partition(args, eqx.is_array)

    def rule(primals: Any, tangents: Any) -> Any:
        def is_zero(tangent: Any) -> bool:
            return isinstance(tangent, SymbolicZero)

        varies = jax.tree.map(lambda tangent: not is_zero(tangent), tangents, is_leaf=is_zero)
        varying, fixed = eqx.partition(primals, varies)
        tangents = eqx.filter(tangents, varies, is_leaf=is_zero)
        return jax.jvp(lambda v: twin(*eqx.combine(v, fixed, static)), (varying,), (tangents,))

    differentiable = jax.custom_jvp(lambda *arrays: function(*eqx.combine(arrays, static)))
    differentiable.defjvp(rule, symbolic_zeros=True)
    return differentiable(*arrays)
