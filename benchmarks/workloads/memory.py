"""The memory of a gradient through ten minutes of BOLD. It is compiled, and not run."""

import jax
import numpy as np
from jaxtyping import Array

from benchmarks.compiled import Compiled
from benchmarks.continuous.engines import simulation
from benchmarks.continuous.problem import DT, SIGMA, Problem
from benchmarks.workload import (
    MEMORY,
    Contender,
    Engine,
    Measure,
    Outcome,
    Setting,
    Size,
    Target,
    Workload,
)

_PROBLEM = Problem(gpu_batch=1, defaults=True, bold=True)
_SIZE = Size(_PROBLEM.nodes, 1, round(600_000 / DT))


def _prepare(engine: Engine) -> Measure:
    simulate = simulation(_PROBLEM, engine, _SIZE.steps)

    def loss(*args: Array) -> Array:
        return simulate(*args)["bold"].var(axis=0).mean()

    args = _PROBLEM.arrays.weights, np.float32(0.1), np.float32(SIGMA), jax.random.key(0)
    program = Compiled(jax.value_and_grad(loss, (0, 1)), *args)
    return lambda: Outcome(_SIZE, program.bytes, program.compile_seconds)


def _contender(engine: Engine, setting: Setting) -> Contender:
    return Contender(engine, lambda: _prepare(engine))


WORKLOADS = (Workload("memory", MEMORY, _contender, targets={"cpu": Target(1), "gpu": Target(1)}),)
