"""The problem in jaxdelay, through the public API."""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

import jaxdelay as jd
from benchmarks.continuous.measure import prepare_long, prepare_short
from benchmarks.continuous.problem import DT, OMEGA, SIGMA, Problem, Results, Simulation
from benchmarks.workload import Contender, Engine, Setting

BOLD_PERIOD = 2000.0


def contender(problem: Problem, engine: Engine, setting: Setting) -> Contender:
    def build(engine: Engine, steps: int) -> Simulation:
        return problem.batched(simulation(problem, engine, steps))

    xla, fused = functools.partial(build, "xla"), functools.partial(build, "fused")
    if engine == "xla":
        return Contender(engine, lambda: prepare_short(problem, setting, xla))
    return Contender(engine, lambda: prepare_long(problem, setting, fused, witness=xla))


def simulation(problem: Problem, engine: Engine, steps: int) -> Simulation:
    """One run, which gives the last values and whatever the monitor recorded."""
    duration, phases = steps * DT, problem.arrays.phases
    template = _network(problem, duration)
    initial = {"S": 0.1 * phases / np.pi} if problem.bold else {"theta": phases}

    def simulate(weights: Array, gain: Array, sigma: Array, key: PRNGKeyArray) -> Results:
        net = template.set(weights=weights, gain=gain, noise=sigma)
        if problem.own_speeds:
            net = net.set(speed=problem.speed_at(gain))
        run = jd.simulate(net, duration, state=net.init(key=key, initial=initial), engine=engine)
        final = run.state["S"] if problem.bold else jnp.cos(run.state["theta"])
        return {"final": final, **{name: run[name].values for name in net.monitors}}

    return simulate


def _network(problem: Problem, duration: float) -> jd.Network:
    connectome = jd.Connectome(problem.arrays.weights, problem.arrays.lengths)
    network = functools.partial(
        jd.Network.from_connectome, connectome, speed=problem.speed, noise=SIGMA, dt=DT
    )
    if problem.bold:
        # A run that recorded nothing would let XLA leave the monitor out.
        bold = jd.monitors.Bold("S", period=min(BOLD_PERIOD, duration))
        return network(
            jd.models.ReducedWongWang(), jd.couplings.Linear(0.1), monitors={"bold": bold}
        )
    parts = jd.models.Kuramoto(omega=OMEGA), jd.couplings.Sine(0.1)
    if problem.defaults:
        return network(*parts, monitors={"sync": jd.monitors.OrderParameter("theta", period=10.0)})
    euler = functools.partial(network, *parts, monitors={}, solver=jd.solvers.Euler())
    return euler(interpolation="linear" if problem.interpolates else "nearest")
