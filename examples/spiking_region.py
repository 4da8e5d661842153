"""A connectome of rate nodes, with its best connected region replaced by spiking neurons.

The other regions' rates set the rate of the neurons' Poisson input, and the neurons' spikes reach
the other regions, both after the delays of the tracts. A pulse into the region's closest partner
shows the way in, and a later pulse into the neurons the way out. The rate model is an illustration.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np
from _common import command_line, save
from jax import Array
from matplotlib.figure import Figure

import jaxdelay as jd

SPEED, TAU_SYNAPSE = 3.0, 5.0  # mm/ms, ms
INWARD, OUTWARD, PULSE, DURATION = 200.0, 400.0, 60.0, 600.0  # ms


class Region(jd.models.AbstractModel):
    """A rate in Hz. Spikes make `heard` jump, which turns them into one more incoming rate."""

    tau: float = 10.0

    variables = ("rate", "heard")
    inputs = ("drive",)
    outputs = ("rate",)

    def drift(self, state: dict[str, Array], inputs: dict[str, Array]) -> dict[str, Array]:
        goal = 100 * jax.nn.sigmoid((inputs["drive"] + state["heard"] - 70) / 25)
        return {"rate": (goal - state["rate"]) / self.tau, "heard": -state["heard"] / TAU_SYNAPSE}


def network(connectome: jd.Connectome, hub: int, size: int) -> tuple[jd.Network, int]:
    """The hybrid network, and the index among the rate nodes of the hub's closest partner."""
    others = np.delete(np.arange(connectome.size), hub)
    rest, delays = connectome.select(others), connectome.lengths / SPEED
    into, out_of = connectome.weights[hub, others], connectome.weights[others, hub]
    senders, hearers, partner = np.flatnonzero(into), np.flatnonzero(out_of), int(into.argmax())
    inward = jd.connect.all_to_all(
        senders,
        size,
        weights=np.repeat(into[senders], size),
        delays=np.repeat(delays[hub, others][senders], size),
    )
    # With this jump, the mean of `heard` is the tract's weight times the neurons' rate in Hz.
    outward = jd.connect.all_to_all(
        size,
        hearers,
        weights=np.tile(out_of[hearers], size) * 1000 / (size * TAU_SYNAPSE),
        delays=np.tile(delays[others, hub][hearers], size),
    )
    local = jd.connect.with_probability(
        size, size, 0.1, weights=-20 / size, delays=1.0, key=jax.random.key(1)
    )
    onto_partner = 1.0 * (np.arange(rest.size) == partner)
    populations = {
        "regions": jd.Population(
            Region(),
            rest.size,
            stimuli={"first": jd.stimuli.Pulse(100.0, INWARD, PULSE, weights=onto_partner)},
            labels=rest.labels,
        ),
        "afferents": jd.Population(jd.neurons.Poisson(), size),
        "cells": jd.Population(
            jd.neurons.LIF(v_reset=10.0, refractory=2.0),
            size,
            noise=jd.noise.Poisson(0.5, rate=1200.0),
            stimuli={"second": jd.stimuli.Pulse(30.0, OUTWARD, PULSE)},
        ),
    }
    tracts, static = jd.Edges.from_connectome(rest, SPEED), jd.synapses.Static
    projections = {
        "tracts": jd.Projection("regions", "regions", tracts, jd.couplings.Linear(1.0)),
        "inward": jd.Projection("regions", "afferents", inward, jd.couplings.Linear(40.0)),
        "relay": jd.Projection(
            "afferents", "cells", jd.connect.one_to_one(size, size, weights=0.8), static("v")
        ),
        "local": jd.Projection("cells", "cells", local, static("v")),
        "outward": jd.Projection("cells", "regions", outward, static("heard")),
    }
    monitors = {
        "regions": jd.monitors.Sample("regions.rate", period=2.0),
        "cells": jd.monitors.PopulationRate("cells", period=2.0),
        "spikes": jd.monitors.Spikes("cells"),
    }
    return jd.Network(populations, projections, monitors, dt=0.1), partner


def draw(run: jd.Run, partner: int) -> Figure:
    figure, (raster, cells, regions) = plt.subplots(
        3, figsize=(8, 5.5), sharex=True, layout="constrained"
    )
    jd.plot.raster(run["spikes"], raster, nodes=range(50)).set(xlabel="")
    cells.plot(run["cells"].times, run["cells"].values)
    cells.set(ylabel="neurons (Hz)")
    regions.plot(run["regions"].times, run["regions"].values, color="0.7", linewidth=0.5)
    regions.plot(run["regions"].times, run["regions"].values[:, partner], label="closest partner")
    regions.set(xlabel="time (ms)", ylabel="regions (Hz)")
    regions.legend(frameon=False)
    for onset, ax in ((INWARD, regions), (OUTWARD, cells)):
        ax.axvspan(onset, onset + PULSE, color="C1", alpha=0.15)
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    connectome, size = jd.datasets.load_subject(0).connectome, 1000
    if options.quick:
        connectome, size = connectome.select(range(24)), 200
    connectome = connectome.symmetrise().threshold(density=0.3).normalise("row")
    hub = int(connectome.weights.sum(axis=0).argmax())
    net, partner = network(connectome, hub, size)
    run = jd.simulate(net, DURATION, key=jax.random.key(0), engine="xla")

    def change(rates: Array, onset: float) -> str:
        since = run["cells"].times - onset
        before, after = (rates[abs(since - middle) < 30].mean() for middle in (-30, 45))
        return f"from {before:.1f} to {after:.1f} Hz"

    print(f"{connectome.labels[hub]} spikes; its partner is {run['regions'].labels[partner]}")
    print(f"Pulse into the partner: the neurons go {change(run['cells'].values, INWARD)}")
    rates = run["regions"].values[:, partner]
    print(f"Pulse into the neurons: the partner goes {change(rates, OUTWARD)}")
    save(draw(run, partner), options.output / "spiking_region.png")


if __name__ == "__main__":
    main()
