"""Background spikes, counted from one uniform draw a step."""

from typing import final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay._base import as_numbers, is_traced, replace
from jaxdelay.noise._kinds import AbstractNoise

_SMALLEST_DRAW = 2.0**-32
# For some numbers of terms, the mean up to which a larger count is rarer than the smallest draw.
# They are few, since each is compiled on its own.
_MEANS = {
    8: 0.36583366968823117,
    12: 1.1139611644889003,
    18: 2.8426129221689447,
    24: 5.093839907027159,
    40: 12.69642153677502,
}
_MOST_TERMS, _LARGE_MEAN = 64, 26.0
# Two polynomials in r, highest power first. The normal quantile for a tail of exp(-r² / 2) is r
# less their ratio, which was fitted to within 1e-8 for tails from the smallest draw to a half.
_SHORTFALL = (
    (0.001040443918, 0.349630187, 4.553696014, 11.10774153, 3.276580537),
    (0.0691801595, 1.472917473, 6.300932278, 6.341478614, 1.0),
)


@final
class Poisson(AbstractNoise):
    """Makes a variable jump by `sigma` at each event of a Poisson process, as background input.

    It stands for any number of independent inputs with one weight, at a cost that has nothing to
    do with their number. A neuron takes the jumps before its threshold is tested. The gradient of
    a step's count is that of its mean.

    Attributes:
        sigma: The size of a jump, which is negative for inhibition.
        rate: The summed rate of the inputs in Hz.
    """

    rate: float
    _terms: int | None = eqx.field(default=None, static=True, kw_only=True, repr=False)

    is_uniform = True
    _least_sigma = -np.inf

    def __check_init__(self) -> None:
        as_numbers("rate", self.rate, minimum=0.0)

    def kick(self, memory: PyTree, value: Array, draw: Array, dt: float) -> tuple[PyTree, Array]:
        mean = jnp.asarray(self.rate * (dt / 1000))
        mean = jnp.where(mean < 0, 0, mean)
        plain = lax.stop_gradient(mean)
        count = _by_sums(plain, draw, self._terms or _MOST_TERMS)
        if self._terms is None:
            count = jnp.where(plain > _LARGE_MEAN, _by_expansion(plain, draw), count)
        return memory, self.sigma * (count + (mean - plain))

    def _sized(self, dt: float) -> "Poisson":
        if is_traced(self.rate):
            return self
        mean = float(np.asarray(self.rate).max()) * dt / 1000
        enough = (terms for terms, most in _MEANS.items() if mean <= most)
        return replace(self, _terms=next(enough, None))


def _by_sums(mean: Array, draw: Array, terms: int) -> Array:
    """How many of P(count >= 1), P(count >= 2)... exceed `draw`.

    Adding from the far end keeps the tail exact, which 1 - P(count < k) would round away.
    """
    chances = [jnp.exp(-mean)]
    for k in range(1, terms + 1):
        chances.append(chances[-1] * (mean * (1 / k)))
    tail = count = jnp.zeros_like(draw)
    for chance in chances[:0:-1]:
        tail = tail + chance
        count = count + (draw < tail).astype(float)
    return count


def _by_expansion(mean: Array, draw: Array) -> Array:
    """The same count from its Cornish-Fisher expansion, off by one in about 1e-4 of the draws."""
    w, root = _normal_above(draw), jnp.sqrt(mean)
    square = w * w
    small = -w * (2 + square) / (72 * root) + (square * (7 + 3 * square) - 16) / (810 * mean)
    return jnp.maximum(jnp.floor(mean + (root * w + (2 + square) / 6 + small)), 0)


def _normal_above(chance: Array) -> Array:
    """What a standard normal number exceeds with this `chance`."""
    lesser = jnp.maximum(jnp.minimum(chance, 1 - chance), _SMALLEST_DRAW)
    reach = jnp.sqrt(-2 * jnp.log(lesser))
    above, below = (jnp.polyval(jnp.array(terms), reach) for terms in _SHORTFALL)
    w = reach - above / below
    return jnp.where(chance < 0.5, w, -w)
