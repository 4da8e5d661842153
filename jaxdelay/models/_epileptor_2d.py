"""The Epileptor's fast subsystem with its second variable settled."""

from typing import final

import jax.numpy as jnp

from jaxdelay._base import flag_field
from jaxdelay.models._base import AbstractWeightedModel, Values
from jaxdelay.models._epileptor import permittivity_target


@final
class Epileptor2D(AbstractWeightedModel):
    r"""`Epileptor` with $y_1 = c - d x_1^2$ and without its spikes and waves.

    Proix et al. 2014, J. Neurosci. 34:15009. The parameters are `Epileptor`'s, with TVB's defaults.
    Each derivative is times `tt`, and a stimulus is added to $\dot x_1$.

    $\dot x_1 = c - d x_1^2 - z + I_{ext} + K_{vf}\,\text{drive} + x_1 F$, where
    $F = b x_1 - a x_1^2$ if $x_1 < 0$, and else $\text{slope} + 0.6 (z - 4)^2$

    $\dot z = r (h - z + K_s\,\text{drive})$

    The branch for $x_1 \ge 0$ is TVB's. `Epileptor2` has the paper's single cubic.
    """

    a: float = 1.0
    b: float = 3.0
    c: float = 1.0
    d: float = 5.0
    r: float = 0.00035
    x0: float = -1.6
    Iext: float = 3.1
    slope: float = 0.0
    Kvf: float = 0.0
    Ks: float = 0.0
    tt: float = 1.0
    modification: bool = flag_field("Epileptor2D.modification", False)

    variables = ("x1", "z")
    inputs = ("drive",)
    outputs = ("x1",)
    input_weights = {"drive": ("Ks", "Kvf")}
    initial = {"x1": (-1.8, -1.4), "z": (3.0, 3.5)}
    default_onto = "x1"

    def drift(self, state: Values, inputs: Values) -> Values:
        x1, z, drive = state["x1"], state["z"], inputs["drive"]
        growth = jnp.where(x1 < 0, (self.b - self.a * x1) * x1, self.slope + 0.6 * (z - 4) ** 2)
        h = permittivity_target(x1, z, self.x0, self.modification)
        current = self.c - z + self.Iext + self.Kvf * drive
        return {
            "x1": self.tt * (current + x1 * (growth - self.d * x1)),
            "z": self.tt * self.r * (h - z + self.Ks * drive),
        }
