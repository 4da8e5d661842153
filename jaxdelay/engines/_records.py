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

    cadence = watch.cadence
    counts = cadence.count(jnp.append(numbers[:1] - 1, numbers) * every)
    is_due, rows = is_real & (jnp.diff(counts) > 0), counts[1:] - counts[0] - 1

    def gather(loop: PyTree, scanned: PyTree) -> tuple[PyTree, None]:
        (memory, reports), (record, is_real, is_due, row, lateness) = loop, scanned
        memory = lax.cond(is_real, monitor.update, lambda memory, _: memory, memory, record)
        reports = lax.cond(
            is_due,
            lambda: reports.at[row].set(monitor._report_late(memory, lateness)),
            lambda: reports,
        )
        return (memory, reports), None

    report = jax.eval_shape(lambda memory: monitor.report(memory), pooled)
    reports = jnp.zeros((cadence.most_in(length), *report.shape), report.dtype)
    scanned = records, is_real, is_due, rows, cadence.lateness(numbers * every)
    return lax.scan(gather, (pooled, reports), scanned)[0]
