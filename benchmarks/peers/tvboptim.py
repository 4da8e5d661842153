"""tvboptim, with its own Kuramoto model, coupling and Euler solver. Tested with 0.4.0.

The variants are its three history buffers. A batch draws its noise block by block, to fit in
memory; one run also tries a plain scan, which spares a gradient the second forward pass. Where
jaxdelay uses Heun's method and a monitor, tvboptim does less: it interpolates, but keeps Euler's
method and records nothing. Its BOLD is not compared.
"""

import functools
import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import tvboptim
from jaxtyping import Array, PRNGKeyArray
from tvboptim.experimental.network_dynamics import Network, prepare
from tvboptim.experimental.network_dynamics.coupling import DelayedKuramotoCoupling
from tvboptim.experimental.network_dynamics.dynamics.tvb import Kuramoto
from tvboptim.experimental.network_dynamics.graph import DenseDelayGraph
from tvboptim.experimental.network_dynamics.noise import AdditiveNoise
from tvboptim.experimental.network_dynamics.solvers import Euler

from benchmarks.continuous.measure import prepare_short
from benchmarks.continuous.problem import DT, OMEGA, SIGMA, Problem, Results, Simulation
from benchmarks.workload import Contender, Setting, Workload

VERSION = tvboptim.__version__

_BLOCK = 250
_EULER_AGAINST_HEUN = 1e-2


def contenders(workload: Workload, setting: Setting) -> Iterator[Contender]:
    problem = workload.problem
    if not isinstance(problem, Problem) or problem.bold:
        return
    # "roll" copies the whole history at every step, which is hopeless when that is long.
    buffers = ["circular", "preallocated"] + ["roll"] * (problem.speed >= 1)
    blocks = [_BLOCK] if problem.gpu_batch > 1 else [_BLOCK, None]
    for buffer, block in itertools.product(buffers, blocks):
        build = functools.partial(_build, problem, buffer, block)
        yield Contender(
            "tvboptim",
            functools.partial(prepare_short, problem, setting, build),
            buffer + ", one scan" * (block is None) + ", Euler" * problem.defaults,
            _EULER_AGAINST_HEUN if problem.defaults else None,
        )


def _build(problem: Problem, buffer: str, block: int | None, steps: int) -> Simulation:
    weights, lengths, phases = map(jnp.asarray, problem.arrays)
    coupling = DelayedKuramotoCoupling(
        incoming_states="theta",
        local_states="theta",
        buffer_strategy=buffer,
        history_interpolation="linear" if problem.interpolates else None,
    )
    net = Network(
        Kuramoto(omega=OMEGA),
        {"delayed": coupling},
        DenseDelayGraph(weights, lengths / problem.speed),
        noise=AdditiveNoise(sigma=SIGMA, key=jax.random.key(0)),
    )
    keep_last = lambda template, _: template, lambda _, rows: rows[-1], lambda last: last
    # It takes len(arange(t0, t1, dt)) steps, so half a step less is safe from rounding.
    end = (steps - 0.5) * DT
    solve, config = prepare(net, Euler(block_size=block), t0=0.0, t1=end, dt=DT, reduce=keep_last)
    config.initial_state.dynamics = phases[None]
    past = config.initial_state.coupling.delayed
    past.history = jnp.broadcast_to(phases, past.history.shape)

    def simulate(weights: Array, gain: Array, sigma: Array, key: PRNGKeyArray) -> Results:
        own = jax.tree.map(lambda leaf: leaf, config)
        own.graph.weights, own.coupling.delayed.G = weights, gain
        own.noise.sigma, own.noise.key = sigma, key
        if problem.own_speeds:
            own.graph.delays = lengths / problem.speed_at(gain)
        return {"final": jnp.cos(solve(own)[0])}

    return problem.batched(simulate)
