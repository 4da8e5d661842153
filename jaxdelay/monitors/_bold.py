"""The BOLD signal of the Balloon-Windkessel model."""

from typing import NamedTuple, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdelay._base import (
    add_compensated,
    as_node_values,
    as_numbers,
    check_between,
    parameter_names,
    time_field,
    whole_steps,
)
from jaxdelay.monitors._base import AbstractSelectingMonitor, Signal

_USUAL_STEP = 10.0
_LONGEST_STEP = 500.0
# Heun's method is stable while the step times the fastest rate is below 2.
_STIFFEST = 1.8


class Balloon(NamedTuple):
    """Each quantity less its value at rest, so that float32 keeps the digits of small changes."""

    signal: Array | float = 0.0
    flow: Array | float = 0.0
    volume: Array | float = 0.0
    deoxygenated: Array | float = 0.0


# The sum of the variable since the last step, the balloon, and the rounding errors of both.
Memory = tuple[Array | float, Balloon, Array | float, Balloon]


@final
class Bold(AbstractSelectingMonitor):
    r"""Records the BOLD signal in percent, as [time, node].

    The Balloon-Windkessel model (Stephan et al. 2007, NeuroImage 38:387) starts at rest and is
    driven by the variable $u$. As in the literature, **its constants are in seconds**. Where a
    paper gives rates, $\tau_s = 1 / \kappa$ and $\tau_f = 1 / \gamma$. The defaults are The Virtual
    Brain's, but for `tau_f`: that is 1 / 0.41 (Friston et al. 2003, NeuroImage 19:1273), where The
    Virtual Brain has 1.44.

    $\dot s = u - s / \tau_s - (f - 1) / \tau_f$ and $\dot f = s$

    $\tau_o \dot v = f - v^{1/\alpha}$ and
    $\tau_o \dot q = f (1 - (1 - E_0)^{1/f}) / E_0 - v^{1/\alpha} q / v$

    $y = V_0 (4.3 \nu_0 E_0 TE (1 - q) + \epsilon r_0 E_0 TE (1 - q / v) + (1 - \epsilon) (1 - v))$

    The model is meant for inputs from 0 to about 1. A node's signal is NaN from the time that its
    flow $f$ falls to 0, as under a steady input below $-1 / \tau_f$, or grows too fast for `step`,
    as above about 150 at 10 ms. `simulate` then names the cause.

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
    tau_f: float = eqx.field(default=1 / 0.41, kw_only=True)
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
        super()._check(signal)
        for name in parameter_names(self):
            as_node_values(f"Bold.{name}", getattr(self, name), len(signal.labels))

    def _fault(self, memory: Memory, signal: Signal) -> str | None:
        # The flow is linear in the variable, so it is finite unless the run itself diverged.
        _, flow, volume, _ = memory[1]
        if not (nodes := np.flatnonzero(np.isnan(volume) & np.isfinite(flow))).size:
            return None
        return (
            f"At {len(nodes)} of {len(signal.labels)} nodes, such as {signal.labels[nodes[0]]!r}, "
            f"{self.variable!r} drove the blood flow out of the Balloon model's range. A negative "
            f"input, such as a steady one below {-1 / np.max(self.tau_f):.2g}, stops the flow, and "
            f"a large one makes it too fast for a `step` of {self.interval(signal):g} ms. "
            "Record an activity between 0 and about 1."
        )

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
        return 0.0, Balloon(), 0.0, Balloon()

    def update(self, memory: Memory, value: Array, signal: Signal) -> Memory:
        total, balloon, error, errors = memory
        total, error = add_compensated(jnp.asarray(total), jnp.asarray(error), value)
        return total, balloon, error, errors

    def emit(self, memory: Memory, signal: Signal) -> tuple[Memory, Array]:
        (total, before, _, errors), interval = memory, self.interval(signal)
        drive, seconds = total * (signal.dt / interval), interval / 1000
        first = self._slopes(before, drive)
        guess = jax.tree.map(lambda x, slope: x + seconds * slope, before, first)
        second = self._slopes(guess, drive)
        change = jax.tree.map(lambda a, b: seconds / 2 * (a + b), first, second)
        (s, f, v, q), kept = zip(
            *jax.tree.map(add_compensated, before, errors, change), strict=True
        )

        # The volume relaxes faster than anything else, and the more so the larger it is.
        stiffness = (1 + self._outflow(guess)) / (1 + guess.volume) / (self.alpha * self.tau_o)
        holds = (f > -1) & (guess.flow > -1) & (seconds * stiffness < _STIFFEST)
        after = Balloon(s, f, v * jnp.where(holds, 1.0, jnp.nan), q)
        return (0.0, after, 0.0, Balloon(*kept)), self._percent(after)

    def retimed(self, memory: Memory, ratio: float) -> Memory:
        total, balloon, error, errors = memory
        return total * ratio, balloon, error * ratio, errors

    def _percent(self, balloon: Balloon) -> Array:
        *_, v, q = balloon
        weighted = 4.3 * self.nu_0 * q + self.epsilon * self.r_0 * (q - v) / (1 + v)
        return jnp.asarray(-self.V0 * (self.E0 * self.TE * weighted + (1 - self.epsilon) * v))

    def _outflow(self, balloon: Balloon) -> Array:
        return jnp.expm1(jnp.log1p(balloon.volume) / self.alpha)

    def _slopes(self, balloon: Balloon, drive: Array | float) -> Balloon:
        """The derivatives, per second."""
        (s, f, v, q), outflow = balloon, self._outflow(balloon)
        extraction = (1 - 1 / self.E0) * jnp.expm1(-jnp.log1p(-self.E0) * f / (1 + f))
        gained = f + extraction * (1 + f)
        lost = outflow + (q - v) * ((1 + outflow) / (1 + v))
        return Balloon(
            drive - s / self.tau_s - f / self.tau_f,
            s,
            (f - outflow) / self.tau_o,
            (gained - lost) / self.tau_o,
        )
