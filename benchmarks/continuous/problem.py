"""A dense random network with delays and noise. Units are ms and mm, and the past is constant.

dtheta_i = (omega + gain sum_j w[i, j] sin(theta_j(t - length[i, j] / speed) - theta_i)) dt
           + sigma dW
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

DT = 0.1
OMEGA = 2 * np.pi * 0.040
SIGMA = 0.01
MAX_LENGTH = 150.0

Results = dict[str, Array]
Simulation = Callable[[Array, Array, Array, PRNGKeyArray], Results]
"""From weights, gain, sigma and key to results. `"final"` holds the cosines of the last phases.

In a batched one, the gain, the key and the results have a first axis over the batch.
"""


class Arrays(NamedTuple):
    weights: np.ndarray
    lengths: np.ndarray
    phases: np.ndarray


@dataclass(frozen=True)
class Problem:
    """The network and what is asked of it.

    Attributes:
        gpu_batch: The number of gains on a GPU. With 1 it is one simulation on every device.
        steps: The length of the fused engine's timed run.
        short_steps: The length of the run without noise, and of the others' timed runs.
        defaults: Use Heun's method, interpolated delays and a monitor, in place of Euler's method,
            the nearest delays and none.
        own_speeds: Give each member of the batch a speed that grows with its gain, and interpolate
            the delays.
        bold: Use Wong-Wang nodes, linear coupling and a BOLD monitor. `"final"` is then their `S`.
        gradient: Also give the derivatives of the mean of `"final"` for the gain and the weights.
    """

    nodes: int = 76
    speed: float = 3.0
    gpu_batch: int = 8192
    steps: int = 10_000
    short_steps: int = 1000
    defaults: bool = False
    own_speeds: bool = False
    bold: bool = False
    gradient: bool = False

    @functools.cached_property
    def arrays(self) -> Arrays:
        rng, shape = np.random.default_rng(0), (self.nodes, self.nodes)
        off_diagonal = 1 - np.eye(self.nodes)
        weights = off_diagonal * rng.random(shape) / self.nodes
        lengths = off_diagonal * rng.uniform(0, MAX_LENGTH, shape)
        phases = rng.uniform(0, 2 * np.pi, self.nodes)
        return Arrays(*(array.astype(np.float32) for array in (weights, lengths, phases)))

    @property
    def interpolates(self) -> bool:
        return self.defaults or self.own_speeds

    def speed_at(self, gain: Array) -> Array:
        """The speed of a member with `own_speeds`."""
        return self.speed * (1 + 5 * gain)

    def batched(self, simulation: Simulation) -> Simulation:
        """The batched form of one simulation. A batch of one does without `vmap`."""
        if self.gradient:
            simulation = _with_gradient(simulation)
        if self.gpu_batch > 1:
            return jax.vmap(simulation, (None, 0, None, 0))
        return lambda weights, gains, sigma, keys: {
            name: value[None]
            for name, value in simulation(weights, gains[0], sigma, keys[0]).items()
        }


def _with_gradient(simulation: Simulation) -> Simulation:
    def loss(*args: Array) -> tuple[Array, Results]:
        results = simulation(*args)
        return results["final"].mean(), results

    def differentiated(*args: Array) -> Results:
        (weights, gain), results = jax.grad(loss, (0, 1), has_aux=True)(*args)
        return {**results, "weight gradient": weights, "gain gradient": gain}

    return differentiated
