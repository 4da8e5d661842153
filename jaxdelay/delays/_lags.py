"""Splits delays into whole steps and the fraction of a step that is left."""

import math
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxdelay._base import is_traced

Interpolation = Literal["linear", "nearest"]


class Lags(NamedTuple):
    """Each edge reads `steps` back with weight `1 - fractions`, and a step further with the rest.

    `fractions` is `None` where delays are rounded.
    """

    steps: Any
    fractions: Any


def in_steps(delays: Any, dt: float) -> Any:
    """`delays / dt`. XLA would multiply by `1 / dt` instead, which breaks other ties than NumPy."""
    if not is_traced(delays):
        return delays / dt
    return delays / lax.optimization_barrier(jnp.full(delays.shape, dt, delays.dtype))


def split_delays(delays: Any, dt: float, interpolation: Interpolation) -> Lags:
    """The lags of `delays`. Concrete ones are worked out in float64, on the host.

    The steps are still floats, so that NaN and overflow can be seen.
    """
    traced = is_traced(delays)
    xp: Any = jnp if traced else np
    exact = in_steps(delays, dt)
    # The precision is that of the run, since even concrete delays may have been float32.
    slack = 4 * float(np.finfo(jax.dtypes.canonicalize_dtype(float)).eps) * exact
    if interpolation == "nearest":
        if exact.dtype != np.float64:
            # float32 must not decide whether a delay such as 0.25 / 0.1 is a tie.
            halves = xp.rint(2 * exact) / 2
            exact = xp.where(abs(exact - halves) <= slack, halves, exact)
        return Lags(xp.rint(exact), None)
    # A delay on the grid may come out just below it. The slope is that towards longer delays.
    steps = xp.floor(exact + slack)
    fractions = exact - steps
    on_grid = fractions - lax.stop_gradient(fractions) if traced else 0.0
    return Lags(steps, xp.where(fractions <= slack, on_grid, fractions))


def longest_lag(max_delay: float, dt: float) -> int:
    """The most whole steps that `max_delay` allows, with room for rounding in float32."""
    if not max_delay / dt < 2**30:
        raise ValueError(
            f"A `max_delay` of {max_delay:g} ms is {max_delay / dt:g} steps, too many to keep. "
            "Check that `lengths` are in mm, `speed` in mm/ms and `delays` in ms."
        )
    return math.floor(max_delay / dt * (1 + 1e-6)) + 1


def queue_slots(max_delay: float, dt: float) -> int:
    """The slots of a spike queue. One spare keeps a new spike off the slot that is being read."""
    return longest_lag(max_delay, dt) + 2
