"""Keeps modules that only xla can run from taking the others on their device off the kernels."""

import dataclasses
import math
from collections.abc import Collection
from typing import Any, final

import equinox as eqx
import jax
from jaxtyping import Array

from jaxdelay._base import compiled, replace
from jaxdelay.engines._run import Span
from jaxdelay.modules._host import Groups, Host
from jaxdelay.modules._links import between, ends, is_link, least_lag, module_of, modules_of
from jaxdelay.modules._part import Part, Whole
from jaxdelay.modules._windows import LONGEST_WINDOW, engine_name, run_windows
from jaxdelay.network import Network, State
from jaxdelay.neurons import AbstractStepper
from jaxdelay.simulation import as_opaque, run_compiled

# A window costs as much to start as 2 to 4 steps on xla.
_LEAST_WINDOW = 8
# Fewer nodes and edges than this would gain less than a second engine takes to compile.
_LEAST_SIZE = 64


def unplaced(system: Network) -> Network:
    """`system` without a placement. One that no split could speed up is an ordinary network."""
    modules = modules_of(system)
    may_split = len(modules) > 1 and _size(system, modules) >= _LEAST_SIZE
    return replace(system, _placement=_Unplaced() if may_split else None)


@final
@dataclasses.dataclass(frozen=True)
class Splitter:
    """Divides the modules of a device into those that can be fused and the rest, where that pays.

    It remembers which can, since finding out takes a trace, and `set` does not change it.
    """

    _slow: dict[Any, set[str]] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def split(
        self, net: Network, whole: Whole, modules: tuple[str, ...], platform: str, least: int
    ) -> tuple[Groups, float]:
        """One part or two, and the shortest lag between them, which is `least` or more."""
        together = (modules,), math.inf
        if len(modules) < 2 or _size(net, modules) < _LEAST_SIZE:
            return together
        if (modules, platform) not in self._slow:
            self._slow[modules, platform] = _slow_modules(whole, modules, platform)
        if not (slow := set(self._slow[modules, platform])):
            return together
        # A link that is short, or may be so, ties its two modules together.
        joins = [(name, set(ends(route))) for name, route in net._routes.items()]
        lags = [(p, least_lag(net, n) or 0) for n, p in joins if len(p & set(modules)) == 2]
        for _ in modules:
            slow.update(*(p for p, lag in lags if p & slow and lag < max(least, _LEAST_WINDOW)))
        fast = tuple(module for module in modules if module not in slow)
        lag = min((lag for pair, lag in lags if len(pair & slow) == 1), default=math.inf)
        # Each window also goes through the pasts and queues, at about half an edge's cost a value.
        size = _size(net, fast)
        if size < _LEAST_SIZE or 2 * size * lag < _kept(net, whole.state, modules):
            return together
        return (fast, tuple(sorted(slow))), lag


@final
@dataclasses.dataclass(frozen=True)
class _Unplaced:
    """Stands for the placement of a system that has none, and so runs wherever it is called."""

    _splitter: Splitter = dataclasses.field(default_factory=Splitter)

    ids = ()

    def runner(self, net: Network) -> Any:
        """What `simulate` calls in place of its own compiled loop."""

        def run(*args: Any) -> Any:
            *arrays, spans, engine, platform = args
            if engine == "auto":
                whole, modules = Whole(*arrays), tuple(modules_of(net))
                groups, lag = self._splitter.split(net, whole, modules, platform, 1)
                if len(groups) > 1:
                    window = int(min(lag, LONGEST_WINDOW))
                    return _run_apart(whole, spans, groups, window, platform)
            return run_compiled(*args)

        return run


@compiled
def _run_apart(
    whole: Whole, spans: tuple[Span, Span], groups: Groups, window: int, platform: str
) -> tuple[State, dict[str, Array], str]:
    whole = jax.tree.map(as_opaque, whole)
    host = Host(whole, groups, "auto", platform)
    return *run_windows(host, whole, spans, window), engine_name(host.engines)


def _size(net: Network, modules: Collection[str]) -> int:
    """The nodes of some modules, and the edges among them."""
    nodes = [p.size for name, p in net.populations.items() if module_of(name) in modules]
    own = [name for name, route in net._routes.items() if set(ends(route)) <= set(modules)]
    return sum(nodes) + sum(len(net.projections[name].edges.topology) for name in own)


def _kept(net: Network, state: State, modules: Collection[str]) -> int:
    """The values in the pasts and the queues of some modules."""
    pasts = [rows for owner, rows in state.past.items() if module_of(owner) in modules]
    routes = net._routes
    queues = [rows for name, rows in state._queues.items() if ends(routes[name])[1] in modules]
    return sum(rows.size for rows in jax.tree.leaves((pasts, queues)))


def _slow_modules(whole: Whole, modules: tuple[str, ...], platform: str) -> set[str]:
    """The modules that keep the others from being fused, if there are such."""
    net = whole.net
    if not all(is_link(net.projections[n]) for n in between(net, {m: m for m in modules_of(net)})):
        return set()

    def is_fused(group: set[str]) -> bool:
        def build(whole: Whole) -> None:
            Part(jax.tree.map(as_opaque, whole), group, "fused", platform)

        try:
            eqx.filter_eval_shape(build, whole)
        except RuntimeError:
            return False
        return True

    # Asking compiles a kernel, so it starts with the group that is likeliest to run.
    steppers = (o for o, p in net.populations.items() if isinstance(p.model, AbstractStepper))
    fast = set(modules) - set(map(module_of, steppers))
    if fast and not is_fused(fast):
        fast = {module for module in fast if is_fused({module})}
        fast = fast if fast and is_fused(fast) else set()
    return set(modules) - fast if fast else set()
