"""The mean field of adaptive exponential neurons with conductance-based synapses."""

import math
from collections.abc import Iterable
from typing import final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxdelay._base import as_numbers
from jaxdelay.models._base import AbstractModel, Values

_REGULAR_SPIKING = (
    *(-0.04983106, 0.005063550882777035, -0.023470121807314552, 0.0022951513725067503),
    *(-0.0004105302652029825, 0.010547051343547399, -0.03659252821136933, 0.007437487505797858),
    *(0.001265064721846073, -0.04072161294490446),
)
_FAST_SPIKING = (
    *(-0.05149122024209484, 0.004003689190271077, -0.008352013668528155, 0.0002414237992765705),
    *(-0.0005070645080016026, 0.0014345394104282397, -0.014686689498949967, 0.004502706285435741),
    *(0.0028472190352532454, -0.015357804594594548),
)

# A rate in kHz that every population keeps, so that the voltage always fluctuates.
_BACKGROUND = 1e-6


def _as_polynomial(coefficients: Iterable[float]) -> tuple[float, ...]:
    array = as_numbers("P_e or P_i", coefficients)
    if array.shape != (10,):
        raise ValueError(f"`P_e` or `P_i` has shape {array.shape}. Pass its 10 coefficients.")
    return tuple(np.asarray(array).tolist())


class AbstractZerlaut(AbstractModel):
    """The parameters, transfer functions and adaptation of `ZerlautAdaptationFirstOrder`."""

    g_L: float = 10.0
    E_L_e: float = -65.0
    E_L_i: float = -65.0
    C_m: float = 200.0
    a_e: float = 4.0
    a_i: float = 0.0
    b_e: float = 60.0
    b_i: float = 0.0
    tau_w_e: float = 500.0
    tau_w_i: float = 1.0
    E_e: float = 0.0
    E_i: float = -80.0
    Q_e: float = 1.5
    Q_i: float = 5.0
    tau_e: float = 5.0
    tau_i: float = 5.0
    N_tot: float = 10000.0
    g: float = 0.2
    p_connect_e: float = 0.05
    p_connect_i: float = 0.05
    K_ext_e: float = 400.0
    K_ext_i: float = 0.0
    T: float = 20.0
    external_input_ex_ex: float = 0.0
    external_input_ex_in: float = 0.0
    external_input_in_ex: float = 0.0
    external_input_in_in: float = 0.0
    tau_OU: float = 5.0
    weight_noise: float = 10.5
    P_e: tuple[float, ...] = eqx.field(
        default=_REGULAR_SPIKING, static=True, kw_only=True, converter=_as_polynomial
    )
    P_i: tuple[float, ...] = eqx.field(
        default=_FAST_SPIKING, static=True, kw_only=True, converter=_as_polynomial
    )

    inputs = ("drive",)
    outputs = ("E",)
    bounds = {"E": (0.0, None), "I": (0.0, None)}
    initial = {"E": (0.001, 0.005), "I": (0.01, 0.02), "W_e": (50.0, 150.0)}

    def _transfer(self, pool: str, E: Array, I: Array, W: Array, outside: Array) -> Values:  # noqa: E741
        """The `rate` and mean `voltage` of pool `"e"` or `"i"`, given its `outside` excitation."""
        E_L, P, inhibition = {
            "e": (self.E_L_e, self.P_e, self.external_input_ex_in),
            "i": (self.E_L_i, self.P_i, self.external_input_in_in),
        }[pool]
        f_e = (E + _BACKGROUND) * (1 - self.g) * self.p_connect_e * self.N_tot
        f_i = (I + _BACKGROUND) * self.g * self.p_connect_i * self.N_tot
        f_e, f_i = f_e + self.K_ext_e * outside, f_i + self.K_ext_i * inhibition
        g_e, g_i = self.Q_e * self.tau_e * f_e, self.Q_i * self.tau_i * f_i
        total = self.g_L + g_e + g_i
        mean = (self.g_L * E_L + g_e * self.E_e + g_i * self.E_i - W) / total

        power_e = f_e * (self.Q_e * self.tau_e * (self.E_e - mean) / total) ** 2
        power_i = f_i * (self.Q_i * self.tau_i * (self.E_i - mean) / total) ** 2
        membrane = self.C_m / total
        twice_variance = power_e / (self.tau_e + membrane) + power_i / (self.tau_i + membrane)
        spread, time = jnp.sqrt(twice_variance / 2), (power_e + power_i) / twice_variance

        v, s, t = (mean + 60) / 10, (spread - 4) / 6, time * self.g_L / self.C_m - 0.5
        terms = v, s, t, v * v, s * s, t * t, v * s, v * t, s * t
        threshold = 1000 * (P[0] + sum(p * term for p, term in zip(P[1:], terms, strict=True)))
        rate = lax.erfc((threshold - mean) / (math.sqrt(2) * spread)) / (2 * time)
        return {"rate": rate, "voltage": mean}

    def _slow_drift(self, state: Values, e: Values, i: Values) -> dict[str, Array]:
        leak_e = self.a_e * (e["voltage"] - self.E_L_e) - state["W_e"]
        leak_i = self.a_i * (i["voltage"] - self.E_L_i) - state["W_i"]
        return {
            "W_e": self.b_e * state["E"] + leak_e / self.tau_w_e,
            "W_i": self.b_i * state["I"] + leak_i / self.tau_w_i,
            "ou_drift": -state["ou_drift"] / self.tau_OU,
        }


@final
class ZerlautAdaptationFirstOrder(AbstractZerlaut):
    r"""The rates `E` and `I` in kHz, and adaptation currents in pA, of a network of AdEx neurons.

    Zerlaut et al. 2018, J. Comput. Neurosci. 44:45; di Volo et al. 2019, Neural Comput. 31:653.
    The defaults, the fitted thresholds among them, are TVB's.

    $T \dot E = F_e - E$ and $\dot W_e = b_e E + (a_e (\mu_V - E_{L,e}) - W_e) / \tau_{w,e}$, and
    likewise `I` and `W_i`

    $F = \text{erfc}((V_{thr} - \mu_V) / (\sqrt2 \sigma_V)) / (2 \tau_V)$

    $\mu_V$, $\sigma_V$ and $\tau_V$ are the mean, spread and correlation time of the voltage under
    Poisson input, and $V_{thr}$ is a quadratic in them. Both pools hear the outside rate
    $\max(\text{drive} + \text{weight\_noise} \cdot \text{ou\_drift}, 0)$. `ou_drift` decays, so
    noise on that variable makes it an Ornstein-Uhlenbeck process.

    Attributes:
        g_L, E_L_e, E_L_i, C_m: The leak in nS, its reversal potentials in mV, and the capacitance
            in pF.
        a_e, a_i, b_e, b_i, tau_w_e, tau_w_i: Adaptation below threshold in nS, for each spike in
            pA, and its time constants in ms.
        E_e, E_i, Q_e, Q_i, tau_e, tau_i: The synapses' reversal potentials in mV, quanta in nS and
            decay times in ms.
        N_tot, g: The number of neurons, and the share that is inhibitory.
        p_connect_e, p_connect_i: The probability of a synapse from each pool.
        K_ext_e, K_ext_i: The numbers of synapses from outside.
        T: The time constant of the rates in ms.
        external_input_ex_ex, external_input_ex_in, external_input_in_ex, external_input_in_in:
            Constant rates in kHz; `ex_in` is inhibition onto the excitatory pool.
        tau_OU, weight_noise: The time constant in ms and the weight of `ou_drift`.
        P_e, P_i: The 10 coefficients of each threshold in V, the same for all nodes.
    """

    variables = ("E", "I", "W_e", "W_i", "ou_drift")

    def drift(self, state: Values, inputs: Values) -> Values:
        rates = state["E"], state["I"]
        outside = jnp.maximum(inputs["drive"] + self.weight_noise * state["ou_drift"], 0.0)
        e = self._transfer("e", *rates, state["W_e"], outside + self.external_input_ex_ex)
        i = self._transfer("i", *rates, state["W_i"], outside + self.external_input_in_ex)
        fast = {"E": (e["rate"] - state["E"]) / self.T, "I": (i["rate"] - state["I"]) / self.T}
        return fast | self._slow_drift(state, e, i)
