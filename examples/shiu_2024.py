"""A whole fly brain of leaky neurons: stimulate some, silence others, and list who fires.

The model of Shiu et al. 2024 (Nature 634:210). Every neuron is alike, and a connection's weight is
its number of synapses, negative if its source releases GABA or glutamate. For the real brain, pass
FlyWire's table of connections and the root IDs of your neurons:

    python examples/shiu_2024.py --table connections.csv.gz --stimulate ID ID --silence ID

Without a table it runs on a random graph of the same size, which says nothing about flies.
"""

import argparse
import csv
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse
from _common import command_line, save
from matplotlib.figure import Figure

import jaxdelay as jd
from jaxdelay.models import Values

SYNAPSE, DELAY, REFRACTORY = 0.275, 1.8, 2.2  # mV, ms, ms


class Cell(jd.neurons.AbstractNeuron):
    """Unlike in `CurrentLIF`, a spike also clears the synaptic current `g`."""

    variables = ("v", "g")
    initial = {"v": -52.0}
    held = ("v", "g")

    def drift(self, state: Values, inputs: Values) -> Values:
        return {"v": (-52 - state["v"] + state["g"]) / 20, "g": -state["g"] / 5}

    def step(self, state: Values, inputs: Values, dt: float, is_refractory: jax.Array) -> Values:
        """The exact solution of `drift`."""
        slow, fast = jnp.exp(-dt / 20), jnp.exp(-dt / 5)
        v = -52 + (state["v"] + 52) * slow + state["g"] * (slow - fast) / 3
        return {"v": v, "g": state["g"] * fast}

    def threshold(self, state: Values) -> jax.Array:
        return state["v"] + 45

    def reset(self, state: Values) -> Values:
        return {"v": jnp.asarray(-52.0), "g": jnp.zeros(())}


def flywire(path: Path) -> jd.Connectome:
    """Signed counts. A neuron inhibits if most of its synapses have an inhibitory `nt_type`."""
    every = jd.load_connectome(path, 0.0, weights="syn_count")
    inhibitory = jd.load_connectome(
        path, 0.0, weights="syn_count", where={"nt_type": ["GABA", "GLUT"]}
    )
    counts = scipy.sparse.csr_array(every.weights)
    signs = np.where(inhibitory.weights.sum(0) > counts.sum(0) / 2, -1, 1)
    return jd.Connectome(counts * signs, labels=every.labels)


def synthetic(size: int, count: int) -> jd.Connectome:
    """Random pairs, with skewed numbers of partners and of synapses, and made-up IDs."""
    rng = np.random.default_rng(0)
    shares = rng.lognormal(0, 1, size)
    sources = np.repeat(np.arange(size), rng.multinomial(count, shares / shares.sum()))
    signs = np.where(rng.random(size) < 0.6, 1, -1)
    signs[:20] = 1
    counts = np.ceil(2 * rng.pareto(1.6, count)).clip(1, 200) * signs[sources]
    matrix = scipy.sparse.csr_array((counts, (rng.integers(size, size=count), sources)), [size] * 2)
    return jd.Connectome(matrix, labels=10**17 + np.arange(size))


def network(brain: jd.Connectome, stimulated: list[int], rate: float, ms: float) -> jd.Network:
    """Each stimulated neuron is never refractory, and fires with a Poisson source of its own."""
    refractory = np.full(brain.size, REFRACTORY)
    refractory[stimulated] = 0
    cell = Cell(refractory=refractory)
    net = jd.Network.from_connectome(
        brain, cell, jd.synapses.Static("g"), delays=DELAY, weight_scale=SYNAPSE, dt=0.1
    )
    light = jd.Population(jd.neurons.Poisson(rate), len(stimulated))
    edges = jd.Edges(np.arange(len(stimulated)), stimulated, weights=250 * SYNAPSE)
    stimulus = jd.Projection("light", "nodes", edges, jd.synapses.Static("v"))
    return jd.Network(
        {**net.populations, "light": light},
        {**net.projections, "stimulus": stimulus},
        {"count": jd.monitors.SpikeCount("nodes", ms)},
        dt=0.1,
    )


def rates_of(net: jd.Network, ms: float, trials: int) -> np.ndarray:
    """Rates in Hz, [trial, neuron]. Every network gets the same trains of stimuli."""

    def trial(key: jax.Array) -> jax.Array:
        return jd.simulate(net, ms, key=key)["count"].values[0] * 1000 / ms

    return np.asarray(jax.vmap(trial)(jax.random.split(jax.random.key(0), trials)))


def draw(rates: dict[str, np.ndarray], order: np.ndarray, title: str) -> Figure:
    figure, axis = plt.subplots(figsize=(7, 3.6), layout="constrained")
    for name, values in rates.items():
        axis.plot(values.mean(0)[order], ".", markersize=4, label=name)
    axis.set(xlabel="neurons that fire, by intact rate", ylabel="rate (Hz)", title=title)
    axis.legend()
    return figure


def arguments() -> argparse.Namespace:
    parser = command_line(__doc__)
    parser.add_argument("--table", type=Path, help="pre_root_id, post_root_id, syn_count, nt_type")
    parser.add_argument("--stimulate", nargs="+", default=[], metavar="ID")
    parser.add_argument("--silence", nargs="+", default=[], metavar="ID")
    parser.add_argument("--rate", type=float, default=150.0, help="of the stimulus, in Hz")
    parser.add_argument("--trials", type=int, help="of one second each; 30 by default")
    options = parser.parse_args()
    if options.table and not options.stimulate:
        parser.error("with --table, name the neurons to --stimulate")
    if options.trials is not None and options.trials < 1:
        parser.error("--trials must be 1 or more")
    return options


def main() -> None:
    options = arguments()
    size, count, ms, trials = (2000, 2e5, 200.0, 3) if options.quick else (138_000, 15e6, 1e3, 30)
    trials, stimulated, silenced = options.trials or trials, options.stimulate, options.silence
    if options.table:
        brain, title = flywire(options.table), options.table.name
    else:
        print("No --table was given, so this is a SYNTHETIC graph with made-up IDs, and no fly.")
        brain, title = synthetic(size, int(count)), "synthetic graph"
        if not stimulated:
            stimulated, silenced = brain.labels[:20], silenced or brain.labels[:5]
    places = {label: place for place, label in enumerate(brain.labels)}
    if unknown := [label for label in (*stimulated, *silenced) if label not in places]:
        raise SystemExit(f"No neuron has the ID {unknown[0]}. Use IDs of the table's own release.")
    print(f"{brain.size} neurons, {len(stimulated)} stimulated and {len(silenced)} silenced")

    net = network(brain, sorted({places[label] for label in stimulated}), options.rate, ms)
    rates = {"intact": rates_of(net, ms, trials)}
    if silenced:
        rates["silenced"] = rates_of(net.silence(list(silenced), population="nodes"), ms, trials)

    order = np.argsort(-rates["intact"].mean(0), kind="stable")
    order = order[sum(rates.values()).any(0)[order]]
    columns = {}
    for name, values in rates.items():
        columns |= {f"{name}_hz": values.mean(0), f"{name}_sd": values.std(0)}
    rows = [[brain.labels[n], *(f"{c[n]:.2f}" for c in columns.values())] for n in order]
    print(f"{len(rows)} neurons fire in {trials} trials. The most active of those not stimulated:")
    for row in [["id", *columns], *[row for row in rows if row[0] not in stimulated][:10]]:
        print(f"{row[0]:20}" + "".join(f"{cell:>13}" for cell in row[1:]))
    save(draw(rates, order, title), options.output / "shiu_2024.png")
    with (options.output / "shiu_2024.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", *columns], *rows])
    print(f"Saved {file.name}")


if __name__ == "__main__":
    main()
