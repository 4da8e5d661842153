"""Lowers a projection that carries a continuous signal: sorted edges, lags and weights."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdelay._base import Numbers, array_module, is_traced, refusing
from jaxdelay.couplings import AbstractPlasticCoupling
from jaxdelay.lowering._cache import cached
from jaxdelay.lowering._delays import Lags, split_delays
from jaxdelay.lowering._groups import Groups, arranged, order_of, starts_of
from jaxdelay.lowering._sums import summed_weights
from jaxdelay.network import Interpolation, Projection, Timing, longest_lag


class SortedEdges(NamedTuple):
    """The two ends of each edge, sorted by target and then by source.

    Attributes:
        starts: Where each target's edges start.
        by_source: The same edges by their source and then their target, for a reverse pass.
    """

    starts: Int[Array, " target+1"]
    sources: Int[Array, " edge"]
    targets: Int[Array, " edge"]
    by_source: Groups


class Taps(NamedTuple):
    """Each edge reads `lags` steps back with `weights[0]`, and one more with any `weights[1]`."""

    lags: Int[Array, " edge"]
    weights: Float[Array, "tap edge"]


class Order(NamedTuple):
    """Where each sorted edge stands in the user's order, and each of the user's in the sorted."""

    given: Int[Array, " edge"]
    places: Int[Array, " edge"]


def lower_edges(
    name: str, projection: Projection, shape: tuple[int, int], dt: float, past: int
) -> tuple[SortedEdges, Taps, int]:
    """The edges of a [target, source] `shape`, their taps, and how far back any tap may read.

    The delays must lie within `max_delay`, and within the `past` steps that the state has.
    """
    edges, allowed = projection.edges, longest_lag(projection.max_delay, dt)
    ends, order = _sorted(edges.sources, edges.targets, shape)
    is_instant = projection.max_delay == 0 and not is_traced(edges._timing)
    interpolation = "nearest" if is_instant else projection.interpolation
    rows = min(allowed + 1, past)
    lags = _lags(name, edges._timing, order, dt, interpolation, projection.max_delay, rows)
    is_plastic = isinstance(projection.coupling, AbstractPlasticCoupling)
    weights = np.broadcast_to(1.0, len(edges.topology)) if is_plastic else edges.weights
    taps = Taps(lags.steps, _taps(weights, order, lags))  # type: ignore[arg-type]
    return ends, taps, 0 if is_instant else rows


@cached
def order_of_edges(sources: np.ndarray, targets: np.ndarray, shape: tuple[int, int]) -> Order:
    """How `lower_edges` has sorted these edges."""
    order = _sorted(sources, targets, shape)[1]
    given = np.arange(len(sources), dtype=np.int32) if order is None else np.array(order)
    return Order(given, np.argsort(given).astype(np.int32))  # type: ignore[arg-type]


@cached
def strengths(weights: Numbers, targets: np.ndarray, size: int) -> Numbers:
    """The summed weight into each target."""
    return summed_weights(weights, targets, size)


@cached
def _sorted(
    sources: np.ndarray, targets: np.ndarray, shape: tuple[int, int]
) -> tuple[SortedEdges, np.ndarray | None]:
    order = order_of(targets.astype(np.int64) * shape[1] + sources)
    sources, targets = (np.array(arranged(ends, order)) for ends in (sources, targets))
    by_source = Groups.of(sources, shape[1])
    return SortedEdges(starts_of(targets, shape[0]), sources, targets, by_source), order  # type: ignore[arg-type]


@cached
def _lags(
    name: str,
    timing: Timing,
    order: Numbers | None,
    dt: float,
    interpolation: Interpolation,
    max_delay: float,
    rows: int,
) -> Lags:
    delays, allowed = arranged(timing.delays, order), longest_lag(max_delay, dt)
    steps, fractions = split_delays(delays, dt, interpolation, allowed)
    is_outside = ~((delays >= 0) & (steps <= allowed))
    # The guards sit on the integers that the run uses, or `grad` would drop them.
    lags = refusing(
        array_module(steps).where(is_outside, 0, steps).astype(np.int32),
        is_outside,
        f"A delay of {name!r} is negative, NaN or above its `max_delay` of {max_delay:g} ms. "
        "Build the network with a `max_delay` that covers every value that the delays, lengths or "
        "speed will take.",
    )
    if rows <= allowed:
        lags = refusing(
            lags,
            (steps if fractions is None else steps + (fractions > 0)) > rows,
            f"The delays of {name!r} reach back further than the {rows * dt:g} ms of past in "
            "`state`. Build the network with a larger `max_delay` from the start, or make up the "
            "missing past with `state.pad(max_delay)`.",
        )
    return Lags(lags, fractions)


@cached
def _taps(weights: Numbers, order: Numbers | None, lags: Lags) -> Numbers:
    xp = array_module(weights, lags)
    weights = xp.asarray(arranged(weights, order), jax.dtypes.canonicalize_dtype(float))
    if lags.fractions is None:
        return xp.stack([weights])
    fractions = xp.asarray(lags.fractions)
    return xp.stack([weights * (1 - fractions), weights * fractions])
