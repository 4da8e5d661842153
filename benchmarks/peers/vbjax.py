"""vbjax, with its Euler step, delay helper and continuation. Tested with 0.0.19.

It has no Kuramoto model, and its own delay loop is Heun's, which reads the history twice a step.
So the loop is written here, in vbjax's layout. A batch is either a `vmap`, or laid out by hand
on the last axis. It does not interpolate delays, so it leaves those workloads out.
"""

import contextlib
import functools
import io
import os
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from benchmarks.continuous.measure import prepare_short
from benchmarks.continuous.problem import DT, OMEGA, Problem, Results, Simulation
from benchmarks.workload import Contender, Setting, Workload

# On import it prints a banner and, unless this is set, splits the CPU into many devices.
os.environ.setdefault("XLA_FLAGS", "")
with contextlib.redirect_stdout(io.StringIO()):
    import vbjax
    from vbjax.loops import euler_step

VERSION = vbjax.__version__

_BLOCK = 250


def contenders(workload: Workload, setting: Setting) -> Iterator[Contender]:
    problem = workload.problem
    if not isinstance(problem, Problem) or problem.interpolates:
        return
    if problem.gradient:
        variants = {"checkpoints": (False, True), "no checkpoints": (False, False)}
    elif problem.gpu_batch > 1:
        variants = {"vmap": (False, False), "batch last": (True, False)}
    else:
        variants = {"": (False, False)}
    for variant, options in variants.items():
        build = functools.partial(_build, problem, *options)
        yield Contender("vbjax", functools.partial(prepare_short, problem, setting, build), variant)


def _build(problem: Problem, batch_last: bool, checkpoints: bool, steps: int) -> Simulation:
    weights, lengths, phases = map(jnp.asarray, problem.arrays)
    # It rounds delays down. Half a step more gives the nearest.
    longer = lengths + 0.5 * problem.speed * DT * (lengths > 0)
    helper = vbjax.make_delay_helper(weights.T, longer, dt=DT, v_c=problem.speed)
    depth = int(helper.max_lag)

    def final(weights: Array, gain: Array, sigma: Array, key: PRNGKeyArray) -> Array:
        """The cosines of the last phases, as [node, batch] or [1, node]."""

        def drift(theta: Array, buffer: Array, t: Array) -> Array:
            if batch_last:
                past = buffer[t - helper.lags, helper.ix_lag_from]
                return OMEGA + gain * (weights[..., None] * jnp.sin(past - theta[:, None])).sum(1)
            past = buffer[t - helper.lags, 0, helper.ix_lag_from]
            return OMEGA + gain * (weights * jnp.sin(past - theta.T)).sum(1)[None]

        def step(carry: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[tuple, None]:
            (buffer, theta), (t, draw) = carry, now
            theta = euler_step(theta, drift, DT, buffer, t, add=sigma * DT**0.5 * draw)
            return (buffer.at[t + 1].set(theta), theta), None

        def loop(buffer: Array, _: None) -> tuple[Array, Array]:
            # The buffer holds the past, the present, and then the normal draws.
            future = depth + jnp.arange(_BLOCK), buffer[depth + 1 :]
            return jax.lax.scan(step, (buffer, buffer[depth]), future)[0]

        rows, columns = (problem.nodes, len(gain)) if batch_last else (1, problem.nodes)
        advance = vbjax.make_continuation(loop, _BLOCK, depth, columns, rows)

        def block(buffer: Array, key: PRNGKeyArray) -> tuple[Array, None]:
            return advance(buffer, None, key)[0], None

        start = phases[:, None] if batch_last else phases
        buffer, _ = jax.lax.scan(
            jax.checkpoint(block) if checkpoints else block,
            jnp.broadcast_to(start, (depth + 1 + _BLOCK, rows, columns)),
            jax.random.split(key, steps // _BLOCK),
        )
        return jnp.cos(buffer[-1])

    def whole_batch(weights: Array, gains: Array, sigma: Array, keys: PRNGKeyArray) -> Results:
        return {"final": final(weights, gains, sigma, keys[0]).T}

    return whole_batch if batch_last else problem.batched(lambda *args: {"final": final(*args)[0]})
