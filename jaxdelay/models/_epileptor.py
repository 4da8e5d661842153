"""The Epileptor."""

from typing import final

import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array

from jaxdelay._base import flag_field
from jaxdelay.models._base import AbstractWeightedModel, Values


def permittivity_target(x1: Array, z: Array, x0: float, modification: bool) -> Array:
    """$h$, towards which the slow variable relaxes."""
    if modification:
        return x0 + 3 * sigmoid(10 * x1 + 5)
    return 4 * (x1 - x0) - 0.1 * jnp.minimum(z, 0.0) ** 7


class AbstractEpileptor(AbstractWeightedModel):
    """The parameters and equations of `Epileptor`."""

    a: float = 1.0
    b: float = 3.0
    c: float = 1.0
    d: float = 5.0
    r: float = 0.00035
    x0: float = -1.6
    Iext: float = 3.1
    slope: float = 0.0
    Iext2: float = 0.45
    tau: float = 10.0
    aa: float = 6.0
    bb: float = 2.0
    Kvf: float = 0.0
    Kf: float = 0.0
    Ks: float = 0.0
    tt: float = 1.0

    default_dt = 0.02
    default_onto = "x1"

    def _seizure_drift(self, state: Values, inputs: Values, modification: bool) -> dict[str, Array]:
        x1, y1, z, x2, y2, g = (state[name] for name in self.variables[:6])
        fast, waves = inputs["drive_x1"], inputs["drive_x2"]
        growth = jnp.where(
            x1 < 0, (self.b - self.a * x1) * x1, self.slope - x2 + 0.6 * (z - 4) ** 2
        )
        h = permittivity_target(x1, z, self.x0, modification)
        slopes = {
            "x1": y1 - z + self.Iext + self.Kvf * fast + x1 * growth,
            "y1": self.c - self.d * x1**2 - y1,
            "z": self.r * (h - z + self.Ks * fast),
            "x2": x2 - x2**3 - y2 + self.Iext2 + self.bb * g - 0.3 * (z - 3.5) + self.Kf * waves,
            "y2": (self.aa * jnp.maximum(x2 + 0.25, 0.0) - y2) / self.tau,
            "g": 0.001 * x1 - 0.01 * g,
        }
        return {name: self.tt * slope for name, slope in slopes.items()}


@final
class Epileptor(AbstractEpileptor):
    r"""A region that enters and leaves seizures (Jirsa et al. 2014, Brain 137:2210).

    `x1` and `y1` make fast discharges, `x2` and `y2` make spikes and waves, the slow `z` switches
    between rest and seizure, and `g` filters `x1`. None has units. Each derivative is times `tt`.

    $\dot x_1 = y_1 - z + I_{ext} + K_{vf}\,\text{drive}_{x1} + x_1 F$, where
    $F = b x_1 - a x_1^2$ if $x_1 < 0$, and else $\text{slope} - x_2 + 0.6 (z - 4)^2$

    $\dot y_1 = c - d x_1^2 - y_1$

    $\dot z = r (h - z + K_s\,\text{drive}_{x1})$, where $h = 4 (x_1 - x_0) - 0.1 \min(z, 0)^7$

    $\dot x_2 = x_2 - x_2^3 - y_2 + I_{ext2} + bb\,g - 0.3 (z - 3.5) + K_f\,\text{drive}_{x2}$

    $\tau \dot y_2 = aa \max(x_2 + 0.25, 0) - y_2$ and $\dot g = 0.001 x_1 - 0.01 g$

    The derived `lfp`, $x_2 - x_1$, stands for the field potential. A stimulus is added to
    $\dot x_1$. The defaults are the paper's; the three weights, which it lacks, are TVB's.

    Attributes:
        a, b, c, d, slope: The shape of the fast subsystem.
        r: The rate of `z`, relative to that of `x1`.
        x0: The excitability. Above about -2.06 a node has seizures on its own.
        Iext, Iext2: Constant inputs to `x1` and `x2`.
        tau, aa, bb: The shape of the spike-and-wave subsystem.
        Kvf, Kf, Ks: The weights of the inputs. All are 0 by default, and a projection needs one
            that is not. Seizures spread with a negative `Ks` and `couplings.Difference`.
        tt: The overall rate in 1/ms.
        modification: Use $h = x_0 + 3 / (1 + e^{-10 x_1 - 5})$, for which `x0` lies near 3.
    """

    modification: bool = flag_field("Epileptor.modification", False)

    variables = ("x1", "y1", "z", "x2", "y2", "g")
    inputs = ("drive_x1", "drive_x2")
    outputs = ("x1", "x2")
    input_weights = {"drive_x1": ("Ks", "Kvf"), "drive_x2": ("Kf",)}
    initial = {
        "x1": (-1.8, -1.4),
        "y1": (-15.0, -9.0),
        "z": (3.0, 3.5),
        "x2": (-1.0, -0.8),
        "g": (-0.18, -0.14),
    }

    def drift(self, state: Values, inputs: Values) -> Values:
        return self._seizure_drift(state, inputs, self.modification)

    def derived(self, state: Values, inputs: Values) -> Values:
        return {"lfp": state["x2"] - state["x1"]}
