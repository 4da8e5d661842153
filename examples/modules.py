"""Three unlike modules in a loop: fits the first one's frequency from what the last one shows.

Oscillators drive spiking neurons through graded ports. Their spikes reach a step function, whose
smoothed rates feed back. One process runs it as one network. For two, start both of these:

    python examples/modules.py --coordinator 127.0.0.1:7799 --processes 2 --rank 1 &
    python examples/modules.py --coordinator 127.0.0.1:7799 --processes 2 --rank 0

Under `mpirun`, pass only `--coordinator`. Under SLURM, pass only `--cluster`.
"""

import argparse
import os

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from _common import command_line, save
from jax import Array
from matplotlib.figure import Figure

import jaxdelay as jd
from jaxdelay.modules import AbstractStepper, Module, Pattern, connect, place

DT, DURATION, REGIONS = 0.5, 120.0, 4
FREQUENCY = "cortex/nodes.omega"


class Readout(AbstractStepper):
    """Smooths the spikes that arrive, and lets each channel inhibit the others."""

    tau: float = 10.0

    variables = ("rate",)
    inputs = ("arrivals",)

    def step(self, state: dict, inputs: dict, dt: float) -> dict:
        rate = state["rate"]
        return {"rate": rate + inputs["arrivals"] - dt * (rate + 0.2 * rate.mean()) / self.tau}


def build(neurons: int) -> jd.Network:
    """The loop, with `neurons` for each region."""
    ring = jd.Connectome(np.roll(np.eye(REGIONS), 1, 0), np.full((REGIONS, REGIONS), 9.0))
    cortex = jd.Network.from_connectome(
        ring, jd.models.SupHopf(a=0.1, omega=0.12), jd.couplings.Linear(0.02), noise=0.002, dt=DT
    )
    count = REGIONS * neurons
    lif = jd.neurons.LIF(
        tau=5.0, v_rest=np.resize(np.linspace(0.4, 1.2, neurons), count), v_threshold=1.0
    )
    cells = jd.Network({"cells": jd.Population(lif, count, noise=0.05)}, dt=DT)
    readout = jd.Network({"channels": jd.Population(Readout(), REGIONS)}, dt=DT)

    regions, grid = f"[0:{REGIONS}]", f"[0:{REGIONS}][0:{neurons}]"
    cortex_in, cortex_out = f"/cortex/in{regions}", f"/cortex/out{regions}"
    relay_in, relay_out = f"/relay/in{grid}", f"/relay/out{grid}"
    readout_in, readout_out = f"/readout/in{regions}", f"/readout/out{regions}"
    modules = {
        "cortex": Module(cortex, inputs={cortex_in: "x"}, outputs={cortex_out: "x"}),
        "relay": Module(cells, inputs={relay_in: "drive"}, spike_outputs={relay_out: "cells"}),
        "readout": Module(
            readout, spike_inputs={readout_in: "arrivals"}, outputs={readout_out: "rate"}
        ),
    }
    cell, region = np.arange(count), np.arange(count) // neurons
    patterns = {
        "drive": Pattern.from_arrays(cortex_out, relay_in, region, cell, weights=3.0, delays=4.0),
        "spikes": Pattern.from_arrays(
            relay_out, readout_in, cell, region, weights=1 / neurons, delays=4.0, fan_in=True
        ),
        "feedback": Pattern(readout_out, cortex_in, weights=-0.002, delays=5.0),
    }
    return connect(modules, patterns, {"rates": jd.monitors.Sample("/readout/out/*", period=1.0)})


def rates(system: jd.Network, key: Array) -> Array:
    start = system.init(key=key, initial={"x": 0.3, "y": 0.0})
    return jd.simulate(system, DURATION, state=start)["rates"].values


def squared_error(system: jd.Network, key: Array, recorded: Array) -> Array:
    return jnp.mean((rates(system, key) - recorded) ** 2)


def join(options: argparse.Namespace) -> None:
    """Finds the other processes. It must come before JAX computes anything."""
    if options.cluster:
        jax.distributed.initialize()
    elif options.coordinator:
        address = options.coordinator
        jax.distributed.initialize(
            address, options.processes, options.rank, coordinator_bind_address=address
        )


def draw(fit: jd.Fit, traces: dict[str, np.ndarray]) -> Figure:
    figure, (losses, series) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    jd.plot.loss_curve(fit, losses)
    for label, values in traces.items():
        series.plot(1 + np.arange(len(values)), values[:, 0], label=label)
    series.set(xlabel="time (ms)", ylabel="first channel of the readout")
    series.legend(frameon=False)
    return figure


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--coordinator", help="host:port of process 0")
    size, rank = os.getenv("OMPI_COMM_WORLD_SIZE", "2"), os.getenv("OMPI_COMM_WORLD_RANK", "0")
    parser.add_argument("--processes", type=int, default=size, help="how many there are")
    parser.add_argument("--rank", type=int, default=rank, help="which one this is, from 0")
    parser.add_argument("--cluster", action="store_true", help="let JAX ask the launcher")
    options = parser.parse_args()
    join(options)
    neurons, steps = (8, 40) if options.quick else (50, 80)

    truth, count = build(neurons), jax.device_count()
    if count > 1:
        truth = place(truth, {"cortex": 0, "relay": 1, "readout": 2 % count})
    guess = truth.set({FREQUENCY: 0.1})
    seen, unseen = jax.random.split(jax.random.key(0))
    recorded = np.asarray(rates(truth, seen))
    fit = jd.fit(
        squared_error,
        guess,
        {FREQUENCY: jd.Positive()},
        optimizer=optax.adam(optax.cosine_decay_schedule(0.02, steps)),
        steps=steps,
        key=unseen,
        data=recorded,
        progress=jax.process_index() == 0,
    )
    traces = {"recorded": recorded}
    for label, system in (("guess", guess), ("fitted", fit.network)):
        traces[label] = np.asarray(rates(system, unseen))
    if jax.process_index() == 0:
        true, first, fitted = (float(net.get(FREQUENCY)) for net in (truth, guess, fit.network))
        print(f"Processes: {jax.process_count()}, devices: {count}")
        print(f"Frequency in rad/ms: true {true:.4f}, guess {first:.4f}, fitted {fitted:.4f}")
        save(draw(fit, traces), options.output / "modules.png")


if __name__ == "__main__":
    main()
