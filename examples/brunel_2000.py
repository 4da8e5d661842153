"""The four regimes of a sparse network of excitatory and inhibitory neurons.

Model A of Brunel 2000 (J. Comput. Neurosci. 8:183): 12,500 leaky neurons and 15.6 million
synapses. The regime depends on `g`, the strength of inhibition over that of excitation, and on
`eta`, the background rate over the one that would just reach threshold. Each simulated rate is
printed beside the mean-field rate, which assumes asynchronous firing.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np
from _common import command_line, save
from matplotlib.figure import Figure
from scipy import integrate, optimize, special

import jaxdelay as jd

TAU, REFRACTORY, DELAY = 20.0, 2.0, 1.5  # ms
THRESHOLD, RESET, JUMP = 20.0, 10.0, 0.1  # mV
REGIMES = {  # g, eta
    "synchronous regular": (3.0, 2.0),
    "fast oscillation": (6.0, 4.0),
    "asynchronous irregular": (5.0, 2.0),
    "slow oscillation": (4.5, 0.9),
}


def network(size: int, key: jax.Array) -> jd.Network:
    """Each neuron hears a tenth of the population, of which the first four fifths excite."""
    # The neuron is held for one step less than `refractory`.
    neuron = jd.neurons.LIF(TAU, 0.0, THRESHOLD, RESET, refractory=REFRACTORY + 0.1)
    groups = {"excitation": range(size * 4 // 5), "inhibition": range(size * 4 // 5, size)}
    projections = {}
    for (name, sources), part in zip(groups.items(), jax.random.split(key), strict=True):
        edges = jd.connect.fixed_in_degree(
            sources, size, len(sources) // 10, weights=JUMP, delays=DELAY, key=part
        )
        synapse = jd.synapses.Static("v", before_threshold=True)
        projections[name] = jd.Projection("cells", "cells", edges, synapse)
    return jd.Network(
        {"cells": jd.Population(neuron, size, noise=jd.noise.Poisson(JUMP, rate=0.0))},
        projections,
        {"spikes": jd.monitors.Spikes("cells"), "rate": jd.monitors.PopulationRate("cells", 0.5)},
        dt=0.1,
    )


def background(eta: float) -> float:
    """The summed rate of a neuron's external inputs, in Hz."""
    return 1000 * eta * THRESHOLD / (JUMP * TAU)


def mean_field_rate(size: int, g: float, eta: float) -> float:
    """The rate in Hz at which a neuron fires if all its inputs fire at that rate, at random."""

    def surplus(rate: float) -> float:
        exciting, inhibiting = 0.08 * size * rate + background(eta), 0.02 * size * rate
        mean = JUMP * (exciting - g * inhibiting) * TAU / 1000
        spread = JUMP * np.sqrt((exciting + g**2 * inhibiting) * TAU / 1000)
        limits = (mean - THRESHOLD) / spread, (mean - RESET) / spread
        passage = TAU * np.sqrt(np.pi) * integrate.quad(special.erfcx, *limits)[0]
        return 1000 / (REFRACTORY + passage) - rate

    return optimize.brentq(surplus, 0, 1000 / REFRACTORY)


def draw(runs: dict[str, jd.Run]) -> Figure:
    figure, axes = plt.subplots(2, 4, figsize=(13, 4.4), sharex="col", layout="constrained")
    for (name, run), (top, bottom) in zip(runs.items(), axes.T, strict=True):
        jd.plot.raster(run["spikes"], top, nodes=range(50))
        top.set(title="{}\ng = {:g}, eta = {:g}".format(name, *REGIMES[name]), xlabel="")
        bottom.plot(run["rate"].times, run["rate"].values, linewidth=0.8)
        end, shown = run["spikes"].span[1], 200 if name == "slow oscillation" else 100
        bottom.set(xlabel="time (ms)", ylabel="rate (Hz)", xlim=(end - shown, end), ylim=0)
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    size, duration = (2500, 200.0) if options.quick else (12_500, 1000.0)
    wiring, noise = jax.random.split(jax.random.key(0))
    net, runs = network(size, wiring), {}
    print(f"{'':24}rate (Hz)  mean field  CV of intervals  peak (Hz)")
    for name, (g, eta) in REGIMES.items():
        regime = net.set({"inhibition.weights": -g * JUMP, "noise.rate": background(eta)})
        runs[name] = run = jd.simulate(regime, duration, transient=100.0, key=noise)
        rate, theory = run["rate"].values.mean(), mean_field_rate(size, g, eta)
        variations = jd.analysis.interval_cv(run["spikes"])
        cv = np.nanmean(variations) if np.isfinite(variations).any() else np.nan
        peak = jd.analysis.peak_frequency(run["rate"].values, 0.5, segment=200.0)
        print(f"{name:24}{rate:9.1f}{theory:12.1f}{cv:17.2f}{peak:11.1f}")
    save(draw(runs), options.output / "brunel_2000.png")


if __name__ == "__main__":
    main()
