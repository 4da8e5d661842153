"""Turns the arguments of the analyses into arrays and counts, or says what is wrong with them."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxdelay._base import Need, check_fits


def as_real(values: ArrayLike, name: str) -> Float[Array, "..."]:
    """Converts to a real array of at least single precision."""
    if np.ma.is_masked(values):
        raise ValueError(
            f"`{name}` has masked entries. Leave them out, or say what they stand for, such as "
            "with `.filled(np.nan)`."
        )
    try:
        array = jnp.asarray(np.ma.getdata(values) if np.ma.isMA(values) else values)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"`{name}` must be an array of numbers, but is a {type(values).__name__}. "
            "For a recording, pass its `.values`."
        ) from error
    if jnp.iscomplexobj(array):
        raise ValueError(f"`{name}` is complex. Pass its real part, its modulus or its angle.")
    if not jnp.issubdtype(array.dtype, jnp.floating):
        return array.astype(float)
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def as_series(values: ArrayLike, name: str, *, min_samples: int = 2) -> Float[Array, "time node"]:
    """Converts the series of a whole network."""
    series = as_real(values, name)
    if series.ndim != 2 or series.shape[1] == 0:
        raise ValueError(
            f"`{name}` must have shape [time, node], but has shape {series.shape}. "
            "Record every node, and use jax.vmap for a batch of runs."
        )
    _check_samples(series, name, min_samples)
    return series


def as_signals(values: ArrayLike, name: str) -> Float[Array, "time *node"]:
    """Converts series that are treated one by one, so that a single `[time]` will do as well."""
    signals = as_real(values, name)
    if signals.ndim not in (1, 2):
        raise ValueError(
            f"`{name}` must have shape [time, node] or [time], but has shape {signals.shape}. "
            "Use jax.vmap for a batch of runs."
        )
    _check_samples(signals, name, 2)
    return signals


def as_square(values: ArrayLike, name: str, *, min_size: int) -> Float[Array, "size size"]:
    """Converts a matrix of which one triangle is going to be read."""
    matrix = as_real(values, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) < min_size:
        raise ValueError(
            f"`{name}` must be a square matrix of at least {min_size} rows, but has shape "
            f"{matrix.shape}. Turn a series into one with functional_connectivity or fc_dynamics."
        )
    return matrix


def check_pairs(series: Float[Array, "time node"], name: str, copies: int = 1) -> None:
    """Refuses a series for which so many arrays over all pairs of nodes would not fit."""
    nodes = series.shape[1]
    size = copies * nodes**2 * series.dtype.itemsize
    remedy = f"`{name}` has shape {series.shape}, and time comes first. Transpose it, or use less."
    check_fits([Need(size, f"The pairs of {nodes:,} nodes", remedy)])


def as_positive(value: float, name: str, units: str) -> float:
    """Converts a setting that has to be known while tracing."""
    if isinstance(value, jax.core.Tracer):
        raise ValueError(
            f"`{name}` cannot be traced. Pass a Python number, and under jax.jit list it in "
            "`static_argnames`."
        )
    number = np.asarray(value)
    if number.ndim != 0 or number.dtype.kind not in "fiu" or not 0 < number < math.inf:
        raise ValueError(f"`{name}` must be one positive number, in {units}, but is {value!r}.")
    return float(value)


def count_samples(
    duration: float, period: float, name: str, *, least: int, most: int | None = None
) -> int:
    """Rounds a duration in ms to whole samples, of which the series holds `most`."""
    count = round(as_positive(duration, name, "ms") / period)
    if count < least:
        raise ValueError(
            f"`{name}` is {duration:g} ms, but the series is sampled every {period:g} ms. "
            f"Give `{name}` in ms, and make it at least {least * period:g}."
        )
    if most is not None and count > most:
        raise ValueError(
            f"`{name}` is {duration:g} ms, but the series lasts only {most * period:g} ms. "
            f"Shorten `{name}`, or record for longer."
        )
    return count


def _check_samples(series: Float[Array, "time *node"], name: str, least: int) -> None:
    if len(series) < least:
        raise ValueError(
            f"`{name}` has shape {series.shape}, but needs {least} or more samples along its "
            "first axis, which is time. Record for longer, or with a shorter period."
        )
