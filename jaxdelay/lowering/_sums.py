"""Sums over edges that are exact, so that no bit depends on the order of their terms."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxdelay._base import Numbers, array_module, chunks, is_traced


def exactly_summable(weights: Numbers, targets: Numbers, size: int) -> Numbers:
    """`weights`, rounded so that every sum of them into one target is exact.

    The order of the additions then changes no bit, even with atomics on a GPU. Each weight moves
    by at most 2^-23 of its target's summed absolute weight in float32, and the gradient passes.
    """
    if is_traced(weights):
        targets = lax.optimization_barrier(targets)
        totals = jnp.zeros(size).at[targets].add(abs(lax.stop_gradient(weights)))
        return on_grid(weights, quanta(totals)[targets])
    dtype, sums = jnp.result_type(float), np.zeros(size)
    for part in chunks(len(weights)):
        sums += np.bincount(targets[part], abs(weights[part]), size)
    grid, rounded = quanta(sums).astype(dtype), np.empty(len(weights), dtype)
    for part in chunks(len(weights)):
        quantum = grid[targets[part]]
        rounded[part] = np.rint(np.asarray(weights[part], dtype) / quantum) * quantum
    return rounded


def summed_weights(weights: Numbers, targets: Numbers, size: int) -> Numbers:
    """The sum of the weights into each of `size` targets."""
    if not is_traced(weights):
        return np.bincount(np.asarray(targets), np.asarray(weights), size)
    # Each pass adds up exactly as many digits as it can, and leaves the rest to the next.
    total = jnp.zeros(size)
    for _ in range(3):
        leading = exactly_summable(weights, targets, size)
        total = total + jnp.zeros(size).at[lax.optimization_barrier(targets)].add(leading)
        weights = lax.stop_gradient(weights - leading)
    return total


def quanta(totals: Numbers) -> Numbers:
    """The finest powers of two whose multiples add up exactly, as long as they stay in `totals`."""
    xp, digits = array_module(totals), jnp.finfo(jnp.result_type(float)).nmant
    return xp.ldexp(1.0, xp.maximum(xp.frexp(totals)[1] - digits, -120))


def on_grid(values: Numbers, quantum: Numbers) -> Array:
    """The nearest multiples of `quantum`. The gradient passes."""
    plain = lax.stop_gradient(values)
    return jnp.rint(plain / quantum) * quantum + (values - plain)
