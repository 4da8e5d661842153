"""Recovers hidden values from simulated oscillators: gain and speed, then every weight and delay.

Each fit stands beside one of the coupling strengths alone, which keeps the wrong delays. Both are
scored on trials that they did not see.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from _common import command_line, save
from jax import Array
from matplotlib.figure import Figure

import jaxdelay as jd

DURATION = 100.0
MEASUREMENT_NOISE = 0.05

Trials = tuple[Array, Array]


class Study(NamedTuple):
    truth: jd.Network
    fit: jd.Fit
    baseline: jd.Fit


def whole_brain(regions: int) -> jd.Network:
    """Phase oscillators of 8 to 12 Hz on a connectome."""
    connectome = jd.datasets.load_subject(0).connectome.select(range(regions))
    hertz = np.random.default_rng(0).uniform(8, 12, regions)
    return jd.Network.from_connectome(
        connectome.normalise("row"),
        jd.models.Kuramoto(omega=2 * np.pi * hertz / 1000),
        jd.couplings.Sine(gain=0.03),
        speed=5.0,
        dt=1.0,
    )


def small_network(size: int) -> jd.Network:
    """Phase oscillators of 15 to 25 Hz, each pair joined with its own weight and delay."""
    random = np.random.default_rng(1)
    targets, sources = np.nonzero(1 - np.eye(size))
    edges = jd.Edges(
        sources=sources,
        targets=targets,
        weights=random.uniform(0.2, 1.8, len(sources)),
        delays=random.uniform(2, 14, len(sources)),
    )
    model = jd.models.Kuramoto(omega=2 * np.pi * np.linspace(15, 25, size) / 1000)
    return jd.Network(
        {"nodes": jd.Population(model, size)},
        {"edges": jd.Projection("nodes", "nodes", edges, jd.couplings.Sine(gain=0.005))},
        dt=0.5,
    )


def waves(net: jd.Network, starts: Array) -> Array:
    """The signals that follow each row of starting phases, as [trial, time, node]."""

    def trial(start: Array) -> Array:
        run = jd.simulate(net, DURATION, state=net.init(initial={"theta": start}))
        return jnp.sin(run["theta"].values)

    return jax.vmap(trial)(starts)


def record(truth: jd.Network, count: int, key: Array) -> Trials:
    """Trials from random starting phases, with measurement noise."""
    start_key, noise_key = jax.random.split(key)
    shape = (count, truth.populations["nodes"].size)
    starts = jax.random.uniform(start_key, shape, maxval=2 * np.pi)
    clean = waves(truth, starts)
    return starts, clean + MEASUREMENT_NOISE * jax.random.normal(noise_key, clean.shape)


def squared_error(net: jd.Network, key: Array | None, trials: Trials) -> Array:
    starts, recorded = trials
    return jnp.mean((waves(net, starts) - recorded) ** 2)


def recover(truth: jd.Network, guess: jd.Network, free: dict, trials: int, steps: int) -> Study:
    """Fits both parameters in `free`, a strength and a timing, and then the strength alone."""
    seen, unseen = (record(truth, trials, key) for key in jax.random.split(jax.random.key(0)))
    strength = next(iter(free))
    adam = optax.adam(optax.cosine_decay_schedule(0.1, steps))
    fit, baseline = (
        jd.fit(
            squared_error, guess, part, optimizer=adam, steps=steps, data=seen, validation=unseen
        )
        for part in (free, {strength: free[strength]})
    )
    for title, result in ((" and ".join(free), fit), (f"{strength} alone", baseline)):
        errors = (abs(result.network.get(name) / truth.get(name) - 1).max() for name in free)
        worst = ", ".join(f"{name} {error:.2%}" for name, error in zip(free, errors, strict=True))
        unseen_error = np.sqrt(result.validation[steps])
        print(f"Fit of {title}: largest error of {worst}; unseen RMS {unseen_error:.3f}")
    return Study(truth, fit, baseline)


def draw(whole: Study, small: Study) -> Figure:
    figure, (losses, *panels) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    jd.plot.loss_curve(whole.fit, losses, label="gain and speed")
    jd.plot.loss_curve(whole.baseline, losses, label="gain alone")
    losses.set_title("Connectome")
    for ax, name, unit in zip(panels, ("weights", "delays"), ("", " (ms)"), strict=True):
        true = small.truth.get(name)
        ax.plot(true, small.fit.network.get(name), "o", label="weights and delays")
        ax.plot(true, small.baseline.network.get(name), "x", label="weights alone")
        ax.axline((true.min(), true.min()), slope=1, color="grey", linewidth=0.8)
        ax.set(title=f"Small network: {name}", xlabel=f"true{unit}", ylabel=f"fitted{unit}")
    panels[1].legend(frameon=False)
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    regions, size, steps = (12, 3, 150) if options.quick else (94, 6, 200)

    truth = whole_brain(regions)
    guess = truth.set(gain=0.7 * truth.get("gain"), speed=1.3 * truth.get("speed"))
    free = {"gain": jd.Positive(), "speed": jd.Interval(2.0, 20.0)}
    whole = recover(truth, guess, free, trials=4, steps=steps)

    truth = small_network(size)
    guess = truth.set(weights=1.0, delays=8.0)
    free = {"weights": jd.Positive(), "delays": jd.Interval(0.0, 16.0)}
    small = recover(truth, guess, free, trials=32, steps=steps)

    print(f"The measurement noise has an RMS of {MEASUREMENT_NOISE}")
    save(draw(whole, small), options.output / "recover.png")


if __name__ == "__main__":
    main()
