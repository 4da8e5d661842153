"""Keeps a variable within its bounds, and a phase within one turn."""

import math
from collections.abc import Mapping

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay.couplings import AbstractPlasticCoupling
from jaxdelay.models import AbstractModel
from jaxdelay.network._one_node import node_by_node

_TURN = 2 * math.pi


def bounds_by_node(model: AbstractModel | AbstractPlasticCoupling, variable: str) -> PyTree:
    """The two bounds of a variable. A property may make them of each node's own parameters."""
    if isinstance(getattr(type(model), "bounds", None), Mapping):
        return model.bounds.get(variable, (None, None))
    return node_by_node(model, lambda node: node.bounds.get(variable, (None, None)))


def confine(model: AbstractModel, variable: str, value: Array, *, wrap: bool = True) -> Array:
    """`value` within the variable's bounds or, for a phase, within one turn. NaN stays NaN."""
    return confine_compensated(model, variable, value, jnp.zeros_like(value), wrap=wrap)[0]


def confine_compensated(
    model: AbstractModel | AbstractPlasticCoupling,
    variable: str,
    value: Array,
    error: Array,
    *,
    wrap: bool = True,
) -> tuple[Array, Array]:
    """`confine`, for a value and what rounding has left out of it."""
    low, high = bounds_by_node(model, variable)
    for bound, is_past in ((low, jnp.less), (high, jnp.greater)):
        if bound is not None:
            is_out = is_past(value, bound)
            value, error = jnp.where(is_out, bound, value), jnp.where(is_out, 0, error)
    if not (wrap and isinstance(model, AbstractModel) and variable in model.phases):
        return value, error
    turns = jnp.floor(lax.stop_gradient(value) * (1 / _TURN))
    wrapped = value - _TURN * turns
    # The subtraction rounds, and a float32 turn is too long by 1.7e-7.
    excess = float(value.dtype.type(_TURN)) - _TURN
    lost = value - (wrapped + _TURN * turns) + excess * turns
    return wrapped, error + lax.stop_gradient(lost)
