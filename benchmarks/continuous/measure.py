"""Times and checks a simulation written in JAX, in the same way for engines and for peers.

The gains and the noise strength are arguments. So the program that is timed with noise is the
very one that must give the known values without it.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.compiled import Compiled
from benchmarks.continuous.problem import SIGMA, Problem, Simulation
from benchmarks.workload import Measure, Outcome, Setting, Size, Values

CHECK_BATCH = 4
CPU_BATCH = 32

Build = Callable[[int], Simulation]
"""Gives the batched simulation of so many steps."""


def prepare_short(problem: Problem, setting: Setting, build: Build) -> Measure:
    """Times a run of `problem.short_steps`, which is long enough at several µs a step."""
    program, batch = _compile_to_fit(problem, setting, build(problem.short_steps))

    def measure() -> Outcome:
        values = _values_without_noise(problem, program, batch)
        seconds, timed = program.time(setting.seconds, *_arguments(problem, batch))
        size = Size(problem.nodes, batch, problem.short_steps)
        return Outcome(size, seconds, program.compile_seconds, values, timed)

    return measure


def prepare_long(problem: Problem, setting: Setting, build: Build, witness: Build) -> Measure:
    """Times a run of full length, for a contender so fast that starting a run would show.

    A short run gives the known values. `witness` replays the first and the last member of the
    long one, and must draw the same noise.
    """
    steps = 2 * problem.short_steps if setting.tiny else problem.steps
    program, batch = _compile_to_fit(problem, setting, build(steps))
    few = min(batch, CHECK_BATCH)
    short = Compiled(build(problem.short_steps), *_arguments(problem, few))
    members = np.unique([0, batch - 1])
    replay = Compiled(witness(steps), *_arguments(problem, len(members)))

    def measure() -> Outcome:
        weights, gains, sigma, keys = args = _arguments(problem, batch)
        program(*args)
        seconds, timed = program.time(setting.seconds, *args)
        replayed = replay(weights, gains[members], sigma, keys[members])
        witnessed = {name: (timed[name][members], replayed[name]) for name in replayed}
        values = _values_without_noise(problem, short, few)
        size = Size(problem.nodes, batch, steps)
        return Outcome(size, seconds, program.compile_seconds, values, timed, witnessed)

    return measure


def _compile_to_fit(problem: Problem, setting: Setting, run: Simulation) -> tuple[Compiled, int]:
    most = CHECK_BATCH if setting.tiny else CPU_BATCH if setting.platform == "cpu" else np.inf
    batch = int(min(problem.gpu_batch, most))
    while not (program := Compiled(run, *_arguments(problem, batch))).fits():
        if batch <= CHECK_BATCH:
            raise MemoryError(f"a batch of {batch} needs {program.bytes / 2**30:.1f} GiB")
        batch //= 2
    return program, batch


def _gains(count: int) -> np.ndarray:
    return np.asarray(np.linspace(0.01, 0.2, count) if count > 1 else [0.1], np.float32)


def _arguments(problem: Problem, batch: int) -> tuple[Any, ...]:
    keys = jax.random.split(jax.random.key(0), batch)
    return problem.arrays.weights, _gains(batch), np.float32(SIGMA), keys


def _values_without_noise(problem: Problem, program: Compiled, batch: int) -> Values:
    """The batch is filled with the same few gains, so that its size does not change the values."""
    weights, _, _, keys = _arguments(problem, batch)
    few = min(batch, CHECK_BATCH)
    results = program(weights, np.resize(_gains(few), batch), np.float32(0), keys)
    means = {
        f"mean {name}": results[name].mean(dtype=float)
        for name in ("final", "gain gradient")
        if name in results
    }
    return {**means, **{name: value[-few:] for name, value in results.items()}}
