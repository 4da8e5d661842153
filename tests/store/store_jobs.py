"""Networks and jobs that tests share with their child processes."""

import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import tqdm

import jaxdelay as jd


def small(**options):
    connectome = jd.Connectome([[0, 1], [2, 0]], [[0, 3], [6, 0]], labels=["left", "right"])
    defaults = {"noise": 0.1, "dt": 0.5, "solver": jd.solvers.Euler()}
    model, coupling = jd.models.Linear(gamma=-0.5), jd.couplings.Linear(gain=0.1)
    return jd.Network.from_connectome(connectome, model, coupling, **defaults | options)


def mixed():
    """It has noise with a memory, a ring, two kinds of queue, plastic weights and windows."""
    cells = jd.neurons.LIF(tau=5.0, v_rest=2.0, v_threshold=1.0, v_reset=0.0, refractory=1.0)
    ring = [0, 1, 2], [1, 2, 0]
    return jd.Network(
        {
            "cells": jd.Population(cells, 3, noise=0.1),
            "mass": jd.Population(
                jd.models.Linear(gamma=-0.2),
                3,
                noise=jd.noise.OrnsteinUhlenbeck(sigma=0.1, tau=4.0),
                labels="abc",
            ),
        },
        {
            "ring": jd.Projection(
                "mass", "mass", jd.Edges(*ring, 1.0, [1.3, 2.0, 3.7]), jd.couplings.Linear(0.1)
            ),
            "fixed": jd.Projection(
                "cells", "cells", jd.Edges(*ring, 0.1, [2.0, 4.0, 5.0]), jd.synapses.Static("v")
            ),
            "plastic": jd.Projection(
                "cells", "cells", jd.Edges(*ring[::-1], 0.2, 4.5), jd.synapses.STDP("v")
            ),
        },
        {
            "mean": jd.monitors.Average("mass.x", period=4.0),
            "cov": jd.monitors.Covariance("mass.x", period=8.0),
            "spikes": jd.monitors.Spikes("cells"),
        },
        dt=0.5,
        solver=jd.solvers.Euler(),
    )


def outcome(run):
    """What a run of `mixed` must repeat."""
    learning = [name for name, memory in run.state.memory.items() if memory.variables]
    found = {name: run[name].values for name in ("mean", "cov")}
    found |= {name: run.state[name] for name in ("mass.x", "cells.v")}
    found |= {name: run.state[f"{name}.weight"] for name in learning}
    found |= {"times": run["spikes"].times, "indices": run["spikes"].indices}
    return {name: np.asarray(values) for name, values in found.items()}


def go_on(path, duration, engine, result):
    net, state = jd.load(path)
    np.savez(result, **outcome(jd.simulate(net, duration, state=state, engine=engine)))


def brain():
    """Eight noisy oscillators, with delays of up to 20 ms."""
    weights, lengths = np.random.default_rng(0).uniform(1, 20, (2, 8, 8))
    return jd.Network.from_connectome(
        jd.Connectome(weights, lengths).normalise("row"),
        jd.models.Kuramoto(omega=np.linspace(0.02, 0.03, 8)),
        jd.couplings.Sine(gain=0.02),
        speed=2.0,
        noise=0.05,
        dt=0.5,
        monitors={"sync": jd.monitors.OrderParameter("theta", period=500.0)},
    )


def synchrony(net, key):
    return jd.simulate(net, 1000.0, key=key)["sync"].values


def sweep(store, measure=synchrony):
    grid = {"gain": np.linspace(0, 0.05, 20), "speed": [1.0, 2.0, 3.0]}
    key = jax.random.key(1)
    return jd.sweep(measure, brain(), grid, repeats=3, key=key, batch_size=4, store=store).values


def sweep_of_a_formula(store):
    """It compiles no run, which suits the default tests."""
    return sweep(store, lambda net, key: net.get("gain") + jax.random.uniform(key, (2,)))


def fit(store, optimizer=None):
    def loss(net, key, target):
        level = synchrony(net, key)
        return jnp.mean((level[None] - target) ** 2), {"level": level}

    targets = np.linspace(0.5, 1, 14).reshape(7, 2)
    result = jd.fit(
        loss,
        brain().set(max_delay=20.0),
        {"gain": jd.Positive(), "speed": jd.Interval(1.0, 4.0)},
        optimizer=optimizer,
        steps=40,
        key=jax.random.key(1),
        data=targets,
        batch_size=3,
        validation=targets[:3],
        store=store,
    )
    assert result.status == "finished"
    return result.losses, result.metrics, result.values, result.validation, result.best_values


def fit_without_gradients(store):
    return fit(store, jd.CMAES(8))


def simulate(store):
    key = jax.random.key(1)
    run = jd.simulate(brain(), 2e4, key=key, transient=1e3, store=store, progress=True)
    return np.asarray(run["sync"].values), run["sync"].times, np.asarray(run.state["theta"])


def work(job, store, cache, pipe):
    """Does a job. It sends `(done, total)` whenever its progress bar moves, and then the result."""

    class Bar(tqdm.tqdm):
        def __init__(self, **options):
            super().__init__(**options)
            pipe.send((self.n, self.total))

        def update(self, count=1):
            super().update(count)
            pipe.send((self.n, self.total))

    tqdm.tqdm = Bar
    jax.config.update("jax_compilation_cache_dir", str(cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    pipe.send(pickle.dumps(globals()[job](store)))


def keep_saving(path, first, pipe):
    """Saves networks whose weights are all one number, and sends that once it is saved."""
    ends = np.zeros(200_000, int)
    for number in itertools.count(first):
        edges = jd.Edges(ends, ends, np.full(len(ends), float(number)))
        projection = jd.Projection("nodes", "nodes", edges, jd.couplings.Linear(float(number)))
        jd.save(path, jd.Network(small().populations, {"edges": projection}))
        pipe.send(number)
