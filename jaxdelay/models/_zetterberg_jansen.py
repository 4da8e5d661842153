"""The Jansen-Rit column with input to every population, and inhibition among interneurons."""

from typing import final

from jax.nn import sigmoid
from jaxtyping import Array

from jaxdelay.models._base import AbstractModel, Values


@final
class ZetterbergJansen(AbstractModel):
    r"""A cortical column of stellate cells, pyramidal cells and inhibitory interneurons.

    After Zetterberg et al. 1978, Biol. Cybern. 31:15, and Jansen & Rit 1995, Biol. Cybern. 73:357,
    in TVB's form and with its defaults. Five potentials $v_n$ in mV, with derivatives $y_n$, obey
    $\ddot v_n = H k\,m_n - 2 k \dot v_n - k^2 v_n$. The excitatory ones have $H_e$, $k_e$ and

    $m_1 = \gamma_1 S(v_2 - v_3) + \gamma_{1T} (U + S(\text{drive}))$

    $m_2 = \gamma_2 S(v_1) + \gamma_{2T} (P + S(\text{drive}))$

    $m_4 = \gamma_3 S(v_2 - v_3) + \gamma_{3T} (Q + S(\text{drive}))$

    The inhibitory ones have $H_i$, $k_i$, $m_3 = \gamma_4 S(v_4 - v_5)$ and
    $m_5 = \gamma_5 S(v_4 - v_5)$, with $S(v) = 2 e_0 / (1 + e^{\rho_1 (\rho_2 - v)})$. As in TVB's
    code, the last term of $\ddot v_5$ has $k_e^2$ all the same.

    `v6` and `v7` are the integrals of $y_2 - y_3$ and $y_4 - y_5$. They are the potentials of the
    pyramidal cells and the interneurons if they start as $v_2 - v_3$ and $v_4 - v_5$.

    Attributes:
        He, Hi, ke, ki: The synaptic gains in mV, and their rates in 1/ms.
        e0, rho_1, rho_2: Half the height in kHz, the slope in 1/mV and the midpoint in mV of $S$.
        gamma_1, gamma_2, gamma_3, gamma_4, gamma_5: The numbers of local synapses.
        gamma_1T, gamma_2T, gamma_3T: The weights of the input to each population.
        U, P, Q: Their background inputs in kHz.
    """

    He: float = 3.25
    Hi: float = 22.0
    ke: float = 0.1
    ki: float = 0.05
    e0: float = 0.0025
    rho_1: float = 0.56
    rho_2: float = 6.0
    gamma_1: float = 135.0
    gamma_2: float = 108.0
    gamma_3: float = 33.75
    gamma_4: float = 33.75
    gamma_5: float = 15.0
    gamma_1T: float = 1.0
    gamma_2T: float = 1.0
    gamma_3T: float = 1.0
    U: float = 0.12
    P: float = 0.12
    Q: float = 0.12

    variables = ("v1", "y1", "v2", "y2", "v3", "y3", "v4", "y4", "v5", "y5", "v6", "v7")
    inputs = ("drive",)
    outputs = ("v6",)
    initial = {"v1": (0.0, 10.0)}

    def drift(self, state: Values, inputs: Values) -> Values:
        v1, y1, v2, y2, v3, y3, v4, y4, v5, y5 = (state[name] for name in self.variables[:10])
        ke, ki = self.ke, self.ki
        outside, pyramidal, inhibitory = map(self._rate, (inputs["drive"], v2 - v3, v4 - v5))
        m1 = self.gamma_1 * pyramidal + self.gamma_1T * (self.U + outside)
        m2 = self.gamma_2 * self._rate(v1) + self.gamma_2T * (self.P + outside)
        m4 = self.gamma_3 * pyramidal + self.gamma_3T * (self.Q + outside)
        return {
            **{f"v{n}": state[f"y{n}"] for n in range(1, 6)},
            "y1": ke * (self.He * m1 - 2 * y1 - ke * v1),
            "y2": ke * (self.He * m2 - 2 * y2 - ke * v2),
            "y3": ki * (self.Hi * self.gamma_4 * inhibitory - 2 * y3 - ki * v3),
            "y4": ke * (self.He * m4 - 2 * y4 - ke * v4),
            "y5": ki * (self.Hi * self.gamma_5 * inhibitory - 2 * y5) - ke**2 * v5,
            "v6": y2 - y3,
            "v7": y4 - y5,
        }

    def _rate(self, potential: Array) -> Array:
        return 2 * self.e0 * sigmoid(self.rho_1 * (potential - self.rho_2))
