"""Traced delays between devices: the check that they span a window, and their gradient.

A spike's delay gets its gradient from arrivals a little earlier and later. A window leaves the
earlier ones behind, so a run that is differentiated by such a delay takes shorter windows.
"""

import math
from collections.abc import Iterable
from typing import final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jaxdelay._base import Numbers, PlainModule, is_traced
from jaxdelay.lowering import Plan
from jaxdelay.partition._host import Windows
from jaxdelay.partition._links import lags_of, least_lag


@final
class TracedDelays(PlainModule):
    """The projections between devices whose delays are traced.

    Attributes:
        shortest: The least lag of each.
        exact: The delays of those that carry spikes, before rounding.
        reaches: For those, the steps by which the gradient looks back, or `None` if that is traced.
    """

    shortest: dict[str, Numbers]
    exact: dict[str, Numbers | None]
    reaches: tuple[tuple[str, int | None], ...] = eqx.field(static=True)
    dt: float = eqx.field(static=True)

    @classmethod
    def of(cls, plan: Plan, names: Iterable[str]) -> "TracedDelays":
        """Those among the projections `names`."""
        lags = {name: lags_of(plan, name) for name in names if least_lag(plan, name) is None}
        shortest = {name: x.min(initial=2**30) // unit for name, (x, unit) in lags.items()}
        events = {name: plan.events[name] for name in lags if name in plan.events}
        reaches = tuple((name, _reach(x.width)) for name, x in events.items())
        return cls(shortest, {name: x.delays for name, x in events.items()}, reaches, plan.dt)

    def windows(self, window: int, varies: PyTree) -> Windows:
        """The longest windows that keep the whole gradient of the delays that have a tangent."""
        reaches = {name: reach or window for name, reach in self.reaches if varies.exact[name]}
        return Windows(max(window - max(reaches.values(), default=0), 1), True, tuple(reaches))

    def guarded(self, step: Array, window: int) -> Array:
        """`step`, or an error on every device. Otherwise the others would wait for the one."""
        for name, lag in self.shortest.items():
            message = (
                f"A delay of {name!r} is shorter than the window of {window * self.dt:g} ms "
                "between exchanges. Give `place` a `window` that is no longer than any value that "
                "it will take."
            )
            step = eqx.error_if(step, lag < window, message)
        return step


def _reach(width: Numbers) -> int | None:
    """The steps beyond which the Gaussian around a spike's arrival is lost in rounding."""
    if is_traced(width):
        return None
    widths = math.sqrt(-math.log(jnp.finfo(jnp.result_type(float)).eps))
    return math.ceil(widths * max(float(width), 1))
