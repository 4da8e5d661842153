"""Arranges synapses by source, so that a spike finds its own in one stretch of memory."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxdelay._values import is_traced
from jaxdelay.delays._lags import in_steps

_CHUNK = 2**20


class Events(NamedTuple):
    """What a spike adds to a [slot, column] queue, with the edges sorted by source.

    Attributes:
        starts: Where each source's edges start.
        places: `delay in steps * columns + column`.
        amounts: What is added there.
        delays: The delays in steps before rounding, if they are traced.
    """

    starts: Any
    places: Any
    amounts: Any
    delays: Any


def round_delays(delays: Any, dt: float) -> Any:
    """Delays in whole steps, ties upward, still as floats."""
    exact = in_steps(delays, dt)
    if exact.dtype != np.float64:
        exact = exact * (1 + 4 * jnp.finfo(exact.dtype).eps)
    return (jnp if is_traced(exact) else np).floor(exact + 0.5)


def chunks(count: int) -> list[slice]:
    """Stretches of `count` edges, small enough that temporary arrays do not matter."""
    return [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)]


def exactly_summable(weights: Any, targets: np.ndarray, size: int) -> Any:
    """`weights`, rounded so that every sum of them into one target is exact.

    The order of the additions then changes no bit, even with atomics on a GPU. Each weight moves
    by at most 2^-23 of its target's summed absolute weight in float32, and the gradient passes.
    """
    dtype = jnp.result_type(float)
    digits = jnp.finfo(dtype).nmant
    if is_traced(weights):
        plain, targets = lax.stop_gradient(weights), lax.optimization_barrier(targets)
        _, exponents = jnp.frexp(jnp.zeros(size).at[targets].add(abs(plain)))
        quanta = jnp.ldexp(1.0, jnp.maximum(exponents - digits, -120))[targets]
        return jnp.rint(plain / quanta) * quanta + (weights - plain)
    totals, rounded = np.zeros(size), np.empty(len(weights), dtype)
    for part in chunks(len(weights)):
        totals += np.bincount(targets[part], abs(weights[part]), size)
    quanta = np.ldexp(1.0, np.maximum(np.frexp(totals)[1] - digits, -120)).astype(dtype)
    for part in chunks(len(weights)):
        quantum = quanta[targets[part]]
        rounded[part] = np.rint(np.asarray(weights[part], dtype) / quantum) * quantum
    return rounded
