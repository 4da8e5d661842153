"""Gives the threshold of a neuron a gradient."""

import abc
from typing import final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array


class AbstractSurrogate(eqx.Module):
    """A bump that stands in for the derivative of the threshold's step, in the backward pass only.

    Attributes:
        width: How far from the threshold the bump reaches, in the threshold's units.
    """

    width: float = eqx.field(default=1.0, static=True, converter=float)

    def __check_init__(self) -> None:
        if not self.width > 0:
            raise ValueError(f"A surrogate's `width` is {self.width}. Use a number above 0.")

    @abc.abstractmethod
    def bump(self, x: Array) -> Array:
        """The bump at `x` widths from the threshold. Its area is 1."""

    def __call__(self, excess: Array) -> Array:
        """1 where `excess` is above 0, and 0 elsewhere."""

        @jax.custom_jvp
        def fire(excess: Array) -> Array:
            return (excess > 0).astype(float)

        fire.defjvps(
            lambda tangent, _, excess: tangent * self.bump(excess / self.width) / self.width
        )
        return fire(excess)


@final
class FastSigmoid(AbstractSurrogate):
    r"""The bump $1 / (2 (1 + |x|)^2)$ (Zenke & Ganguli 2018, Neural Comput. 30:1514)."""

    def bump(self, x: Array) -> Array:
        return 0.5 / (1 + jnp.abs(x)) ** 2


@final
class Arctan(AbstractSurrogate):
    r"""The bump $1 / (\pi (1 + x^2))$, the slope of an arctangent."""

    def bump(self, x: Array) -> Array:
        return 1 / (jnp.pi * (1 + x**2))


@final
class Gaussian(AbstractSurrogate):
    r"""The normal density, which fades quickly away from the threshold."""

    def bump(self, x: Array) -> Array:
        return jnp.exp(-(x**2) / 2) / (2 * jnp.pi) ** 0.5


@final
class Triangle(AbstractSurrogate):
    r"""The bump $\max(1 - |x|, 0)$. A neuron further than `width` from threshold passes nothing."""

    def bump(self, x: Array) -> Array:
        return jnp.maximum(1 - jnp.abs(x), 0)
