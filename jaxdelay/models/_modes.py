"""Reduces neurons whose constant inputs are normally distributed to three modes.

Stefanescu & Jirsa 2008, PLoS Comput. Biol. 4:e1000219. A mode is constant over a third of the
neurons, sorted by input, and has unit norm. Each integral over a mode then has a closed form in
the width, the share of neurons and the mean input of its third.
"""

import functools
import statistics
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdelay._base import check_between
from jaxdelay.models._base import AbstractModel, Values

MODES = range(3)

# TVB integrates over this many quantiles, which also sets where the outer modes end.
_QUANTILES = 1500


def by_mode(*names: str) -> tuple[str, ...]:
    """The name of each mode of these quantities."""
    return tuple(f"{name}_{mode}" for name in names for mode in MODES)


@functools.cache
def _thirds() -> tuple[list[float], ...]:
    """The width, share and mean of each third of a standard normal distribution."""
    normal = statistics.NormalDist()
    z = np.array([normal.inv_cdf((n + 1) / (_QUANTILES + 1)) for n in range(_QUANTILES)])
    inside = np.repeat(np.eye(len(MODES)), _QUANTILES // len(MODES), axis=1)
    factors = np.ones_like(z), np.array([normal.pdf(x) for x in z]), z
    width, share, moment = (np.trapezoid(inside * factor[None], z) for factor in factors)
    return width.tolist(), share.tolist(), (moment / width).tolist()


class AbstractReducedSet(AbstractModel):
    """Three modes `xi` of excitatory neurons, and three modes `alpha` of inhibitory ones."""

    inputs = by_mode("drive")
    outputs = by_mode("xi")

    def __check_init__(self) -> None:
        check_between(self, "sigma", remedy="Use a standard deviation above 0.")

    def derived(self, state: Values, inputs: Values) -> Values:
        names = [name.removesuffix("_0") for name in self.variables[:: len(MODES)]]
        return {name: _total([state[mode] for mode in by_mode(name)]) for name in names}


def _total(terms: Sequence[Array]) -> Array:
    return sum(terms[1:], terms[0])


def mode_terms(
    state: Values, inputs: Values, mu: float, sigma: float, K11: float, K12: float, K21: float
) -> list[tuple[Array, Array, Array, Array]]:
    """For each mode: its integral, its input, and the local coupling onto `xi` and `alpha`."""
    widths, shares, means = _thirds()
    xi, alpha = ([state[mode] for mode in by_mode(name)] for name in ("xi", "alpha"))
    areas = [jnp.sqrt(sigma * width) for width in widths]
    weights = [share / area for share, area in zip(shares, areas, strict=True)]
    drive = _total([inputs[name] for name in by_mode("drive")])
    excitation = _total([weights[k] * xi[k] for k in MODES])
    # Areas and weights swap places here because TVB leaves this one matrix untransposed.
    inhibition = _total([areas[k] * alpha[k] for k in MODES])
    return [
        (
            areas[k],
            areas[k] * (mu + sigma * means[k]) + drive,
            K11 * (areas[k] * excitation - xi[k]) - K12 * (weights[k] * inhibition - xi[k]),
            K21 * (areas[k] * excitation - alpha[k]),
        )
        for k in MODES
    ]
