"""BrainPy's event-driven kernels, in a plain JAX loop."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import brainevent
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import brunel
from benchmarks.compiled import Compiled
from benchmarks.workload import Contender, Measure, Outcome, Setting, Size, Workload

VERSION = brainevent.__version__


def _prepare(size: Size, setting: Setting, has_layout: bool) -> Measure:
    sources, targets, weights, delays, potentials = brunel.synapses(size.nodes)
    shape, slots = (size.nodes, size.nodes), brunel.LONGEST_DELAY + 1
    starts = np.searchsorted(sources, np.arange(size.nodes + 1)).astype(np.int32)
    edges: Any = weights.astype(np.float32), targets, starts, delays
    if has_layout:
        edges = brainevent.CSRDelayLayout.build(*edges, n_slots=slots, shape=shape)

    def simulate(edges: Any) -> jax.Array:
        def step(carry: Any, index: jax.Array) -> Any:
            v, held, ring = carry
            decayed = brunel.DRIVE + (v - brunel.DRIVE) * math.exp(-brunel.DT / brunel.TAU)
            v = jnp.where(held > 0, v, decayed + ring[index % slots])
            fired = v >= brunel.THRESHOLD
            if has_layout:
                ring = brainevent.csr_delay_deliver_layout(ring, fired, edges, index)
            else:
                ring = brainevent.csr_delay_deliver(ring, fired, *edges, index, shape=shape)
            held = jnp.where(fired, brunel.HELD_STEPS, jnp.maximum(held - 1, 0))
            v = jnp.where(fired, brunel.RESET, v)
            return (v, held, ring.at[index % slots].set(0)), fired.sum()

        start = jnp.asarray(potentials), jnp.zeros(size.nodes, int), jnp.zeros((slots, size.nodes))
        return jax.lax.scan(step, start, jnp.arange(size.steps))[1].sum()

    program = Compiled(simulate, edges)

    def measure() -> Outcome:
        program(edges)
        seconds, spikes = program.time(setting.seconds, edges)
        return brunel.outcome(size, seconds, program.compile_seconds, spikes)

    return measure


def contenders(workload: Workload, setting: Setting) -> Iterator[Contender]:
    if isinstance(workload.problem, brunel.Brunel):
        for variant in ("csr", "layout"):
            size = workload.problem.size(setting)
            prepare = functools.partial(_prepare, size, setting, variant == "layout")
            yield Contender("brainevent", prepare, variant)
