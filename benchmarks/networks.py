"""Random networks of any size, for the surveys."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

import jaxdelay as jd
from benchmarks.compiled import Compiled


class Case(NamedTuple):
    """A noisy network with the default solver.

    Each node has `degree` edges from distinct sources, up to 150 mm long.
    """

    nodes: int = 94
    degree: int = 94
    speed: float = 3.0
    dt: float = 0.1
    batch: int = 1
    steps: int = 1000
    model: str = "Kuramoto"
    x64: bool = False

    def network(self) -> jd.Network:
        rng, count = np.random.default_rng(0), self.nodes * self.degree
        targets = np.arange(count) // self.degree
        sources = np.ravel([rng.choice(self.nodes, self.degree, False) for _ in range(self.nodes)])
        delays = rng.uniform(0, 150, count) / self.speed
        edges = jd.Edges(sources, targets, rng.random(count) / self.degree, delays)
        if self.model == "LIF":
            model, coupling = jd.neurons.LIF(v_rest=25.0), jd.synapses.Static()
        elif self.model == "Kuramoto":
            model, coupling = jd.models.Kuramoto(0.25), jd.couplings.Sine(0.01)
        else:
            model, coupling = getattr(jd.models, self.model)(), jd.couplings.Linear(0.01)
        return jd.Network(
            {"nodes": jd.Population(model, self.nodes, noise=1.0 if self.model == "LIF" else 1e-3)},
            {"edges": jd.Projection("nodes", "nodes", edges, coupling)},
            {},
            dt=self.dt,
        )

    def prepare(self, engine: str) -> tuple[Compiled, Callable[[], tuple[float, np.ndarray]]]:
        """The compiled run, and a function that gives its time and the last values."""
        net, keys = self.network(), jax.random.split(jax.random.key(0), self.batch)

        def last(key: jax.Array) -> jax.Array:
            state = jd.simulate(net, self.steps * self.dt, key=key, engine=engine).state
            return state[net.populations["nodes"].model.variables[0]]

        with jax.enable_x64(self.x64):
            program = Compiled(jax.vmap(last), keys)

        def measure() -> tuple[float, np.ndarray]:
            with jax.enable_x64(self.x64):
                program(keys)
                return program.time(0.1, keys)

        return program, measure
