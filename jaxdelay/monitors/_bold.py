"""The BOLD signal of the Balloon-Windkessel model."""

from typing import NamedTuple, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import (
    as_node_values,
    as_numbers,
    check_between,
    parameter_names,
    time_field,
    whole_steps,
)
from jaxdelay.monitors._base import AbstractMonitor, Signal

_USUAL_STEP = 10.0
_LONGEST_STEP = 500.0


class Balloon(NamedTuple):
    """Each quantity less its value at rest, so that float32 keeps the digits of small changes."""

    signal: Array | float = 0.0
    flow: Array | float = 0.0
    volume: Array | float = 0.0
    deoxygenated: Array | float = 0.0


Memory = tuple[Array | float, Balloon]


@final
class Bold(AbstractMonitor):
    r"""Records the BOLD signal in percent, as [time, node].

    The Balloon-Windkessel model (Stephan et al. 2007, NeuroImage 38:387) starts at rest and is
    driven by the variable $u$. As in the literature, **its constants are in seconds**; the
    defaults are The Virtual Brain's. Where a paper gives rates, $\tau_s = 1 / \kappa$ and
    $\tau_f = 1 / \gamma$.

    $\dot s = u - s / \tau_s - (f - 1) / \tau_f$ and $\dot f = s$

    $\tau_o \dot v = f - v^{1/\alpha}$ and
    $\tau_o \dot q = f (1 - (1 - E_0)^{1/f}) / E_0 - v^{1/\alpha} q / v$

    $y = V_0 (4.3 \nu_0 E_0 TE (1 - q) + \epsilon r_0 E_0 TE (1 - q / v) + (1 - \epsilon) (1 - v))$

    The equations fail for a flow $f$ of 0 or less, and are stiff for a large one. So the flow into
    the balloon is held between 0.01 and 100 times that at rest, and the signal saturates for a
    steady input below -0.69 or above 69. The model is meant for inputs from 0 to about 1.

    Attributes:
        step: The Balloon model takes a Heun step every so many ms, with the mean of the variable.
            By default this is the longest that divides `period` and is at most 10 ms.
        tau_s, tau_f: The decay time of the dilating signal in s, and the feedback of flow in s².
        tau_o: The time that blood takes through the balloon, in s.
        alpha: Grubb's exponent, of volume against flow.
        E0, V0: At rest, the share of oxygen that is extracted, and the blood volume in percent.
        TE: The echo time in s.
        epsilon: The ratio of the signals from inside and outside the vessels.
        nu_0, r_0: The frequency offset at a vessel's surface, and the slope of the relaxation
            rate against extraction, in 1/s.
    """

    step: float | None = time_field("Bold.step", optional=True, default=None, kw_only=True)
    tau_s: float = eqx.field(default=1.54, kw_only=True)
    tau_f: float = eqx.field(default=1.44, kw_only=True)
    tau_o: float = eqx.field(default=0.98, kw_only=True)
    alpha: float = eqx.field(default=0.32, kw_only=True)
    E0: float = eqx.field(default=0.4, kw_only=True)
    V0: float = eqx.field(default=4.0, kw_only=True)
    TE: float = eqx.field(default=0.04, kw_only=True)
    epsilon: float = eqx.field(default=0.5, kw_only=True)
    nu_0: float = eqx.field(default=40.3, kw_only=True)
    r_0: float = eqx.field(default=25.0, kw_only=True)

    def __post_init__(self) -> None:
        for name in parameter_names(self):
            if isinstance(value := getattr(self, name), list | tuple):
                setattr(self, name, as_numbers(f"Bold.{name}", value))

    def __check_init__(self) -> None:
        in_seconds = "The constants of `Bold` are in seconds. Use a value above 0 and below"
        check_between(self, "tau_s", "tau_f", "tau_o", high=100.0, remedy=f"{in_seconds} 100.")
        check_between(self, "TE", high=1.0, remedy=f"{in_seconds} 1.")
        check_between(self, "alpha", "E0", high=1.0, remedy="Use a value above 0 and below 1.")
        for name in ("V0", "epsilon", "nu_0", "r_0"):
            as_numbers(f"Bold.{name}", getattr(self, name))

    def _check(self, signal: Signal) -> None:
        for name in parameter_names(self):
            as_node_values(f"Bold.{name}", getattr(self, name), len(signal.labels))

    def interval(self, signal: Signal) -> float:
        steps = whole_steps("Bold.period", self.period or signal.dt, signal.dt)
        if self.step is None:
            most = max(int(_USUAL_STEP / signal.dt + 1e-6), 1)
            steps = next(n for n in range(min(most, steps), 0, -1) if steps % n == 0)
        else:
            steps = whole_steps("Bold.step", self.step, signal.dt)
        if steps * signal.dt > _LONGEST_STEP:
            raise ValueError(
                f"`Bold` is unstable with steps of {steps * signal.dt:g} ms. "
                f"Use a `step` and a `dt` of about {_USUAL_STEP:g} ms or less."
            )
        return steps * signal.dt

    def start(self, signal: Signal) -> Memory:
        return 0.0, Balloon()

    def update(self, memory: Memory, value: Array, signal: Signal) -> Memory:
        total, balloon = memory
        return total + value, balloon

    def emit(self, memory: Memory, signal: Signal) -> tuple[Memory, Array]:
        (total, before), interval = memory, self.interval(signal)
        drive, seconds = total * (signal.dt / interval), interval / 1000
        first = self._slopes(before, drive)
        second = self._slopes(_moved(before, first, seconds), drive)
        after = _moved(before, jax.tree.map(jnp.add, first, second), seconds / 2)

        *_, v, q = after
        weighted = 4.3 * self.nu_0 * q + self.epsilon * self.r_0 * (q - v) / (1 + v)
        bold = -self.V0 * (self.E0 * self.TE * weighted + (1 - self.epsilon) * v)
        return (0.0, after), jnp.asarray(bold)

    def _slopes(self, balloon: Balloon, drive: Array | float) -> Balloon:
        s, f, v, q = balloon
        inflow = _within(f, 0.01, 100.0)
        outflow = jnp.expm1(jnp.log1p(v) / self.alpha)
        extraction = (1 - 1 / self.E0) * jnp.expm1(-jnp.log1p(-self.E0) * inflow / (1 + inflow))
        gained = inflow + extraction * (1 + inflow)
        lost = outflow + (q - v) / (1 + v) * (1 + outflow)
        return Balloon(
            drive - s / self.tau_s - f / self.tau_f,
            s,
            (inflow - outflow) / self.tau_o,
            (gained - lost) / self.tau_o,
        )


def _moved(balloon: Balloon, slopes: Balloon, seconds: float) -> Balloon:
    s, f, v, q = (value + seconds * slope for value, slope in zip(balloon, slopes, strict=True))
    # Only a step that is too long for the flow can reach these limits.
    return Balloon(s, f, _within(v, 0.01, 100.0), _within(q, 0.0, 100.0))


def _within(change: Array | float, low: float, high: float) -> Array:
    """Keeps `1 + change` between the limits. NaN stays NaN, so a run that diverges shows it."""
    return jnp.where(change < low - 1, low - 1, jnp.where(change > high - 1, high - 1, change))
