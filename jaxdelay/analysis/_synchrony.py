"""Measures of how closely phases keep together. Phases are in radians, wrapped or not."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxdelay.analysis._checks import as_series, check_pairs
from jaxdelay.analysis._numerics import centre, gram, safe_sqrt


def order_parameter(phases: Float[ArrayLike, "time node"]) -> Float[Array, " time"]:
    r"""The coherence of the network at each time, from 0 to 1 (Kuramoto 1975).

    $R(t) = |\frac{1}{N} \sum_j e^{i \theta_j(t)}|$.
    """
    return abs(_phasors(phases).mean(axis=1))


def synchrony(phases: Float[ArrayLike, "time node"]) -> Float[Array, ""]:
    r"""The mean over time of the `order_parameter`, $\langle R(t) \rangle$ (Cabral et al. 2011)."""
    return order_parameter(phases).mean()


def metastability(phases: Float[ArrayLike, "time node"]) -> Float[Array, ""]:
    r"""The standard deviation over time of the `order_parameter` (Cabral et al. 2011).

    $\sqrt{\langle (R(t) - \langle R \rangle)^2 \rangle}$. Shanahan (2010) uses its square.
    """
    return safe_sqrt(jnp.mean(centre(order_parameter(phases)) ** 2))


def phase_locking(phases: Float[ArrayLike, "time node"]) -> Float[Array, "node node"]:
    r"""The phase-locking value of every pair of nodes, from 0 to 1 (Lachaux et al. 1999).

    $PLV_{jk} = |\langle e^{i (\theta_j(t) - \theta_k(t))} \rangle|$ over time, which is 1 for any
    constant lag.
    """
    phasors = _phasors(phases)
    check_pairs(phasors, "phases", 2)
    return abs(gram(phasors)) / len(phasors)


def _phasors(phases: ArrayLike) -> Complex[Array, "time node"]:
    return jnp.exp(1j * as_series(phases, "phases", min_samples=1))
