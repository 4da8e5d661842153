"""Builds the linear system of a network, and the `Path` to a quantity or a monitor."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdelay._base import replace
from jaxdelay.linear._equations import Equations, Measure, Variables, holding, quantities, slopes
from jaxdelay.linear._filters import bold_filter, mixing, noise_filter
from jaxdelay.linear._newton import size_of
from jaxdelay.linear._roots import System
from jaxdelay.linear._spectra import Path
from jaxdelay.lowering import Nodewise
from jaxdelay.monitors import (
    AbstractAveragingMonitor,
    AbstractInstantMonitor,
    Bold,
    Covariance,
    FunctionalConnectivity,
)
from jaxdelay.network import Network, find


class Record(NamedTuple):
    """What a name stands for: a population's quantity, and any monitor that watches it."""

    owner: str
    quantity: str
    monitor: str | None = None


def record_named(net: Network, name: str) -> Record:
    """A monitor's name goes first, as it does in a run."""
    if not isinstance(name, str):
        raise TypeError(f"`name` is {name!r}. Pass the name of a variable or a monitor.")
    if name not in net.monitors:
        known = {
            owner: (*item.model.variables, *item.model.inputs, *item._derived)
            for owner, item in net.populations.items()
        }
        return Record(*find("monitor or quantity", name, known))
    if not isinstance(
        _monitor(net, name), Bold | AbstractAveragingMonitor | AbstractInstantMonitor
    ):
        raise TypeError(
            f"The monitor {name!r} is a `{type(net.monitors[name]).__name__}`, which has no linear "
            "form here. Use `Sample`, `Average`, `LeadField` or `Bold`, or 'population.quantity'."
        )
    watch = net._watches()[name]
    return Record(watch.owner, watch.quantity, name)


def _monitor(net: Network, name: str) -> object:
    monitor = net.monitors[name]
    return monitor.source if isinstance(monitor, Covariance | FunctionalConnectivity) else monitor


def system_at(net: Network, variables: Variables) -> tuple[System, Array]:
    """The linear system, and whether the network is at rest. If it is not, the system is NaN."""
    equations = Equations(net)
    x = equations.vector(variables)
    drift, is_held = equations.drift(x)
    matrix = equations.jacobian(x)
    scales = size_of(x) * matrix.row_sizes
    # A drift that is only rounding error does not hold a variable at its bound.
    is_held &= abs(drift) > 1000 * jnp.finfo(x.dtype).eps * scales
    is_at_rest = (is_held | (abs(drift) <= 1e-3 * scales)).all()
    matrix = holding(matrix, is_held)
    # Traced delays have passed no check yet.
    values = matrix.values * jnp.where(is_at_rest & (matrix.delays >= 0).all(), 1.0, jnp.nan)
    return System(replace(matrix, values=values), jnp.asarray(equations.nodes), is_held), is_at_rest


def path_to(net: Network, variables: Variables, system: System, record: Record) -> Path:
    """The path from the network's noise to a record."""
    equations = Equations(net)
    x = equations.vector(variables)
    readout, reads_edges = equations.sensitivity(record.owner, record.quantity, x)

    is_at_bound = equations.is_blocked(x, 1.0) | equations.is_blocked(x, -1.0)
    driven, noise = [np.zeros(0, int)], []
    for owner, places in equations.places.items():
        for name, kind in equations.noise(owner):
            at = places[equations.names(owner).index(name)]
            one = kind.map(noise_filter, variables[owner][name])
            # Where nothing holds a variable at its bound, even weak noise is cut off on one side.
            is_cut = is_at_bound[at] & ((one.d != 0) | one.b.any(axis=1))
            share = jnp.where(system.is_held[at], 0.0, jnp.where(is_cut, jnp.nan, 1.0))
            driven.append(at)
            noise.append(one._replace(c=one.c * share[:, None], d=one.d * share))

    balloon, mixer, window = None, None, 0.0
    if record.monitor is not None:
        monitor, watch = _monitor(net, record.monitor), net._watches()[record.monitor]
        (values,) = equations.measure(quantities(record.quantity), record.owner, x)
        if isinstance(monitor, Bold):
            balloon = Nodewise.of(monitor, len(values)).map(bold_filter, values)
            mixer = jax.jacfwd(monitor.combine)(values, watch.signal)
        else:
            assert isinstance(monitor, AbstractAveragingMonitor | AbstractInstantMonitor)
            mixer = mixing(monitor, values, watch.signal)
        if isinstance(monitor, AbstractAveragingMonitor) and watch.sample_steps > 1:
            window = watch.sample_steps * net.dt
    is_rough = reads_edges and balloon is None and not window
    driven_at = jnp.asarray(np.concatenate(driven))
    return Path(system.matrix, readout, driven_at, tuple(noise), balloon, mixer, window, is_rough)


def stimulus_onto(
    net: Network, variables: Variables, system: System, record: Record, owner: str, onto: str
) -> tuple[Float[Array, "state pushed"], Float[Array, "node pushed"]]:
    """The force of a unit stimulus at each node, and what it adds to the quantity at once."""
    equations, size = Equations(net), net.populations[owner].size
    x, places = equations.vector(variables), equations.places[owner]

    def change(what: Measure) -> Array:
        def measured(push: Array) -> Array:
            return equations.measure(what, owner, x, {onto: push})

        return jax.jvp(measured, (jnp.zeros(size),), (jnp.ones(size),))[1]

    force = jnp.zeros((equations.size, size)).at[places, np.arange(size)[None]].set(change(slopes))
    direct = jnp.zeros((net.populations[record.owner].size, size))
    if record.owner == owner:
        direct = jnp.diag(change(quantities(record.quantity))[0])
    return force * ~system.is_held[:, None], direct
