"""The fields of a network, for the functions that `Network` itself is built from."""

from collections.abc import Mapping
from typing import Protocol

import equinox as eqx
from jaxtyping import PyTree

from jaxdelay._base import PlainModule
from jaxdelay.monitors import Monitor
from jaxdelay.network._population import Population
from jaxdelay.network._projection import Projection
from jaxdelay.network._routes import Route
from jaxdelay.network._watches import Watch, watch
from jaxdelay.solvers import AbstractSolver


class Runner(Protocol):
    """Runs a network in another way than on the one device where it is called.

    Attributes:
        ids: JAX's ids of the devices that share the network's parts, if any do.
    """

    @property
    def ids(self) -> tuple[int, ...]: ...

    def prepare(self, job: PyTree) -> PyTree:
        """The `engines.Prepared` run of an `engines.Job`."""


class AbstractNetwork(PlainModule):
    """Populations, the projections between them, and what to record."""

    populations: dict[str, Population]
    projections: dict[str, Projection]
    monitors: dict[str, Monitor]
    dt: float = eqx.field(static=True)
    solver: AbstractSolver = eqx.field(static=True)
    _route_items: tuple[tuple[str, Route], ...] = eqx.field(static=True, repr=False)
    _runner: Runner | None = eqx.field(static=True, repr=False)

    @property
    def _routes(self) -> Mapping[str, Route]:
        return dict(self._route_items)

    @property
    def _is_placed(self) -> bool:
        return self._runner is not None and bool(self._runner.ids)

    def _watches(self) -> dict[str, Watch]:
        return {
            name: watch(name, monitor, self.populations, self.projections, self.dt)
            for name, monitor in sorted(self.monitors.items())
        }
