"""The linear filters at the two ends of a network: the colour of its noise, and its monitors."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxdelay._base import Numbers, array_module
from jaxdelay.monitors import AbstractMonitor, Balloon, Bold, Signal
from jaxdelay.noise import AbstractNoise, Poisson

# The steps in ms over which a noise with a memory is tried, to find one that suits its speed.
_TRIAL_STEPS = 8.0 ** np.arange(-7, 7)


class Filter(NamedTuple):
    """For each node, the system z' = a z + b u with the output c z + d u."""

    a: Float[Array, "node z z"]
    b: Float[Array, "node z"]
    c: Float[Array, "node z"]
    d: Float[Array, " node"]

    def gain(self, s: Numbers) -> Numbers:
        """The transfer function at the complex frequencies `s`, as [frequency, node]."""
        return (self.c[None] * self._states(s)).sum(axis=-1) + self.d[None]

    def pull(self, s: np.ndarray, cotangent: np.ndarray) -> list[np.ndarray]:
        """The gradient of Re sum(cotangent * gain(s)) for each field."""
        right = self._states(s)
        left = cotangent[..., None] * Filter(self.a.mT, self.c, self.b, self.d)._states(s)
        terms = left[..., None] * right[..., None, :], left, cotangent[..., None] * right, cotangent
        return [term.sum(axis=0).real for term in terms]

    def _states(self, s: Numbers) -> Numbers:
        xp, size = array_module(s), self.b.shape[-1]
        if not size:
            return xp.zeros((len(s), *self.b.shape), s.dtype)
        shifted = s[:, None, None, None] * xp.eye(size)[None, None] - self.a[None]
        return xp.linalg.solve(shifted, self.b[None, ..., None])[..., 0]


def _constant(gain: Array) -> Filter:
    return Filter(jnp.zeros((0, 0)), jnp.zeros(0), jnp.zeros(0), gain)


def mean_force(noise: AbstractNoise, value: Array) -> Array:
    """What noise adds to the derivative of a variable on average."""
    if isinstance(noise, Poisson):
        return jnp.asarray(noise.sigma * noise.rate / 1000)
    return noise.kick(jax.tree.map(jnp.asarray, noise.start()), value, jnp.zeros(()), 1.0)[1]


def noise_filter(noise: AbstractNoise, value: Array) -> Filter:
    """What turns white noise of unit strength into one node's `noise`, about its mean."""
    if isinstance(noise, Poisson):
        return _constant(noise.sigma * jnp.sqrt(noise.rate / 1000))
    start, unravel = ravel_pytree(jax.tree.map(lambda x: jnp.asarray(x, float), noise.start()))

    def slopes(dt: float) -> Array:
        def kick(given: Array) -> Array:
            memory, change = noise.kick(unravel(given[:-1]), value, given[-1], dt)
            return jnp.append(ravel_pytree(memory)[0], change)

        return jax.jacfwd(kick)(jnp.append(start, 0.0))

    if not start.size:
        return _constant(slopes(1.0)[0, 0])
    # The bilinear transform gives the continuous filter of a step. Its error goes with the square
    # of what the memory changes in the step, and that of rounding with the inverse.
    trials, unit = jnp.stack([slopes(float(dt)) for dt in _TRIAL_STEPS]), jnp.eye(start.size)
    changes = abs(trials[:, :-1, :-1] - unit[None]).max(axis=(1, 2))
    best = jnp.count_nonzero(changes[1:] < 4 * jnp.finfo(start.dtype).eps ** (1 / 3))
    step, dt = trials[best], jnp.asarray(_TRIAL_STEPS, float)[best]
    a, b, c, d = step[:-1, :-1], step[:-1, -1] / dt**0.5, step[-1, :-1], step[-1, -1] / dt**0.5
    mean = jnp.linalg.inv(unit + a)
    return Filter(2 / dt * (a - unit) @ mean, 4 / dt * mean @ b, c @ mean, d - c @ mean @ b)


def bold_filter(bold: Bold, drive: Array) -> Filter:
    """One node's Balloon model, about the point at which a steady `drive` leaves it."""

    def slopes(z: Array, drive: Array = drive) -> Array:
        return jnp.stack(bold._slopes(Balloon(*z), drive)) / 1000

    def newton(_: object, z: Array) -> Array:
        def step(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            z, _, count = search
            change = jnp.linalg.solve(jax.jacfwd(slopes)(z), slopes(z))
            return z - change, abs(change).max() > 1e-5 * (1 + abs(z).max()), count + 1

        first = z, jnp.array(True), jnp.array(0)
        z, is_moving, _ = lax.while_loop(lambda s: s[1] & (s[2] < 50), step, first)
        return jnp.where(is_moving | (Balloon(*z).flow <= -1), jnp.nan, z)

    start = jnp.zeros(len(Balloon._fields))
    z = lax.custom_root(slopes, start, newton, lambda f, y: jnp.linalg.solve(jax.jacfwd(f)(y), y))
    a, b = jax.jacfwd(slopes, (0, 1))(z, drive)
    return Filter(a, b, jax.jacfwd(lambda z: bold._percent(Balloon(*z)))(z), jnp.zeros(()))


def mixing(monitor: AbstractMonitor, values: Array, signal: Signal) -> Float[Array, "record node"]:
    """How the record of a monitor that samples or averages depends on the steady `values`."""

    def sample(value: Array) -> Array:
        return monitor.emit(monitor.update(monitor.start(signal), value, signal), signal)[1]

    return jax.jacfwd(lambda x: monitor.combine(jax.vmap(sample)(x), signal).ravel())(values)
