"""Turns the samples of a block into records, across nodes and outside the engine's loop."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay.lowering import Plan
from jaxdelay.monitors import AbstractMonitor


def is_reduced(plan: Plan, name: str) -> bool:
    """Whether the samples of a monitor may take more memory than its records."""
    signal, source = plan.watches[name].signal, plan.parts.monitors[name].whole
    if name in plan.pools:
        return True
    keeps_all = [len(x) for x in source.axes(signal).values() if x] == [len(signal.labels)]
    return type(source).combine is not AbstractMonitor.combine and not keeps_all


def records_of_block(
    plan: Plan, name: str, samples: PyTree, pooled: PyTree, start: Array, length: int
) -> tuple[PyTree, Array]:
    """A pool's next memory, and the records of the `length` steps from `start`.

    There are as many records as a block of that length can hold, so the last may mean nothing.
    """
    source, watch, monitor = (
        plan.parts.monitors[name].whole,
        plan.watches[name],
        plan.pools.get(name),
    )
    every = watch.sample_steps
    numbers = start // every + 1 + jnp.arange(-(-length // every), dtype=jnp.int32)
    is_real = numbers <= (start + length) // every
    if length % every:
        samples = jax.tree.map(lambda rows: jnp.where(is_real[:, None], rows, 0), samples)
    records = jax.vmap(lambda sample: source.combine(sample, watch.signal))(samples)
    if monitor is None:
        return pooled, records

    ratio = watch.record_steps // every

    def gather(loop: PyTree, scanned: PyTree) -> tuple[PyTree, None]:
        (memory, reports), (record, number, is_real) = loop, scanned
        memory = lax.cond(is_real, monitor.update, lambda memory, _: memory, memory, record)
        row = number // ratio - start // watch.record_steps - 1
        is_due = is_real & (number % ratio == 0)
        reports = lax.cond(
            is_due, lambda: reports.at[row].set(monitor.report(memory)), lambda: reports
        )
        return (memory, reports), None

    report = jax.eval_shape(lambda memory: monitor.report(memory), pooled)
    reports = jnp.zeros((-(-length // watch.record_steps), *report.shape), report.dtype)
    return lax.scan(gather, (pooled, reports), (records, numbers, is_real))[0]
