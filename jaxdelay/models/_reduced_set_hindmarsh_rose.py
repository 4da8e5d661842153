"""The three-variable Stefanescu-Jirsa model."""

from typing import final

from jaxtyping import Array

from jaxdelay.models._base import Values
from jaxdelay.models._modes import AbstractReducedSet, by_mode, mode_terms

_POOLS = ("xi", "eta", "tau"), ("alpha", "beta", "gamma")


@final
class ReducedSetHindmarshRose(AbstractReducedSet):
    r"""Three modes of excitatory (`xi`, `eta`, `tau`) and of inhibitory bursting neurons.

    Stefanescu & Jirsa 2008, PLoS Comput. Biol. 4:e1000219, with TVB's defaults. The modes and
    their coupling are those of `ReducedSetFitzHughNagumo`.

    $\dot\xi_k = \eta_k - a \xi_k^3 / n_k^2 + b \xi_k^2 / n_k - \tau_k + I_k + u
    + K_{11} (n_k X - \xi_k) - K_{12} (w_k Y - \xi_k)$

    $\dot\eta_k = c n_k - d \xi_k^2 / n_k - \eta_k$

    $\dot\tau_k = r (s (\xi_k - x_o n_k) - \tau_k)$

    The inhibitory `alpha`, `beta` and `gamma` do the same, coupled by $K_{21} (n_k X - \alpha_k)$.

    Attributes:
        a, b, c, d: The shape of the spiking subsystem.
        r, s, xo: The rate in 1/ms, the strength and the resting voltage of the adaptation.
        K11, K12, K21: The local weights; `K12` is from inhibitory onto excitatory neurons.
        mu, sigma: The mean and the standard deviation of the neurons' constant inputs.
    """

    r: float = 0.006
    a: float = 1.0
    b: float = 3.0
    c: float = 1.0
    d: float = 5.0
    s: float = 4.0
    xo: float = -1.6
    K11: float = 0.5
    K12: float = 0.1
    K21: float = 0.15
    sigma: float = 0.3
    mu: float = 3.3

    variables = by_mode(*_POOLS[0], *_POOLS[1])
    initial = {
        **dict.fromkeys(by_mode("xi", "alpha"), (-1.0, 0.0)),
        **dict.fromkeys(by_mode("eta", "beta"), (-5.0, 0.0)),
        **dict.fromkeys(by_mode("tau", "gamma"), (2.0, 3.0)),
    }
    default_dt = 0.02

    def drift(self, state: Values, inputs: Values) -> Values:
        terms = mode_terms(state, inputs, self.mu, self.sigma, self.K11, self.K12, self.K21)
        slopes: dict[str, Array] = {}
        for k, (area, current, *local) in enumerate(terms):
            for pool, coupling in zip(_POOLS, local, strict=True):
                names = [f"{name}_{k}" for name in pool]
                x, y, z = (state[name] for name in names)
                square = x**2 / area
                dx = y + (self.b - self.a * x / area) * square - z + current + coupling
                dy = self.c * area - self.d * square - y
                dz = self.r * (self.s * (x - self.xo * area) - z)
                slopes |= dict(zip(names, (dx, dy, dz), strict=True))
        return slopes
