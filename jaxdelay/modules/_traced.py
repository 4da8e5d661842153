"""Traced delays between devices: the check that they span a window, and their gradient.

A spike's delay gets its gradient from arrivals a little earlier and later. A window leaves the
earlier ones behind, so a run that is differentiated by such a delay takes shorter windows.
"""

import dataclasses
import math
from collections.abc import Callable, Collection
from typing import Any, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from jaxdelay._base import is_traced
from jaxdelay.modules._part import Whole
from jaxdelay.network import Network


@final
@dataclasses.dataclass(frozen=True)
class TracedDelays:
    """The projections between devices whose delays are traced.

    Attributes:
        spiking: Each with the steps by which its gradient looks back, or `None` if that is traced.
    """

    graded: tuple[str, ...]
    spiking: tuple[tuple[str, int | None], ...]

    @classmethod
    def of(cls, net: Network, names: Collection[str]) -> "TracedDelays":
        """Those among the projections `names`."""
        traced = [name for name in names if is_traced(net.projections[name].edges.delays)]
        return cls(
            tuple(name for name in traced if not net._routes[name].is_spiking),
            tuple((name, _reach(net, name)) for name in traced if net._routes[name].is_spiking),
        )

    def call(self, run: Callable[[Whole, Collection[str]], Any], arrays: Whole) -> Any:
        """`run(arrays, varying)`, with the spiking links by whose delays it is differentiated."""
        if not self.spiking:
            return run(arrays, ())

        def is_zero(tangent: Any) -> bool:
            return isinstance(tangent, SymbolicZero)

        def rule(primals: tuple[Whole], tangents: tuple[Whole]) -> Any:
            varies = jax.tree.map(lambda tangent: not is_zero(tangent), tangents, is_leaf=is_zero)
            varying = [name for name, _ in self.spiking if varies[0].events[name].delays]
            moving, (fixed,) = eqx.partition(primals, varies)
            tangents = eqx.filter(tangents, varies, is_leaf=is_zero)
            return jax.jvp(lambda some: run(eqx.combine(some, fixed), varying), moving, tangents)

        differentiable = jax.custom_jvp(lambda arrays: run(arrays, ()))
        differentiable.defjvp(rule, symbolic_zeros=True)
        return differentiable(arrays)

    def shortened(self, window: int, varying: Collection[str]) -> int:
        """The longest window that keeps the whole gradient of the `varying` delays."""
        reaches = [reach or window for name, reach in self.spiking if name in varying]
        return max(window - max(reaches, default=0), 1)

    def guarded(self, whole: Whole, window: int, varying: Collection[str]) -> Whole:
        """Checks the integers that the run uses, and drops exact delays that no gradient needs.

        Every device must raise, or the others would wait for it at the next exchange.
        """

        def checked(name: str, values: Any, least: int) -> Any:
            message = (
                f"A delay of {name!r} is shorter than the window of {window * whole.net.dt:g} ms "
                "between exchanges. Give `place` a `window` that is no longer than any value that "
                "it will take."
            )
            return eqx.error_if(values, values < least, message)

        lags, events = dict(whole.lags), dict(whole.events)
        for name in self.graded:
            lags[name] = lags[name]._replace(steps=checked(name, lags[name].steps, window))
        for name, _ in self.spiking:
            columns = whole.state._queues[name].shape[1]
            events[name] = events[name]._replace(
                places=checked(name, events[name].places, window * columns),
                delays=events[name].delays if name in varying else None,
            )
        return whole._replace(lags=lags, events=events)


def _reach(net: Network, name: str) -> int | None:
    """The steps beyond which the Gaussian around a spike's arrival is lost in rounding."""
    synapse: Any = net.projections[name].coupling
    if is_traced(synapse.gradient_width):
        return None
    widths = math.sqrt(-math.log(jnp.finfo(jnp.result_type(float)).eps))
    return math.ceil(widths * max(float(synapse.gradient_width) / net.dt, 1))
