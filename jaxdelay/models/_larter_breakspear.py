"""The Larter-Breakspear model."""

from typing import final

from jax.nn import sigmoid
from jaxtyping import Array

from jaxdelay.models._base import AbstractModel, Values


def _share(value: Array, threshold: float, width: float) -> Array:
    return sigmoid(2 * (value - threshold) / width)


@final
class LarterBreakspear(AbstractModel):
    r"""Pyramidal cells with a voltage `V` and open potassium channels `W`, and interneurons `Z`.

    Larter et al. 1999, Chaos 9:795; Breakspear, Terry & Friston 2003, Network 14:703. The defaults
    are TVB's. Voltages have no units, and each derivative is times `t_scale`.

    $\dot V = -(g_{Ca} + r_{NMDA}\,u) m_{Ca} (V - V_{Ca}) - (g_{Na} m_{Na} + u) (V - V_{Na})
    - g_K W (V - V_K) - g_L (V - V_L) - a_{ie} Z Q_Z + a_{ne} I_{ext}$

    $\tau_K \dot W = \phi (m_K - W)$ and $\dot Z = b (a_{ni} I_{ext} + a_{ei} V Q_V)$

    $u = a_{ee} ((1 - C) Q_V + C\,\text{drive})$, and $m$ and $Q / Q_{max}$ have the form
    $(1 + \tanh((V - T) / d)) / 2$

    The derived `rate` is $Q_V$. In the papers the input is the mean rate of other nodes: project
    from `"nodes.rate"`. By default a projection carries `V`, as in TVB, for
    `couplings.HyperbolicTangent` to turn into a rate.

    With `d_V` around 0.55 a node without noise all but comes to rest between its spikes, and any
    disturbance decides when it leaves: a push of 1e-7 moves the next spike by up to 60 ms, in
    float64 too. Give such a node the noise that it is meant to have, or rounding stands in for it.

    Attributes:
        gCa, gK, gL, gNa, VCa, VK, VL, VNa: The channels' conductances and reversal potentials.
        TCa, TK, TNa, d_Ca, d_K, d_Na: Their thresholds and the widths of those.
        phi, tau_K: A factor for temperature, and the time constant of `W` in ms.
        aee, aei, aie, ane, ani: The synaptic weights; `aei` is from excitatory onto inhibitory
            cells, and `n` stands for `Iext`.
        b: The rate of `Z`.
        C: The share of excitation that comes from other nodes.
        Iext: A constant input.
        rNMDA: The ratio of NMDA to AMPA receptors.
        VT, ZT, d_V, d_Z, QV_max, QZ_max: The threshold, width and height of each firing rate.
        t_scale: The overall rate in 1/ms.
    """

    gCa: float = 1.1
    gK: float = 2.0
    gL: float = 0.5
    gNa: float = 6.7
    VCa: float = 1.0
    VK: float = -0.7
    VL: float = -0.5
    VNa: float = 0.53
    TCa: float = -0.01
    TK: float = 0.0
    TNa: float = 0.3
    d_Ca: float = 0.15
    d_K: float = 0.3
    d_Na: float = 0.15
    phi: float = 0.7
    tau_K: float = 1.0
    aee: float = 0.4
    aei: float = 2.0
    aie: float = 2.0
    ane: float = 1.0
    ani: float = 0.4
    b: float = 0.1
    C: float = 0.1
    Iext: float = 0.3
    rNMDA: float = 0.25
    VT: float = 0.0
    ZT: float = 0.0
    d_V: float = 0.65
    d_Z: float = 0.7
    QV_max: float = 1.0
    QZ_max: float = 1.0
    t_scale: float = 1.0

    variables = ("V", "W", "Z")
    inputs = ("drive",)
    outputs = ("V",)
    initial = {"V": (-0.4, 0.2), "W": (0.0, 0.5), "Z": (0.0, 0.2)}
    default_dt = 0.05

    @property
    def _local_gain(self) -> float:
        """What makes a `drive` count as much as the node's own rate."""
        return (1 - self.C) / self.C

    def drift(self, state: Values, inputs: Values) -> Values:
        V, W, Z, rate = state["V"], state["W"], state["Z"], self.derived(state, inputs)["rate"]
        excitation = self.aee * ((1 - self.C) * rate + self.C * inputs["drive"])
        calcium = (self.gCa + self.rNMDA * excitation) * _share(V, self.TCa, self.d_Ca)
        sodium = self.gNa * _share(V, self.TNa, self.d_Na) + excitation
        inward = calcium * (self.VCa - V) + sodium * (self.VNa - V)
        outward = self.gK * W * (V - self.VK) + self.gL * (V - self.VL)
        inhibition = self.aie * Z * self.QZ_max * _share(Z, self.ZT, self.d_Z)
        return {
            "V": self.t_scale * (inward - outward - inhibition + self.ane * self.Iext),
            "W": self.t_scale * self.phi * (_share(V, self.TK, self.d_K) - W) / self.tau_K,
            "Z": self.t_scale * self.b * (self.ani * self.Iext + self.aei * V * rate),
        }

    def derived(self, state: Values, inputs: Values) -> Values:
        return {"rate": self.QV_max * _share(state["V"], self.VT, self.d_V)}
