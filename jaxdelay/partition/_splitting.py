"""Keeps modules that only xla can run from taking the others on their device off the kernels."""

import functools
import math
from collections.abc import Collection

import jax
from jaxtyping import PyTree

from jaxdelay._base import compiled
from jaxdelay.engines import (
    Example,
    Feeds,
    FusedEngine,
    Job,
    Prepared,
    Records,
    Span,
    as_opaque,
    differentiated_as,
    prepare,
    run_span,
)
from jaxdelay.lowering import Plan
from jaxdelay.network import State
from jaxdelay.neurons import AbstractStepper
from jaxdelay.partition._host import LONGEST_WINDOW, Host, Windows
from jaxdelay.partition._links import between, can_wait, ends, least_lag, module_of, modules_of
from jaxdelay.partition._part import Part, joined, share_out

# A window costs as much to start as 2 to 4 steps on xla.
_LEAST_WINDOW = 8
# Fewer nodes and edges than this would gain less than a second engine takes to compile.
_LEAST_SIZE = 64

# The modules of each part.
Groups = tuple[tuple[str, ...], ...]


def prepare_on_one_device(job: Job) -> Prepared:
    """`job` on one engine or, for a system of modules where that pays, on two."""
    groups, lag = split(job, modules_of(job.plan.parts.models), 1)
    if len(groups) == 1:
        return prepare(job)
    parts = [Part.of(job, modules) for modules in groups]
    return prepared(_run_apart, (parts, int(min(lag, LONGEST_WINDOW))), parts)


def prepared(run: PyTree, arrays: PyTree, parts: list[Part]) -> Prepared:
    """A run of several `parts`."""
    names = {part.engines[0].name for part in parts}
    others = {(part.engines[1] or part.engines[0]).name for part in parts}
    seconds = sum(part.engines[0].seconds_per_step(part.plan) for part in parts)
    return Prepared(run, arrays, "+".join(sorted(names)), "+".join(sorted(others)), seconds)


def split(job: Job, modules: tuple[str, ...], least: int) -> tuple[Groups, float]:
    """`modules` as one part or two, and the shortest lag between them, which is `least` or more."""
    plan, together = job.plan, ((modules,), math.inf)
    if job.engine != "auto" or len(modules) < 2 or _size(plan, modules) < _LEAST_SIZE:
        return together
    if not (slow := _slow_modules(job, modules)):
        return together
    # A link that is short, or may be so, ties its two modules together.
    joins = [(name, set(ends(route))) for name, route in plan.routes.items()]
    lags = [(p, least_lag(plan, n) or 0) for n, p in joins if len(p & set(modules)) == 2]
    for _ in modules:
        slow.update(*(p for p, lag in lags if p & slow and lag < max(least, _LEAST_WINDOW)))
    fast = tuple(module for module in modules if module not in slow)
    lag = min((lag for pair, lag in lags if len(pair & slow) == 1), default=math.inf)
    # Each window also goes through the pasts and queues, at about half an edge's cost a value.
    size = _size(plan, fast)
    if size < _LEAST_SIZE or 2 * size * lag < _kept(plan, job.state, modules):
        return together
    return (fast, tuple(sorted(slow))), lag


@compiled
def _run_apart(
    arrays: tuple[list[Part], int], state: State, feeds: Feeds, span: Span
) -> tuple[State, Records]:
    def run(windows: Windows, parts: list[Part], state: State, feeds: Feeds) -> PyTree:
        shares = share_out(parts, state, feeds)
        host = Host(parts, shares, state.key, windows)
        states, records = run_span(host, shares.states, state.step, shares.feeds, span)
        return joined(state, states), records

    parts, window = arrays
    runs = (functools.partial(run, Windows(window, is_so)) for is_so in (False, True))
    return differentiated_as(*runs, *as_opaque((parts, state, feeds)))


def _size(plan: Plan, modules: Collection[str]) -> int:
    """The nodes of some modules, and the edges among them."""
    nodes = [x.size for name, x in plan.parts.models.items() if module_of(name) in modules]
    links = (plan.links | plan.spike_links).values()
    return sum(nodes) + sum(link.count for link in links if set(ends(link.route)) <= set(modules))


def _kept(plan: Plan, state: State, modules: Collection[str]) -> int:
    """The values in the pasts and the queues of some modules."""
    memory: PyTree = state.memory
    pasts = [rows for owner, rows in state.past.items() if module_of(owner) in modules]
    queues = [memory[n].queue for n, x in plan.spike_links.items() if ends(x.route)[1] in modules]
    return sum(rows.size for rows in jax.tree.leaves((pasts, queues)))


def _slow_modules(job: Job, modules: tuple[str, ...]) -> set[str]:
    """The modules that keep the others from being fused, if there are such."""
    plan = job.plan
    homes = {module: module for module in modules_of(plan.parts.models)}
    if not all(can_wait(plan, name) for name in between(plan, homes)):
        return set()

    def is_fused(group: set[str]) -> bool:
        own = job if len(group) == len(homes) else Part.without_engine(plan, group).job(job)
        return not FusedEngine(job.platform).supports(own.plan, Example.of(own.state, own.feeds))

    # Asking compiles a kernel, so it starts with the group that is likeliest to run.
    steppers = (o for o, x in plan.parts.models.items() if issubclass(x.kind, AbstractStepper))
    fast = set(modules) - set(map(module_of, steppers))
    if fast and not is_fused(fast):
        fast = {module for module in fast if is_fused({module})}
        fast = fast if fast and is_fused(fast) else set()
    return set(modules) - fast if fast else set()
