"""The ways in which normal draws can move a variable."""

import abc
import math
from typing import ClassVar, Self, final

import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jaxdelay._base import PlainModule, check_between


class AbstractNoise(PlainModule):
    """Turns one standard normal draw a step into an increment of one variable of one node.

    Attributes:
        sigma: The strength: one value, or one for each node.
        is_uniform: Whether the draws are uniform between 0 and 1 instead.
    """

    sigma: float
    is_uniform: ClassVar[bool] = False
    _least_sigma: ClassVar[float] = 0.0

    def start(self) -> PyTree:
        """The process's own state at the start, as scalars in a pytree."""
        return ()

    @abc.abstractmethod
    def kick(self, memory: PyTree, value: Array, draw: Array, dt: float) -> tuple[PyTree, Array]:
        """The process's next state, and what it adds over this step to the variable `value`."""

    def _sized(self, dt: float) -> Self:
        """The same noise, made no costlier than it needs to be for a run with steps of `dt`."""
        return self


@final
class Additive(AbstractNoise):
    r"""White noise, $dx = f\,dt + \sigma\,dW$. A plain number as `noise` means this."""

    def kick(self, memory: PyTree, value: Array, draw: Array, dt: float) -> tuple[PyTree, Array]:
        return memory, self.sigma * math.sqrt(dt) * draw


@final
class Multiplicative(AbstractNoise):
    r"""White noise that grows with the variable, $dx = f\,dt + \sigma x\,dW$, read as Itô's."""

    def kick(self, memory: PyTree, value: Array, draw: Array, dt: float) -> tuple[PyTree, Array]:
        return memory, self.sigma * math.sqrt(dt) * draw * value


@final
class OrnsteinUhlenbeck(AbstractNoise):
    r"""Coloured noise, $\dot x = f + \eta$ with $d\eta = -\eta / \tau\,dt + \sigma\,dW$.

    $\eta$ starts at 0, advances exactly, and settles to a variance of $\sigma^2 \tau / 2$.

    Attributes:
        tau: The correlation time in ms.
    """

    tau: float

    def __check_init__(self) -> None:
        check_between(self, "tau", remedy="Use a time above 0 ms, or `Additive` for white noise.")

    def start(self) -> PyTree:
        return 0.0

    def kick(self, memory: PyTree, value: Array, draw: Array, dt: float) -> tuple[PyTree, Array]:
        spread = self.sigma * jnp.sqrt(-self.tau / 2 * jnp.expm1(-2 * dt / self.tau))
        # In float32, exp(-dt / tau) would round away the decay of a slow process.
        after = memory + (memory * jnp.expm1(-dt / self.tau) + spread * draw)
        return after, dt / 2 * (memory + after)
