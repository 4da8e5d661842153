"""Bursters in the unfolding of the degenerate Takens-Bogdanov singularity."""

import math
from typing import final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxdelay._base import flag_field
from jaxdelay.models._base import AbstractWeightedModel, Values

Point = tuple[ArrayLike, ...]


def _dot(a: Point, b: Point) -> Array:
    return jnp.asarray(sum(x * y for x, y in zip(a, b, strict=True)))


def _along_arc(start: Point, towards: Point, angle: Array) -> tuple[Array, ...]:
    """The unit vector that lies `angle` from `start`, on the great circle through `towards`."""
    share = _dot(start, towards) / _dot(start, start)
    across = tuple(b - share * a for a, b in zip(start, towards, strict=True))
    cosine = jnp.cos(angle) / jnp.sqrt(_dot(start, start))
    sine = jnp.sin(angle) / jnp.sqrt(_dot(across, across))
    return tuple(cosine * a + sine * b for a, b in zip(start, across, strict=True))


def _resting_x(mu1: Array, mu2: Array, branch: int) -> Array:
    """The real part of Cardano's formula for x³ = mu2 x + mu1, with principal cube roots."""
    turn = (0.0, 2 * math.pi / 3, -2 * math.pi / 3)[branch - 1]
    excess = mu1**2 / 4 - mu2**3 / 27
    has_three = excess < 0
    root = jnp.sqrt(jnp.abs(excess))
    radius = jnp.sqrt(jnp.where(has_three, mu2, 1.0) / 3)
    of_three = 2 * radius * jnp.cos(jnp.arctan2(root, mu1 / 2) / 3 + turn)

    def real_part(cube_root: Array, turn: float) -> Array:
        return cube_root * jnp.where(cube_root < 0, -math.cos(math.pi / 3 + turn), math.cos(turn))

    # The two cube roots multiply to mu2 / 3, which gives the smaller without cancellation.
    large = jnp.cbrt(mu1 / 2 + jnp.where(mu1 < 0, -root, root))
    small = mu2 / (3 * large)
    upper, lower = jnp.where(mu1 < 0, small, large), jnp.where(mu1 < 0, large, small)
    return jnp.where(has_three, of_three, real_part(upper, turn) + real_part(lower, -turn))


class AbstractBurster(AbstractWeightedModel):
    """The fast subsystem of `EpileptorCodim3`, and the slow variable that moves it."""

    b: float = 1.0
    R: float = 0.4
    dstar: float = 0.3
    Ks: float = 0.0
    N: int = eqx.field(default=1, static=True, kw_only=True)
    modification: bool = flag_field("modification", True)

    inputs = ("drive",)
    outputs = ("x",)
    input_weights = {"drive": ("Ks",)}
    initial = {"x": (0.4, 0.6), "y": (-0.1, 0.1), "z": (0.0, 0.1)}
    default_dt = 0.05
    default_onto = "x"

    def __check_init__(self) -> None:
        if not isinstance(self.N, int) or self.N not in (1, 2, 3):
            raise ValueError(f"`{type(self).__name__}.N` is {self.N!r}. Pass 1, 2 or 3.")

    def _bursting_drift(
        self, state: Values, inputs: Values, offset: Point, onset: Point, speed: float
    ) -> dict[str, Array]:
        x, y, z = state["x"], state["y"], state["z"]
        mu1, mu2, nu = (self.R * part for part in _along_arc(offset, onset, z))
        squared = (x - _resting_x(mu1, mu2, self.N)) ** 2 + y**2
        # The floor keeps the gradient finite for a node that is exactly at rest.
        excess = jnp.sqrt(jnp.maximum(squared, 1e-30)) - self.dstar + self.Ks * inputs["drive"]
        if self.modification:
            excess += 0.1 * (z - 0.5) ** 7
        return {
            "x": -y,
            "y": (x**2 - mu2) * x - mu1 - y * (nu + (self.b + x) * x),
            "z": -speed * excess,
        }


@final
class EpileptorCodim3(AbstractBurster):
    r"""A burster whose kinds of onset and offset are chosen by a path on a sphere.

    Saggio et al. 2017, J. Math. Neurosci. 7:7, with TVB's defaults. Nothing has units.

    $\dot x = -y$ and $\dot y = x^3 - \mu_2 x - \mu_1 - y (\nu + b x + x^2)$

    $\dot z = -c (\sqrt{(x - x_s)^2 + y^2} - d^* + K_s\,\text{drive})$

    $(\mu_1, \mu_2, \nu)$ lies on a sphere of radius $R$, at the angle $z$ from the start on the
    great circle through the stop. $x_s$ is the real part of a root of $x^3 = \mu_2 x + \mu_1$ by
    Cardano's formula: the resting state, where there is one. A stimulus is added to $\dot x$.

    Attributes:
        mu1_start, mu2_start, nu_start: The point at which a burst ends.
        mu1_stop, mu2_stop, nu_stop: The point at which a burst begins.
        b: The type of the unfolding.
        R: The radius of the sphere.
        c: The speed of `z` in 1/ms.
        dstar: The distance from rest at which `z` turns round.
        Ks: The weight of the input. It is 0 by default, and a projection needs another value.
        N: Which root is the resting state: 1, 2 or 3.
        modification: Add $0.1 (z - 0.5)^7$ within the bracket of $\dot z$, which keeps `z` from
            running away. This term is TVB's.
    """

    c: float = 0.001
    mu1_start: float = -0.02285
    mu2_start: float = 0.3448
    nu_start: float = 0.2014
    mu1_stop: float = -0.07465
    mu2_stop: float = 0.3351
    nu_stop: float = 0.2053

    variables = ("x", "y", "z")

    def drift(self, state: Values, inputs: Values) -> Values:
        start = self.mu1_start, self.mu2_start, self.nu_start
        stop = self.mu1_stop, self.mu2_stop, self.nu_stop
        return self._bursting_drift(state, inputs, start, stop, self.c)


@final
class EpileptorCodim3SlowMod(AbstractBurster):
    """`EpileptorCodim3` with a path that drifts, so that the kind of burst changes.

    The path starts at A, which has moved by the angle `uA` from `Ain` towards `Aend`, and runs
    through B, which has moved by `uB` from `Bin` towards `Bend`. The defaults are TVB's.

    Attributes:
        cA, cB: The speeds of `uA` and `uB` in rad/ms.
    """

    c: float = 0.002
    cA: float = 0.0001
    cB: float = 0.00012
    mu1_Ain: float = 0.05494
    mu2_Ain: float = 0.2731
    nu_Ain: float = 0.287
    mu1_Bin: float = -0.0461
    mu2_Bin: float = 0.243
    nu_Bin: float = 0.3144
    mu1_Aend: float = 0.06485
    mu2_Aend: float = 0.07337
    nu_Aend: float = -0.3878
    mu1_Bend: float = 0.03676
    mu2_Bend: float = -0.02792
    nu_Bend: float = -0.3973

    variables = ("x", "y", "z", "uA", "uB")

    def drift(self, state: Values, inputs: Values) -> Values:
        def point(name: str) -> Point:
            return tuple(getattr(self, f"{axis}_{name}") for axis in ("mu1", "mu2", "nu"))

        start = _along_arc(point("Ain"), point("Aend"), state["uA"])
        stop = _along_arc(point("Bin"), point("Bend"), state["uB"])
        speeds = {"uA": jnp.asarray(self.cA), "uB": jnp.asarray(self.cB)}
        return self._bursting_drift(state, inputs, start, stop, self.c) | speeds
