"""The networks and jobs behind the files in `version-1/`, which release 0.1.0 wrote.

The files record what these calls did then, so a call may change only as an upgrade step says.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxdelay as jd

KEY = jax.random.key(3)
RING = [0, 1, 2], [1, 2, 0]


class Leaky(jd.models.AbstractModel):
    tau: float = 10.0

    variables = ("x",)
    inputs = ("drive",)
    outputs = ("x",)

    def drift(self, state, inputs):
        return {"x": (inputs["drive"] - state["x"]) / self.tau}


class Peak(jd.monitors.AbstractMonitor):
    def start(self, signal):
        return {"highest": -100.0}

    def update(self, memory, value, signal):
        return {"highest": jnp.maximum(memory["highest"], value)}

    def emit(self, memory, signal):
        return self.start(signal), memory["highest"]


def ramp(time):
    return 0.001 * time


OWN = [Leaky, Peak, ramp]


def masses():
    """Coloured noise, pasts, stimuli, a user's own parts, and every monitor that has a memory."""
    stimuli = {
        "level": jd.stimuli.Pulse(0.5, 0.0, 1000.0),
        "wave": jd.stimuli.Sinusoid(0.1, 40.0),
        "listed": jd.stimuli.Sampled(np.linspace(0, 0.2, 30), 4.0),
        "ramp": jd.stimuli.Function(ramp),
    }
    coloured = jd.noise.OrnsteinUhlenbeck(sigma=0.002, tau=4.0)
    edges = jd.Edges(*RING, [1.0, 0.5, 0.2], [1.3, 2.0, 3.7])
    tracts = jd.Edges(*RING, lengths=[3.0, 7.0, 9.0], speed=2.0)
    return jd.Network(
        {
            "mass": jd.Population(Leaky(4.0), 3, noise=coloured, stimuli=stimuli, labels="abc"),
            "phases": jd.Population(jd.models.Kuramoto(omega=[0.2, 0.3, 0.4]), 3, noise=0.02),
        },
        {
            "ring": jd.Projection("mass", "mass", edges, jd.couplings.Linear(0.1)),
            "pull": jd.Projection(
                "phases", "phases", tracts, jd.couplings.Sine(0.05), interpolation="nearest"
            ),
        },
        {
            "sample": jd.monitors.Sample("x", 4.0, nodes=[2, 0]),
            "mean": jd.monitors.Average("x", 4.0),
            "phase": jd.monitors.Average("theta", 4.0),
            "sync": jd.monitors.OrderParameter("theta", 8.0),
            "eeg": jd.monitors.LeadField("x", 4.0, matrix=[[1.0, 2.0, 3.0], [0.0, 1.0, -1.0]]),
            "bold": jd.monitors.Bold("x", 16.0, tau_f=1.44),
            "kernel": jd.monitors.KernelBold("x", 8.0, length=40.0),
            "cov": jd.monitors.Covariance("x", 8.0),
            "fc": jd.monitors.FunctionalConnectivity(jd.monitors.Average("x", 4.0), 16.0),
            "peak": Peak("x", 8.0),
        },
        dt=0.5,
    )


def neurons():
    """Spikes in flight in both kinds of queue, refractory neurons, and both plastic synapses."""
    cells = jd.neurons.LIF(tau=5.0, v_rest=2.0, v_threshold=1.0, v_reset=0.0, refractory=2.0)
    listed = jd.neurons.SpikeTimes([3.0, 19.0, 21.0, 30.0], [0, 1, 2, 0])

    def onto_cells(source, weight, delays, synapse):
        return jd.Projection(source, "cells", jd.Edges(*RING, weight, delays), synapse)

    return jd.Network(
        {
            "cells": jd.Population(cells, 3, noise=jd.noise.Poisson(0.05, 500.0)),
            "listed": jd.Population(listed, 3),
            "random": jd.Population(jd.neurons.Poisson(300.0), 3),
        },
        {
            "fixed": onto_cells("random", 0.07, [2.0, 4.0, 5.0], jd.synapses.Static("v")),
            "late": onto_cells("listed", 0.3, 4.0, jd.synapses.Static("v", at_arrival=True)),
            "learns": onto_cells("cells", 0.2, 4.5, jd.synapses.STDP("v")),
            "tires": onto_cells("cells", -0.4, 6.0, jd.synapses.TsodyksMarkram("v")),
        },
        {
            "v": jd.monitors.Sample("cells.v", 1.0),
            "count": jd.monitors.SpikeCount("cells", 8.0),
            "rate": jd.monitors.PopulationRate("random", 8.0),
            "spikes": jd.monitors.Spikes("cells"),
        },
        dt=0.5,
    )


def pair(model=None, **options):
    connectome = jd.Connectome([[0, 1], [2, 0]], [[0, 3], [6, 0]], labels=["left", "right"])
    model = model or jd.models.Linear(gamma=-0.5)
    options = {"noise": 0.1, "dt": 0.5, "solver": jd.solvers.Euler()} | options
    return jd.Network.from_connectome(connectome, model, jd.couplings.Linear(0.1), **options)


def system():
    modules = {
        name: jd.modules.Module(
            pair(monitors={}), inputs={f"/{name}/in[0:2]": "x"}, outputs={f"/{name}/out[0:2]": "x"}
        )
        for name in "ab"
    }
    patterns = {"link": jd.modules.Pattern("/a/out[0:2]", "/b/in[0:2]", 0.3, 2.0)}
    return jd.modules.connect(modules, patterns, {"port": jd.monitors.Average("/b/out[1]", 4.0)})


def records(run):
    """What a run must repeat: its records, and the variables at its end."""
    found = {f"{o}.{v}": x for o, items in run.state.variables.items() for v, x in items.items()}
    for name in run:
        is_spikes = isinstance(run[name], jd.SpikeRecording)
        found[name] = [run[name].times, run[name].indices] if is_spikes else run[name].values
    return {name: np.asarray(values) for name, values in found.items()}


def go_on(net, state):
    return records(jd.simulate(net, 26.5, state=state, engine="xla"))


def run(store, key=KEY, gain=0.1):
    """Three pieces, which end amid the monitors' periods."""
    cells = jd.neurons.LIF(tau=50.0, v_rest=2.0, v_threshold=1.0, v_reset=0.0)
    net = pair(noise=jd.noise.OrnsteinUhlenbeck(0.1, 4.0)).set(gain=gain)
    loop = jd.Projection("cells", "cells", jd.Edges([0], [1], 0.2, 30.0), jd.synapses.Static("v"))
    net = jd.Network(
        net.populations | {"cells": jd.Population(cells, 2)},
        net.projections | {"loop": loop},
        {
            "mean": jd.monitors.Average("x", 100.0),
            "cov": jd.monitors.Covariance("x", 700.0),
            "spikes": jd.monitors.Spikes("cells"),
        },
        dt=0.5,
    )
    return records(jd.simulate(net, 1400.0, transient=20.0, key=key, store=store, engine="xla"))


def run_of_masses(store):
    net = masses().set({"level.amplitude": 0.2})
    monitors = {name: net.monitors[name] for name in ("bold", "fc", "kernel", "peak", "sync")}
    monitors["late"] = jd.monitors.Covariance(jd.monitors.Bold("x", 16.0, tau_f=1.44), 1200.0)
    net = jd.Network(net.populations, net.projections, monitors, dt=net.dt)
    inputs = {"mass.drive": np.full((2400, 3), 0.1)}
    return records(jd.simulate(net, 1200.0, key=KEY, inputs=inputs, store=store, engine="xla"))


def run_of_neurons(store):
    return records(jd.simulate(neurons(), 1200.0, key=KEY, store=store, engine="xla"))


def last(net, key):
    return jd.simulate(net, 10.0, key=key, engine="xla").state["x"]


def sweep(store, measure=last, net=None, **options):
    grid = {"gain": [0.0, 0.1, 0.2], "speed": [1.0, 3.0]}
    options = {"repeats": 2, "key": KEY, "batch_size": 4, "progress": False} | options
    return {"value": jd.sweep(measure, net or pair(), grid, store=store, **options).values}


def sweep_of_bold(store, **constants):
    def bold(net, key):
        return jd.simulate(net, 2000.0, key=key, engine="xla")["bold"].values[-1]

    monitors = {"bold": jd.monitors.Bold("x", 1000.0, **constants)}
    level = jd.stimuli.Pulse(0.1, 0.0, 2000.0)
    return sweep(store, bold, pair(monitors=monitors, stimuli=level, noise=0.01))


def sweep_without_a_step(store, **step):
    def rate(net, key):
        start = net.init(initial={"r": 0.1, "V": -2.0})
        return jd.simulate(net, 2.0, state=start, engine="xla").state["r"]

    connectome = jd.Connectome([[0, 1], [2, 0]], [[0, 1], [2, 0]])
    parts = jd.models.MontbrioPazoRoxin(), jd.couplings.Linear(0.1)
    return sweep(store, rate, jd.Network.from_connectome(connectome, *parts, **step))


def sweep_that_diverges(store):
    """Its first batch hides one divergence, and its second reports another."""

    def is_high(net, key):
        x = jd.simulate(net, 20.0, key=key, engine="xla").state["x"][0]
        return jnp.where(net.get("gamma") > 1500, x, x > 100.0)

    grid = {"gamma": [-0.5, 1000.0, 2000.0, -0.4, -0.3, -0.2]}
    options = {"key": KEY, "batch_size": 2, "progress": False}
    return {"value": jd.sweep(is_high, pair(), grid, store=store, **options).values}


def fit(store, rate=0.1, **options):
    def loss(net, key, targets):
        x = last(net, key)
        return jnp.mean((x[None] - targets) ** 2), {"x": x}

    targets = np.linspace(0.5, 1, 14).reshape(7, 2)
    options = {"steps": 8, "key": KEY, "validation": targets[:3], "validate_every": 3} | options
    result = jd.fit(
        loss,
        pair(),
        {"gain": jd.Positive(), "speed": jd.Interval(1.0, 4.0)},
        optimizer=optax.adam(rate),
        data=targets,
        batch_size=3,
        store=store,
        progress=False,
        **options,
    )
    return {
        "losses": result.losses,
        "x": result.metrics["x"],
        "validation": np.array(list(result.validation.items())),
        "values": np.array(list(result.values.values())),
        "best": np.array(list(result.best_values.values())),
    }
