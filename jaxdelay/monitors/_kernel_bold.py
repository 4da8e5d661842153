"""The BOLD signal as a convolution."""

import math
from typing import final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxdelay._base import as_numbers, as_time, check_between, check_scalars, is_traced
from jaxdelay.monitors._average import Average
from jaxdelay.monitors._base import AbstractPool, Signal
from jaxdelay.stimuli import Nodes, as_nodes

_BIN = 4.0

Ring = tuple[Array, Float[Array, "bin node"]]


@final
class KernelBold(AbstractPool):
    r"""Records what The Virtual Brain's `Bold` monitor does, as [time, node].

    The means $b$ over bins of 4 ms, zero before the start, are convolved with the first Volterra
    kernel of the Balloon model (Friston et al. 2000, NeuroImage 12:466). With $M$ the newest of
    $L$ bins, and $s = 0.004\,l$ seconds:

    $y = k_1 V_0 (\sum_{l=0}^{L-1} G_{(l - 1) \bmod L}\,b_{M-l} - 1)$

    $G_l = e^{-s / (2 \tau_s)} \sin(w s) / (3 w)$ and $w^2 = 1 / \tau_f - 1 / (4 \tau_s^2)$

    As there, the kernel is one bin late and the sum has no factor for the width of a bin. The
    defaults are that program's too. Use this to compare with it: `Bold` is faster and smaller.

    Args:
        variable: The quantity to watch.
        period: The time between records in ms, a multiple of 4. `dt` must divide 4 ms.
        length: The length of the kernel in ms.
        tau_s: The decay time of the dilating signal in s.
        tau_f: The feedback of flow in s².
        k_1: A factor in the scale of the signal.
        V_0: The resting blood volume fraction, which also scales the signal.
        nodes: The indices, labels or IDs of the nodes to record, by default all.
    """

    length: float = eqx.field(static=True)
    tau_s: float
    tau_f: float
    k_1: float
    V_0: float

    def __init__(
        self,
        variable: str,
        period: float,
        *,
        length: float = 20000.0,
        tau_s: float = 0.8,
        tau_f: float = 0.4,
        k_1: float = 5.6,
        V_0: float = 0.02,
        nodes: Nodes | None = None,
    ) -> None:
        self.source, self.period = Average(variable, _BIN, nodes=as_nodes(nodes)), period
        self.length = as_time("KernelBold.length", length)
        self.tau_s, self.tau_f, self.k_1, self.V_0 = tau_s, tau_f, k_1, V_0

    def __check_init__(self) -> None:
        names = ("tau_s", "tau_f", "k_1", "V_0")
        values = [as_numbers(f"KernelBold.{name}", getattr(self, name)) for name in names]
        check_scalars(self, *names, remedy="`Bold` takes one for each node.")
        check_between(self, *names[:2], high=100.0, remedy="Use seconds, above 0 and below 100.")
        if not is_traced(values[:2]) and values[1] >= 4 * values[0] ** 2:
            raise ValueError("The kernel of `KernelBold` must oscillate. Use tau_f < 4 tau_s².")

    def _check(self, signal: Signal) -> None:
        if not math.isclose(_BIN / signal.dt, round(_BIN / signal.dt), rel_tol=2e-7):
            raise ValueError(
                f"`KernelBold` averages over {_BIN:g} ms, which is not a multiple of "
                f"dt = {signal.dt:g} ms. Change `dt`, or use `Bold`."
            )

    def start(self, record: Array) -> Ring:
        return jnp.zeros((), jnp.int32), jnp.zeros((math.ceil(self.length / _BIN), *record.shape))

    def update(self, memory: Ring, record: Array) -> Ring:
        newest, bins = memory
        newest = (newest + 1) % len(bins)
        return newest, lax.dynamic_update_index_in_dim(bins, record, newest, 0)

    def report(self, memory: Ring) -> Array:
        newest, bins = memory
        count = len(bins)
        lags = (newest - 1 - np.arange(count, dtype=np.int32)) % count
        seconds = lags.astype(float) * (self.length / 1000 / count)
        w = jnp.sqrt(1 / self.tau_f - 1 / (4 * self.tau_s**2))
        kernel = jnp.exp(-seconds / (2 * self.tau_s)) * jnp.sin(w * seconds) / (3 * w)
        # A matrix product adds its thousands of terms in a row, which costs float32 a digit.
        return self.k_1 * self.V_0 * ((kernel[:, None] * bins).sum(axis=0) - 1)
