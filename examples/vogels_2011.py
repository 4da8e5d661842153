"""Inhibition learns to balance excitation, and brings a racing network down to a few Hz.

The recurrent network of Vogels et al. 2011 (Science 334:1569), with 8,000 excitatory and 2,000
inhibitory neurons. Only the inhibitory synapses onto excitatory neurons learn, from a weight of 0.
The fixed synapses have a tenth of the paper's strength, and learning is faster, so that it takes
seconds rather than an hour.
"""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from _common import command_line, save
from matplotlib.figure import Figure

import jaxdelay as jd
from jaxdelay.models import Values

TARGET = 3.0  # Hz


class Balancing(jd.synapses.AbstractPlasticSynapse):
    """Near spikes strengthen it in either order, and each arrival weakens it.

    For uncorrelated spikes the two cancel when its target fires at `target` Hz.
    """

    target: float = TARGET
    learning_rate: float = 0.006
    tau: float = 20.0

    initial, learns = {"arrived": 0.0, "fired": 0.0}, True

    def decay(self, state: Values, elapsed: float) -> Values:
        return {name: state[name] * jnp.exp(-elapsed / self.tau) for name in self.initial}

    def on_pre(self, state: Values) -> tuple[Values, jax.Array]:
        surplus = state["fired"] - 2 * self.tau * self.target / 1000
        weight = jnp.maximum(state["weight"] + self.learning_rate * surplus, 0)
        return {"weight": weight, "arrived": state["arrived"] + 1}, state["weight"]

    def on_post(self, state: Values) -> Values:
        weight = state["weight"] + self.learning_rate * state["arrived"]
        return {"weight": weight, "fired": state["fired"] + 1}


def network(size: int, key: jax.Array) -> jd.Network:
    """Each neuron hears about 200 others. Weights are multiples of the leak of 10 nS."""
    exc, inh = range(size * 4 // 5), range(size * 4 // 5, size)
    kinds = {
        "exc": (exc, size, 0.03, jd.synapses.Static("g_exc")),
        "inh": (inh, inh, 0.3, jd.synapses.Static("g_inh")),
        "learning": (inh, exc, 0.0, Balancing("g_inh")),
    }
    projections = {}
    for name, part in zip(kinds, jax.random.split(key, 3), strict=True):
        sources, targets, weight, synapse = kinds[name]
        edges = jd.connect.with_probability(sources, targets, 200 / size, weights=weight, key=part)
        projections[name] = jd.Projection("cells", "cells", edges, synapse)
    # A constant 200 pA moves the resting potential from -60 to -40 mV.
    neuron = jd.neurons.ConductanceLIF(v_rest=-40.0, refractory=5.0)
    monitors = {
        "spikes": jd.monitors.Spikes("cells"),
        "rate": jd.monitors.PopulationRate("cells", 50.0, nodes=exc),
    }
    return jd.Network({"cells": jd.Population(neuron, size)}, projections, monitors, dt=0.1)


def draw(before: jd.Run, during: jd.Run) -> Figure:
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
    for axis, run, title in (axes[0], before, "before learning"), (axes[2], during, "at the end"):
        jd.plot.raster(run["spikes"], axis, nodes=range(50))
        axis.set(title=title, xlim=(run["spikes"].span[1] - 200, run["spikes"].span[1]))
    for run, name in (before, "no learning"), (during, "learning"):
        axes[1].semilogy(run["rate"].times / 1000, run["rate"].values, label=name)
    axes[1].axhline(TARGET, color="grey", linestyle=":", label="target")
    axes[1].set(xlabel="time (s)", ylabel="excitatory rate (Hz)")
    axes[1].legend()
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    size, duration = (1000, 3000.0) if options.quick else (10_000, 10_000.0)
    wiring, start = jax.random.split(jax.random.key(0))
    net = network(size, wiring)
    state = net.init(initial={"v": jax.random.uniform(start, size, minval=-60, maxval=-50)})
    before = jd.simulate(net.set(learning_rate=0.0), 300.0, state=state)
    during = jd.simulate(net, duration, state=before.state)
    print(f"Before learning: {before['rate'].values[-4:].mean():.1f} Hz")
    print(f"In the last second: {during['rate'].values[-20:].mean():.1f} Hz, target {TARGET} Hz")
    print(f"Mean learnt weight: {10 * np.mean(during.state['learning.weight']):.2f} nS")
    save(draw(before, during), options.output / "vogels_2011.png")


if __name__ == "__main__":
    main()
