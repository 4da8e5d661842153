"""A reward that comes a second late finds the one synapse that earned it.

The network and rule of Izhikevich 2007 (Cereb. Cortex 17:2443). STDP does not change a weight, but
leaves a tag that fades within seconds. The weight changes by the tag times the dopamine present.

The paper waits an hour for the chosen synapse's neurons to fire in order by chance. Here the
neurons of 20 synapses are made to, three times running, once in every 20 s and each pair at a time
of its own. Only the first pair's spikes are followed by dopamine, 0.5 to 1.5 s later.
"""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from _common import command_line, save
from matplotlib.figure import Figure

import jaxdelay as jd
from jaxdelay.models import Values

DT, TRIAL = 1.0, 20_000.0  # ms
PAIRS, STRONGEST = 20, 4.0


class Cell(jd.neurons.AbstractNeuron):
    """Izhikevich's neuron in the paper's steps, with a `trace` of its last spike.

    What arrives is a `current` that lasts for one step.
    """

    a: float
    d: float

    variables = ("v", "u", "current", "trace")
    initial = {"v": -65.0, "u": -13.0}

    def drift(self, state: Values, inputs: Values) -> Values:
        v, u = state["v"], state["u"]
        return {
            "v": (0.04 * v + 5) * v + 140 - u + state["current"],
            "u": self.a * (0.2 * v - u),
            "current": -state["current"] / DT,
            "trace": -state["trace"] / 20,
        }

    def step(self, state: Values, inputs: Values, dt: float, is_refractory: jax.Array) -> Values:
        for name, share in ("v", 0.5), ("v", 0.5), ("u", 1), ("current", 1), ("trace", 1):
            state = {**state, name: state[name] + share * dt * self.drift(state, inputs)[name]}
        return state

    def threshold(self, state: Values) -> jax.Array:
        return state["v"] - 30

    def reset(self, state: Values) -> Values:
        return {"v": jnp.asarray(-65.0), "u": state["u"] + self.d, "trace": jnp.asarray(0.1)}


class Tagged(jd.synapses.AbstractPlasticSynapse):
    """STDP changes the `tag`, and dopamine turns the tag into weight."""

    initial, learns = {"tag": 0.0}, True
    reads = ("pre.trace", "post.trace", "dopamine.v")

    def on_pre(self, state: Values) -> tuple[Values, jax.Array]:
        return {"tag": state["tag"] - 1.5 * state["post.trace"]}, state["weight"]

    def on_post(self, state: Values) -> Values:
        return {"tag": state["tag"] + state["pre.trace"]}

    def drift(self, state: Values) -> Values:
        weight, slope = state["weight"], state["tag"] * state["dopamine.v"] / 10
        return {
            "weight": jnp.clip(slope, -weight / DT, (STRONGEST - weight) / DT),
            "tag": -state["tag"] / 1000,
        }


def network(size: int, trials: int) -> tuple[jd.Network, np.ndarray]:
    """The network, and the synapses whose neurons are paired. The first of them is rewarded."""
    rng, exc, degree = np.random.default_rng(0), size * 4 // 5, size // 10
    targets = np.array(
        [
            rng.choice(np.setdiff1d(range(size if n < exc else exc), n), degree, replace=False)
            for n in range(size)
        ]
    )
    sources = np.repeat(np.arange(size), degree).reshape(size, degree)
    # Neuron n is paired with neuron PAIRS + n, which becomes its first target.
    for n in range(PAIRS):
        targets[n, targets[n] == PAIRS + n] = targets[n, 0]
        targets[n, 0] = PAIRS + n
    times = TRIAL * np.arange(trials) + rng.integers(1000, 18_000, (PAIRS, trials))
    rewards = times[0] + rng.integers(500, 1500, trials)
    pulse_times = np.concatenate([times, times + 5])[..., None] - [200, 100, 0]
    pulses = pulse_times.ravel(), np.repeat(range(2 * PAIRS), 3 * trials)

    is_exc = np.arange(size) < exc
    cell = Cell(a=np.where(is_exc, 0.02, 0.1), d=np.where(is_exc, 8.0, 2.0))
    # Dopamine decays like the potential of a leaky neuron that never fires.
    dopamine = jd.neurons.LIF(tau=200.0, v_rest=0.002, v_threshold=1e9)
    populations = {
        # The noise has the variance of the paper's current, which is uniform over a range of 13.
        "cells": jd.Population(cell, size, noise={"current": 13 / np.sqrt(12)}),
        "dopamine": jd.Population(dopamine, 1),
        "pulses": jd.Population(jd.neurons.SpikeTimes(*pulses), 2 * PAIRS),
        "rewards": jd.Population(jd.neurons.SpikeTimes(rewards, np.zeros(trials)), 1),
    }
    exciting = jd.Edges(sources[:exc].ravel(), targets[:exc].ravel(), 1.0, DT)
    inhibiting = jd.Edges(sources[exc:].ravel(), targets[exc:].ravel(), -1.0, DT)
    pairing = jd.connect.one_to_one(2 * PAIRS, 2 * PAIRS, weights=100.0)
    current = jd.synapses.Static("current")
    projections = {
        "exc": jd.Projection("cells", "cells", exciting, Tagged("current")),
        "inh": jd.Projection("cells", "cells", inhibiting, current),
        "pairing": jd.Projection("pulses", "cells", pairing, current),
        "release": jd.Projection(
            "rewards", "dopamine", jd.Edges([0], [0], 0.5), jd.synapses.Static()
        ),
    }
    paired = degree * np.arange(PAIRS)
    monitors = {
        "weight": jd.monitors.Sample("exc.weight", 100.0, nodes=paired),
        "tag": jd.monitors.Sample("exc.tag", 100.0, nodes=paired[:1]),
        "dopamine": jd.monitors.Sample("dopamine.v", 100.0),
        "rate": jd.monitors.PopulationRate("cells", TRIAL),
    }
    return jd.Network(populations, projections, monitors, dt=DT), paired


def draw(run: jd.Run) -> Figure:
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.4), layout="constrained")
    seconds, weights = run["weight"].times / 1000, run["weight"].values
    for name in ("tag", "dopamine"):
        left.plot(seconds[:400], run[name].values[:400], label=name)
    left.set(xlabel="time (s)", title="the rewarded synapse, two trials")
    left.legend()
    middle.plot(seconds, weights[:, 1:], color="grey", linewidth=0.6)
    middle.plot(seconds, weights[:, 0], color="C3")
    middle.set(xlabel="time (s)", ylabel="weight", title="paired synapses; red is rewarded")
    right.hist(run.state["exc.weight"], np.linspace(0, STRONGEST, 41), log=True, color="grey")
    right.axvline(weights[-1, 0], color="C3")
    right.set(xlabel="final weight", ylabel="synapses", title="all excitatory synapses")
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    size, trials = 100 if options.quick else 1000, 5
    net, paired = network(size, trials)
    run = jd.simulate(net, trials * TRIAL, key=jax.random.key(0))
    weights = np.asarray(run.state["exc.weight"])
    print(
        f"{trials} rewards, at a mean rate of {run['rate'].values.mean():.1f} Hz. Weights from 1:"
    )
    print(f"Rewarded: {weights[paired[0]]:.2f}")
    for name, group in ("Paired only", weights[paired[1:]]), ("Others", np.delete(weights, paired)):
        print(f"{name}: mean {group.mean():.2f}, largest {group.max():.2f}")
    save(draw(run), options.output / "izhikevich_2007.png")


if __name__ == "__main__":
    main()
