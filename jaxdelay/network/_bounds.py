"""Keeps a variable within its bounds, and a phase within one turn."""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxdelay.couplings import AbstractPlasticCoupling
from jaxdelay.models import AbstractModel

_TURN = 2 * math.pi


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
    low, high = model.bounds.get(variable, (None, None))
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
