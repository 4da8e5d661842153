"""Lets one function stand in for another under differentiation."""

from collections.abc import Callable

import equinox as eqx
import jax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import PyTree

from jaxdelay._base import is_traced

Function = Callable[..., PyTree]


def differentiated_as(function: Function, other: Function, *args: PyTree) -> PyTree:
    """`function(*args)`. Under differentiation `other` runs, and sees only the tangents given."""
    return differentiated_by(function, lambda _: other, *args)


def differentiated_by(
    function: Function, other_for: Callable[[PyTree], Function], *args: PyTree
) -> PyTree:
    """The same, where the other function depends on which leaves of `args` have a tangent."""
    arrays, static = eqx.partition(args, eqx.is_array)

    def rule(primals: PyTree, tangents: PyTree) -> PyTree:
        varies = jax.tree.map(lambda tangent: not _is_zero(tangent), tangents, is_leaf=_is_zero)
        varying, fixed = eqx.partition(primals, varies)
        other, tangents = other_for(varies), eqx.filter(tangents, varies, is_leaf=_is_zero)
        return jax.jvp(lambda v: other(*eqx.combine(v, fixed, static)), (varying,), (tangents,))

    differentiable = jax.custom_jvp(lambda *arrays: function(*eqx.combine(arrays, static)))
    differentiable.defjvp(rule, symbolic_zeros=True)
    return differentiable(*arrays)


def is_differentiated(tree: PyTree) -> bool:
    """Whether a leaf of `tree` has a tangent now. A `jit` hides those that it will get later."""
    asked: list[bool] = []
    probe = jax.custom_jvp(lambda *leaves: leaves)

    @probe.defjvp
    def rule(primals: PyTree, tangents: PyTree) -> PyTree:
        asked.append(True)
        return primals, tangents

    probe(*(x for x in jax.tree.leaves(tree) if is_traced(x) and eqx.is_inexact_array(x)))
    return bool(asked)


def _is_zero(tangent: PyTree) -> bool:
    return isinstance(tangent, SymbolicZero)
