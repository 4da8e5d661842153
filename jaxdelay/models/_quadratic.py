"""What the mean fields of quadratic integrate-and-fire neurons share."""

import math

from jaxtyping import Array


def quadratic_drift(
    r: Array, V: Array, current: Array, Delta: float, tau: float = 1.0
) -> tuple[Array, Array]:
    """The derivatives of the rate and the mean voltage, for currents of Lorentzian spread."""
    return (
        (Delta / (math.pi * tau) + 2 * r * V) / tau,
        (V**2 - (math.pi * tau * r) ** 2 + current) / tau,
    )
