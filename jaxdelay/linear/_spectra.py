"""The path from noise or a stimulus through the network to a record, frequency by frequency."""

from collections.abc import Callable
from typing import final

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float, Int

from jaxdelay._base import Numbers, PlainModule, array_module
from jaxdelay.linear._filters import Filter
from jaxdelay.linear._matrix import DelayMatrix

# The frequencies that are worked on at once, which bounds the memory.
_BATCH = 16


@final
class Path(PlainModule):
    r"""The record is $G(s) C(s) \Delta(s)^{-1}$ times a force, where $\Delta(s) = s - M(s)$.

    Attributes:
        matrix: The Jacobian M of the network.
        readout: The Jacobian C of the quantity.
        driven: The variables that have noise.
        noise: The filters of that noise, in the same order.
        monitor: The filter G of the monitor, if it has one.
        mixing: What then makes the record from the nodes' signals, unless it is just those.
        window: Or else the time in ms over which G averages.
        is_rough: Whether noise can reach the record over an edge, with no filter on its way.
    """

    matrix: DelayMatrix
    readout: DelayMatrix
    driven: Int[Array, " driven"]
    noise: tuple[Filter, ...]
    monitor: Filter | None
    mixing: Float[Array, "record node"] | None
    window: float = eqx.field(static=True)
    is_rough: bool = eqx.field(static=True)

    def transfer(self, s: Complex[Array, " f"]) -> Complex[Array, "f node state"]:
        """From a force on each variable to the quantity."""

        def one(s: Array) -> Array:
            characteristic = s * jnp.eye(self.matrix.shape[0]) - self.matrix.at(s)
            return jnp.linalg.solve(characteristic.T, self.readout.at(s).T).T

        return jax.vmap(one)(s)

    def filter(self, s: Numbers) -> Numbers:
        """G(s), as [frequency, node]."""
        xp = array_module(s)
        if self.monitor is not None:
            return self.monitor.gain(s)
        span = xp.where(s * self.window == 0, 1e-15, s * self.window)
        return (-xp.expm1(-span) / span)[:, None] * xp.ones((1, self.readout.shape[0]))

    def colours(self, s: Numbers) -> Numbers:
        """The gain of each noise's filter, as [frequency, driven]."""
        return array_module(s).concatenate([noise.gain(s) for noise in self.noise], axis=1)

    def mixed(self, signals: Numbers) -> Array:
        """The record, from `signals` as [..., node, other]."""
        if self.mixing is None:
            return jnp.asarray(signals)
        return jnp.einsum("rn,...no->...ro", self.mixing, signals, precision="highest")


def spectrum(path: Path, frequencies: Float[Array, " f"]) -> Complex[Array, "f node node"]:
    """The one-sided cross-spectral density, per Hz."""

    def density(s: Array) -> Array:
        signals = path.transfer(s)[..., path.driven] * path.colours(s)[:, None]
        signals = path.mixed(path.filter(s)[..., None] * signals)
        return jnp.einsum("fik,fjk->fij", signals, signals.conj(), precision="highest") / 500

    return _over(frequencies, density)


def response(
    path: Path, force: Float[Array, "state pushed"], direct: Array, frequencies: Float[Array, " f"]
) -> Complex[Array, "f node pushed"]:
    """The gain from a stimulus that exerts `force`, and adds `direct` to the quantity at once."""

    def gain(s: Array) -> Array:
        through = jnp.einsum("fnk,kp->fnp", path.transfer(s), force, precision="highest")
        return path.mixed(path.filter(s)[..., None] * (through + direct[None]))

    return _over(frequencies, gain)


def _over(frequencies: Array, function: Callable[[Array], Array]) -> Array:
    """`function` of the complex frequencies in 1/ms, a batch at a time, in the gradient too."""
    s, count = 2j * jnp.pi / 1000 * frequencies, len(frequencies)
    if count <= _BATCH:
        return function(s)
    batches = jnp.pad(s, (0, -count % _BATCH), mode="edge").reshape(-1, _BATCH)
    results = lax.map(jax.checkpoint(function), batches)
    return results.reshape(-1, *results.shape[2:])[:count]
