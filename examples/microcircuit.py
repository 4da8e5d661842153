"""The cortical microcircuit of Potjans and Diesmann (2014), Cereb. Cortex 24:785.

At full scale it has 77,169 neurons and 3e8 synapses, each with its own weight and delay, and
building it takes about 16 GB of memory. A smaller `--scale` has fewer neurons with as many inputs
each. They then share more of their inputs, so the rates move away from the published ones.
"""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import matplotlib.pyplot as plt
import numpy as np
from _common import command_line, save
from matplotlib.figure import Figure

import jaxdelay as jd

NAMES = ("L2/3 E", "L2/3 I", "L4 E", "L4 I", "L5 E", "L5 I", "L6 E", "L6 I")
SIZES = np.array([20683, 5834, 21915, 5479, 4850, 1065, 14395, 2948])
# The chance that a pair is connected, as [target, source].
CHANCES = np.array(
    [
        [0.1009, 0.1689, 0.0437, 0.0818, 0.0323, 0.0, 0.0076, 0.0],
        [0.1346, 0.1371, 0.0316, 0.0515, 0.0755, 0.0, 0.0042, 0.0],
        [0.0077, 0.0059, 0.0497, 0.1350, 0.0067, 0.0003, 0.0453, 0.0],
        [0.0691, 0.0029, 0.0794, 0.1597, 0.0033, 0.0, 0.1057, 0.0],
        [0.1004, 0.0622, 0.0505, 0.0057, 0.0831, 0.3726, 0.0204, 0.0],
        [0.0548, 0.0269, 0.0257, 0.0022, 0.0600, 0.3158, 0.0086, 0.0],
        [0.0156, 0.0066, 0.0211, 0.0166, 0.0572, 0.0197, 0.0396, 0.2252],
        [0.0364, 0.0010, 0.0034, 0.0005, 0.0277, 0.0080, 0.0658, 0.1443],
    ]
)
BACKGROUND_HZ = 8.0 * np.array([1600, 1500, 2100, 1900, 2000, 1900, 2900, 2100])
WEIGHT = 87.8e-3 * 40  # 87.8 pA across 40 MOhm, in mV
DT = 0.1
# The mean rates in Hz that NEST's version of the model gives at full scale.
PUBLISHED = np.array([0.903, 2.965, 4.414, 5.876, 7.569, 8.633, 1.105, 7.829])


def random_edges(sizes: np.ndarray, scale: float) -> jd.Edges:
    """A fixed number of synapses for each pair of populations, in order of source."""
    totals = np.rint(scale * np.log1p(-CHANCES) / np.log1p(-1 / np.outer(SIZES, SIZES)))
    rng, firsts = np.random.default_rng(0), np.cumsum(sizes) - sizes
    # The synapses from each neuron onto each population, as [neuron, population].
    counts = np.vstack(
        [
            rng.multinomial(totals[:, s].astype(int), np.full(n, 1 / n)).T
            for s, n in enumerate(sizes)
        ]
    )
    starts = np.concatenate([[0], np.cumsum(counts.sum(axis=1))])
    sources, targets = np.empty((2, starts[-1]), np.int32)
    weights, delays = np.empty((2, starts[-1]), np.float32)

    def fill(group: int, neurons: np.ndarray, rng: np.random.Generator) -> None:
        """Draws the synapses that leave some consecutive `neurons` of population `group`."""
        part = slice(starts[neurons[0]], starts[neurons[-1] + 1])
        onto = np.repeat(np.tile(np.arange(8), len(neurons)), counts[neurons].ravel())
        sources[part] = np.repeat(neurons, counts[neurons].sum(axis=1))
        targets[part] = firsts[onto] + rng.random(len(onto)) * sizes[onto]
        weight, delay = (-4 * WEIGHT, 0.75) if group % 2 else (WEIGHT, 1.5)
        doubled = np.where((group == 2) & (onto == 0), 2, 1)  # from L4 E to L2/3 E
        weights[part] = weight * doubled * rng.normal(1, 0.1, len(onto))
        drawn = rng.normal(delay, delay / 2, len(onto))
        while len(short := np.flatnonzero(drawn < DT / 2)):
            drawn[short] = rng.normal(delay, delay / 2, len(short))
        delays[part] = np.maximum(drawn, DT)

    jobs = [
        (group, neurons, rng.spawn(1)[0])
        for group, (first, size) in enumerate(zip(firsts, sizes, strict=True))
        for neurons in np.array_split(first + np.arange(size), math.ceil(size / 200))
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda job: fill(*job), jobs))
    return jd.Edges(sources, targets, weights, delays)


def build(sizes: np.ndarray, scale: float) -> jd.Network:
    """All eight populations as one, since their neurons are alike."""
    # The refractory time counts the step of the spike, so this holds a neuron for 2 ms.
    neuron = jd.neurons.CurrentLIF(10.0, -65.0, -50.0, -65.0, 0.5, 0.5, refractory=2 + DT)
    background = jd.noise.Poisson(WEIGHT, np.repeat(BACKGROUND_HZ, sizes))
    # Both kinds of current decay alike, so one variable takes both.
    synapses = jd.Projection(
        "cells", "cells", random_edges(sizes, scale), jd.synapses.Static("i_exc")
    )
    return jd.Network(
        {"cells": jd.Population(neuron, sizes.sum(), noise={"i_exc": background})},
        {"local": synapses},
        {"spikes": jd.monitors.Spikes("cells")},
        dt=DT,
    )


def draw(spikes: jd.SpikeRecording, sizes: np.ndarray, rates: np.ndarray) -> Figure:
    """The first 400 ms of about 2,000 neurons, and the rates beside the published ones."""
    figure, (raster, bars) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
    every, groups = max(sizes.sum() // 2000, 1), np.repeat(np.arange(8), sizes)
    shown = (spikes.indices % every == 0) & (spikes.times < spikes.span[0] + 400)
    colours = np.where(groups[spikes.indices[shown]] % 2, "C3", "C0")
    raster.scatter(spikes.times[shown], spikes.indices[shown], 1, colours, linewidths=0)
    raster.set_yticks(np.cumsum(sizes) - sizes / 2, NAMES)
    raster.set(xlabel="time (ms)", ylim=(sizes.sum(), 0))
    bars.barh(NAMES, rates, color=["C0", "C3"] * 4)
    bars.plot(PUBLISHED, NAMES, "k|", markersize=18, label="published")
    bars.set(xlabel="rate (Hz)", ylim=(7.5, -0.5))
    bars.legend()
    return figure


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--scale", type=float, default=0.1, help="1 is the full model")
    parser.add_argument("--duration", type=float, default=1000.0, help="of each run, in ms")
    options = parser.parse_args()
    scale, duration = (0.02, 200.0) if options.quick else (options.scale, options.duration)
    sizes = np.maximum(np.rint(scale * SIZES), 1).astype(int)

    start = time.perf_counter()
    net = build(sizes, scale)
    potentials = np.random.default_rng(1).normal(-63.5, 5.0, sizes.sum())
    state = net.init(key=jax.random.key(0), initial={"v": potentials})
    built = time.perf_counter()
    settled = jd.simulate(net, duration, state=state)
    prepared = time.perf_counter()
    run = jd.simulate(net, duration, state=settled.state)
    jax.block_until_ready(run.state)
    pace = (time.perf_counter() - prepared) * 1e3 / duration

    count = len(net.projections["local"].edges.sources)
    print(f"{sizes.sum():,} neurons and {count:,} synapses, built in {built - start:.1f} s")
    print(f"First run, which also arranges the synapses and compiles: {prepared - built:.1f} s")
    print(f"Speed: {pace:.3f} s per model second, {run.engine} on {jax.devices()[0].device_kind}")
    spikes, groups = run["spikes"], np.repeat(np.arange(8), sizes)
    rates = np.bincount(groups, spikes.counts) / sizes * 1e3 / duration
    for name, rate, published in zip(NAMES, rates, PUBLISHED, strict=True):
        print(f"{name}: {rate:.2f} Hz, published {published:.2f}")

    save(draw(spikes, sizes, rates), options.output / "microcircuit.png")


if __name__ == "__main__":
    main()
