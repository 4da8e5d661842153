"""The firing rate that both Wong-Wang models share."""

import jax.numpy as jnp
from jaxtyping import Array


def firing_rate(current: Array, a: float, b: float, d: float) -> Array:
    """$H = (a u - b) / (1 - e^{-d (a u - b)})$, with a finite value and slope for every current."""
    z = d * (a * current - b)
    # The quotient is 0 / 0 at threshold, and its slope loses its digits nearby.
    is_near = jnp.abs(z) < 0.25
    near = jnp.where(is_near, z, 0.0)
    z2 = near * near
    series = 1 + near * 0.5 + z2 * (1 / 12 - z2 * (1 / 720 - z2 * (1 / 30240 - z2 * (1 / 1209600))))
    far = jnp.where(is_near, 1.0, jnp.abs(z))
    decay = jnp.exp(-far)
    return jnp.where(is_near, series, jnp.where(z > 0, far, far * decay) / (1 - decay)) * (1 / d)
