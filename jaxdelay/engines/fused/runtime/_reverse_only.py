"""Says what to do when a kernel is differentiated in a way for which it has no rule.

JAX would refuse too, but in words about `custom_vjp` that name no remedy.
"""

from collections.abc import Callable
from typing import NoReturn, TypeVar

import equinox as eqx
import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

Tree = TypeVar("Tree")
Results = TypeVar("Results")


def _refuse(*_: object) -> NoReturn:
    raise TypeError(
        "The fused engine has only first derivatives in reverse mode (`jax.grad`, `jax.jacrev`). "
        'For `jax.jvp`, `jax.jacfwd` or a second derivative, pass engine="xla".'
    )


def _batched(_: object, args: list[Array], axes: list[int | None]) -> tuple[Array, int | None]:
    # Only forward mode has a batch of tangents for one value.
    if axes[0] is None and axes[1] is not None:
        _refuse()
    return _tangent.bind(*args), axes[1]


# Gives the tangent of `(value, tangent)`. Reverse mode transposes it away, and so never runs it.
_tangent = Primitive("tangent_for_reverse_mode")
_tangent.def_abstract_eval(lambda value, tangent: tangent)
_tangent.def_impl(_refuse)
mlir.register_lowering(_tangent, _refuse)
ad.primitive_transposes[_tangent] = lambda cotangent, value, tangent: (None, cotangent)
batching.fancy_primitive_batchers[_tangent] = _batched

_guarded = jax.custom_jvp(lambda value: value)
_guarded.defjvp(lambda values, tangents: (values[0], _tangent.bind(*values, *tangents)))


def reverse_only(args: Tree) -> Tree:
    """`args`, which refuse forward mode."""
    return jax.tree.map(lambda x: _guarded(x) if eqx.is_inexact_array(x) else x, args)


def without_derivative(function: Callable[[Tree], Results], args: Tree) -> Results:
    """`function(args)`, which refuses every derivative."""
    refusing = jax.custom_jvp(function)
    refusing.defjvp(_refuse)
    return refusing(args)
