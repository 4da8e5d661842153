"""Gives stimuli more digits than a float32 run has, since its times blur within minutes."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun, jaxprs_in_params
from jaxtyping import Array, ArrayLike, Float

# What XLA has itself, with its gradient. JAX writes other operations out only when it compiles,
# and by then float64 is switched off.
_NATIVE = frozenset(
    """abs add and atan atan2 broadcast_in_dim ceil clamp concatenate cond convert_element_type
    copy cos cosh custom_jvp_call div dot_general eq erf erfc exp expm1 floor ge gt integer_pow
    iota is_finite jit le log log1p logistic lt max min mul ne neg not or pad pow reduce_and
    reduce_max reduce_min reduce_or reduce_sum rem reshape rev round rsqrt select_n sign sin
    sinh slice sqrt square squeeze stack stop_gradient sub tan tanh transpose xor""".split()  # noqa: SIM905
)


def is_single() -> bool:
    """Whether runs are in float32."""
    return jax.dtypes.canonicalize_dtype(float) == np.float32


def rounding_of(value: float) -> Float[np.ndarray, "2"]:
    """The nearest float32, and what it leaves out."""
    with np.errstate(over="ignore"):
        nearest = np.float32(value)
    # A number that came as a float32 stands for the short decimal that was typed.
    if float(nearest) == value and np.float32(typed := float(f"{value:.7g}")) == nearest:
        value = typed
    return np.array([nearest, value - float(nearest)] if np.isfinite(nearest) else [0.0, 0.0])


def left_out(value: ArrayLike, rounding: Float[ArrayLike, "2"] | None) -> tuple[Array, Array]:
    """What float32 has lost of `value`, and whether that is known: `rounding` may be another's."""
    if rounding is None or not is_single():
        return jnp.zeros(()), jnp.bool(False)
    nearest, rest = lax.stop_gradient(jnp.asarray(rounding, float))
    is_known = jnp.asarray(value, float) == nearest
    return jnp.where(is_known, rest, 0.0), is_known


def in_float64(function: Callable[[], ArrayLike]) -> Float[Array, ""] | None:
    """The number that `function` gives in float64, as a float32, or `None` if it cannot be had."""
    try:
        with jax.enable_x64(True):
            program = jax.make_jaxpr(lambda: jnp.asarray(function(), jnp.float32))()
    except TypeError:
        # `lax.cond` and its like cannot mix the user's float32 arrays with a float64 time.
        return None
    if not _is_native(jaxpr := program.jaxpr):
        return None

    def run(constants: list[Array]) -> Array:
        return jaxpr_as_fun(ClosedJaxpr(jaxpr, constants))()[0]

    # JAX differentiates a loop long after tracing it, when float64 is switched off again.
    @jax.custom_jvp
    def value(*constants: Array) -> Array:
        with jax.enable_x64(True):
            return run(list(constants))

    @value.defjvp
    def _(constants: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
        with jax.enable_x64(True):
            slopes = jax.grad(run, allow_int=True)(list(constants))
            pairs = [
                (slope.astype(jnp.float32), tangent)
                for slope, tangent in zip(slopes, tangents, strict=True)
                if jnp.issubdtype(slope.dtype, jnp.floating)
            ]
        return value(*constants), sum(((a * b).sum() for a, b in pairs), jnp.zeros(()))

    return value(*program.consts)


def _is_native(jaxpr: Jaxpr) -> bool:
    return all(
        equation.primitive.name in _NATIVE
        and all(map(_is_native, jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )
