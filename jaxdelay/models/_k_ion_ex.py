"""The mean field of neurons that exchange potassium with a bath."""

import math
from typing import final

import jax.numpy as jnp
from jax.nn import sigmoid

from jaxdelay.models._base import AbstractModel, Values

_THERMAL_VOLTAGE = 26.64  # RT/F in mV
_VOLUME_INSIDE, _VOLUME_OUTSIDE = 2160.0, 720.0  # µm³


@final
class KIonEx(AbstractModel):
    r"""Hodgkin-Huxley-type neurons whose firing changes the potassium in and around them.

    Bandyopadhyay, Rabuffo et al. 2023, on the neuron of Depannemaecker et al. 2022, with TVB's
    defaults. `x` is in proportion to the rate, `V` is the mean voltage in mV, and `n` the
    potassium gate. `DKi` is the change of potassium within cells and `Kg` that from the bath.

    $\dot x = \Delta + 2 R (V - c) x - J R_- x^2 / \pi$

    $\dot V = -(I_{Na} + I_K + I_{Cl} + I_{pump}) / C_m - R x^2 + \eta
    + R_-\,\text{drive}\,(E - V) / \pi$

    $\tau_n \dot n = n_\infty(V) - n$, $\dot{\Delta K_i} = -\gamma (I_K - 2 I_{pump}) / w_i$ and
    $\dot K_g = \epsilon (K_{bath} - K_o)$

    $(R, c)$ is $(R_-, c_-)$ up to $V^*$, and $(R_+, c_+)$ above. As in TVB's code, `J` acts on
    `x` alone. The input is a conductance, so a stimulus is added to $\dot V$ instead.

    Attributes:
        E: The synapses' reversal potential in mV.
        K_bath: The potassium in the bath in mM. Raising it brings bursts and then seizures.
        J: The strength of the recurrent synapses.
        eta, Delta: The centre and half width of the neurons' excitabilities.
        c_minus, R_minus, c_plus, R_plus, Vstar: The vertices and curvatures of the two parabolas
            that stand for a neuron's nullcline, and the voltage at which they meet.
        Cm: The capacitance.
        tau_n: The time constant of the gate in ms.
        gamma: Turns a current into a flow of ions.
        epsilon: The rate of exchange with the bath in 1/ms.
    """

    E: float = 0.0
    K_bath: float = 5.5
    J: float = 0.1
    eta: float = 0.0
    Delta: float = 1.0
    c_minus: float = -40.0
    R_minus: float = 0.5
    c_plus: float = -20.0
    R_plus: float = -0.5
    Vstar: float = -31.0
    Cm: float = 1.0
    tau_n: float = 4.0
    gamma: float = 0.04
    epsilon: float = 0.001

    variables = ("x", "V", "n", "DKi", "Kg")
    inputs = ("drive",)
    outputs = ("x",)
    bounds = {
        "x": (0.0, None),
        "V": (-500.0, None),
        "n": (0.0, None),
        "DKi": (-100.0, None),
        "Kg": (-100.0, None),
    }
    initial = {"x": (0.0, 0.1), "V": (-80.0, -70.0), "n": (0.02, 0.06), "DKi": -0.6, "Kg": -1.0}
    default_dt = 0.005
    default_onto = "V"

    def drift(self, state: Values, inputs: Values) -> Values:
        x, V, n, DKi, Kg = (state[name] for name in self.variables)
        # Sodium moves against potassium, and what leaves the cells enters a smaller volume.
        moved = _VOLUME_INSIDE / _VOLUME_OUTSIDE * DKi
        K_in, K_out, Na_in, Na_out = 130 + DKi, 4.8 - moved + Kg, 16 - DKi, 138 + moved
        open_sodium = sigmoid((V + 24) / 12) * (1.1 - sigmoid(8 * (n - 0.4)))
        sodium = (0.02 + 40 * open_sodium) * (V - _THERMAL_VOLTAGE * jnp.log(Na_out / Na_in))
        potassium = (0.12 + 22 * n) * (V - _THERMAL_VOLTAGE * jnp.log(K_out / K_in))
        chloride = 7.5 * (V + _THERMAL_VOLTAGE * math.log(112 / 5))
        pump = 250 * sigmoid((Na_in - 21) / 2) * sigmoid(K_out - 5.5)

        is_low, to_rate = self.Vstar >= V, self.R_minus / math.pi
        curvature = jnp.where(is_low, self.R_minus, self.R_plus)
        vertex = jnp.where(is_low, self.c_minus, self.c_plus)
        outside = self.eta + to_rate * inputs["drive"] * (self.E - V)
        return {
            "x": self.Delta + (2 * curvature * (V - vertex) - self.J * to_rate * x) * x,
            "V": outside - curvature * x**2 - (sodium + potassium + chloride + pump) / self.Cm,
            "n": (sigmoid((V + 19) / 18) - n) / self.tau_n,
            "DKi": self.gamma / _VOLUME_INSIDE * (2 * pump - potassium),
            "Kg": self.epsilon * (self.K_bath - K_out),
        }
