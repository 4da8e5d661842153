"""Sweeps, one run and a gradient of a continuous network."""

import functools

from benchmarks.continuous.engines import contender
from benchmarks.continuous.problem import Problem
from benchmarks.workload import NODE_STEPS, STEP_TIME, Target, Values, Workload

# Without noise, after 1,000 steps. TVB, tvboptim and vbjax agree on the first.
_BATCH_OF_FOUR = {"mean final": 0.20069}
_ONE_RUN = {"mean final": 0.20713}
_GRADIENT = {**_ONE_RUN, "mean gain gradient": 0.09688}


def _workload(
    name: str,
    problem: Problem,
    gpu: float | None,
    cpu: Target | None,
    expected: Values | None = None,
) -> Workload:
    unit = NODE_STEPS if problem.gpu_batch > 1 else STEP_TIME
    targets = ({"gpu": Target(gpu)} if gpu else {}) | ({"cpu": cpu} if cpu else {})
    return Workload(
        name, unit, functools.partial(contender, problem), problem, targets, expected or {}
    )


WORKLOADS = (
    _workload("sweep76", Problem(), 1.4e10, Target(6, "tvboptim"), _BATCH_OF_FOUR),
    _workload("default76", Problem(defaults=True), 1e10, Target(5, "xla")),
    _workload("slow76", Problem(defaults=True, speed=0.6), 7e9, Target(5, "xla")),
    _workload("sweep400", Problem(400, gpu_batch=512, steps=2000, short_steps=250), 3.5e9, None),
    _workload("speeds76", Problem(own_speeds=True), None, None),
    _workload("single", Problem(gpu_batch=1), 0.7, Target(4, "tvboptim"), _ONE_RUN),
    _workload("bold", Problem(defaults=True, bold=True, steps=20_000), 1e10, Target(5, "xla")),
    _workload(
        "gradient", Problem(gpu_batch=1, gradient=True), 2.5, Target(12, "tvboptim"), _GRADIENT
    ),
)
