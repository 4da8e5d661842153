"""Monitors that look at single instants."""

from typing import Any, final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdelay.monitors._base import AbstractMonitor, Signal
from jaxdelay.monitors._sums import steady_sum


class AbstractInstantMonitor(AbstractMonitor):
    """Samples the value at the end of each period."""

    def start(self, signal: Signal) -> float:
        return 0.0

    def update(self, memory: Array, value: Array, signal: Signal) -> Array:
        return value

    def emit(self, memory: Array, signal: Signal) -> tuple[Array, Array]:
        return memory, memory


def as_nodes(nodes: Any) -> tuple[int, ...] | None:
    """Checks a choice of nodes. `None` means all."""
    if nodes is None:
        return None
    indices = np.asarray(nodes)
    if not indices.size:
        raise ValueError("`nodes` is empty. Pick one node or more, or leave it out for all.")
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or (indices < 0).any():
        raise ValueError(f"`nodes` is {nodes!r}. Pass a list of indices from 0, such as `[0, 5]`.")
    return tuple(indices.tolist())


@final
class Sample(AbstractInstantMonitor):
    """Records the value of each node at the end of each period, as [time, node].

    Attributes:
        nodes: The indices of the nodes to record, by default all.
    """

    nodes: tuple[int, ...] | None = eqx.field(
        default=None, static=True, kw_only=True, converter=as_nodes
    )

    def combine(self, samples: Array, signal: Signal) -> Array:
        return samples if self.nodes is None else samples[np.array(self.nodes)]

    def axes(self, signal: Signal) -> dict[str, Any]:
        labels = signal.labels
        return {"node": labels if self.nodes is None else [labels[node] for node in self.nodes]}

    def _check(self, signal: Signal) -> None:
        if self.nodes and max(self.nodes) >= len(signal.labels):
            raise ValueError(
                f"`nodes` goes up to {max(self.nodes)}, but {self.variable!r} has "
                f"{len(signal.labels)} values. Number them from 0."
            )


@final
class OrderParameter(AbstractInstantMonitor):
    r"""Records the synchrony of phases at the end of each period, as [time].

    $R = |\frac1N \sum_j e^{i\theta_j}|$, which is 1 when all phases agree.
    """

    def combine(self, samples: Array, signal: Signal) -> Array:
        sums = steady_sum(jnp.stack([jnp.sin(samples), jnp.cos(samples)]), True)
        return jnp.hypot(*sums) / len(samples)

    def axes(self, signal: Signal) -> dict[str, Any]:
        return {}
