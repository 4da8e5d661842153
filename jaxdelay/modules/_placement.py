"""Assigns the modules of a system to devices."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, final

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh

from jaxdelay._spreading import devices_of, line_of, onto
from jaxdelay._values import as_time, is_traced, replace, unknown, whole_steps
from jaxdelay.couplings._wire import Wire
from jaxdelay.delays._events import round_delays
from jaxdelay.delays._lags import split_delays
from jaxdelay.modules._crossing import crossing_names, module_of
from jaxdelay.modules._part import Whole
from jaxdelay.modules._windows import run_windows
from jaxdelay.network import Network
from jaxdelay.synapses._base import AbstractSynapse, reads_at_arrival


def place(
    system: Network,
    devices: Mapping[str, int] | None,
    *,
    mesh: Mesh | None = None,
    window: float | None = None,
) -> Network:
    """The same system, with its modules on several devices. Results agree to rounding.

    Each device runs its modules alone for one window, and then sends what the wired ports showed in
    that time. With several processes, each of them makes the same calls, and gets all results.

    Args:
        system: A network from `connect`.
        devices: For each module, the index of its device in the mesh. `None` removes a placement.
        mesh: The devices, by default `jax.devices()`.
        window: The time between exchanges in ms, by default the shortest delay between devices.
            Give a shorter one if those delays will be traced and may shrink.
    """
    if not isinstance(system, Network):
        raise TypeError(f"`system` is a {type(system).__name__}. Pass the result of `connect`.")
    if devices is None:
        return replace(system, _placement=None)
    if not isinstance(devices, Mapping):
        raise TypeError(f"`devices` is {devices!r}. Pass `{{module: index of its device}}`.")
    available = jax.devices() if mesh is None else devices_of(mesh)
    _check_devices(system, devices, len(available))
    # Every process must take part in a program, if only to get its results.
    used = sorted(set(devices.values())) if jax.process_count() == 1 else range(len(available))
    hosts = {module: used.index(index) for module, index in devices.items()}
    shortest = shortest_lag(system, hosts)
    if window is not None:
        steps = whole_steps("window", as_time("window", window), system.dt)
        if steps > shortest:
            raise ValueError(
                f"`window` is {window:g} ms, but a link between devices takes only "
                f"{shortest * system.dt:g} ms. Use that or less."
            )
    elif any(is_traced(system.projections[n].edges.delays) for n in crossing_names(system, hosts)):
        raise ValueError("Delays between devices are traced. Pass the shortest as `window`.")
    elif shortest < math.inf:
        window = int(shortest) * system.dt
    ids = tuple(available[index].id for index in used)
    placement = Placement(tuple(sorted(hosts.items())), available[0].platform, ids, window)
    return replace(system, _placement=placement)


@final
class Placement(eqx.Module):
    """Where a system runs.

    Attributes:
        hosts: Each module, with its place among the `ids`.
        ids: JAX's ids of the devices.
        window: The longest time between exchanges in ms, if there are any.
    """

    hosts: tuple[tuple[str, int], ...] = eqx.field(static=True)
    platform: str = eqx.field(static=True)
    ids: tuple[int, ...] = eqx.field(static=True)
    window: float | None = eqx.field(static=True)

    def mesh(self) -> Mesh:
        """The devices, along one axis."""
        known = {d.id: d for d in jax.devices() if d.platform == self.platform}
        if not set(self.ids) <= set(known):
            raise ValueError(
                f"The system is placed on the {self.platform} devices {self.ids}, but there are "
                f"only {jax.devices()}. Call `modules.place` again, with `None` for one device."
            )
        return line_of([known[number] for number in self.ids])

    def steps(self, net: Network) -> int | None:
        """The steps in a window, which follows delays that were `set` shorter."""
        if self.window is None:
            return None
        planned = max(math.floor(self.window / net.dt + 1e-6), 1)
        return int(min(planned, shortest_lag(net, dict(self.hosts))))

    def runner(self, net: Network) -> Any:
        """What `simulate` calls in place of its own compiled loop."""
        mesh, window = self.mesh(), self.steps(net)

        def run(*args: Any) -> Any:
            *arrays, spans, engine, _ = args
            whole = Whole(*onto(mesh, arrays))
            names = crossing_names(net, dict(self.hosts))
            traced = tuple(n for n in names if is_traced(net.projections[n].edges.delays))
            return run_windows(whole, spans, engine, mesh, self.hosts, window, traced)

        return run


def shortest_lag(net: Network, hosts: Mapping[str, int]) -> float:
    """The fewest whole steps that a link between hosts takes, of those that are not traced."""
    shortest = math.inf
    for name in crossing_names(net, hosts):
        projection = net.projections[name]
        kind, delays = projection.coupling, projection.edges.delays
        is_spiking = isinstance(kind, AbstractSynapse)
        is_link = kind.before_threshold and not reads_at_arrival(kind) if is_spiking else False
        if not (is_link or isinstance(kind, Wire)):
            raise ValueError(f"{name!r} joins two devices, which only a `Pattern`'s links can do.")
        if is_traced(delays):
            continue
        lags = (
            round_delays(delays, net.dt)
            if is_spiking
            else split_delays(delays, net.dt, "linear")[0]
        )
        shortest = min(shortest, np.min(lags, initial=math.inf))
        if shortest < 1:
            raise ValueError(
                f"A link of {name!r} takes {delays.min():g} ms. Give it at least one step: "
                f"{net.dt:g} ms."
            )
    return shortest


def modules_of(system: Network) -> list[str]:
    """The names of a system's modules."""
    if not all("/" in name for name in system.populations):
        raise ValueError("This network is not made of modules. Pass the result of `connect`.")
    return sorted(set(map(module_of, system.populations)))


def _check_devices(system: Network, devices: Mapping[str, int], count: int) -> None:
    modules = modules_of(system)
    for module, index in devices.items():
        if module not in modules:
            raise ValueError(unknown("module", module, modules))
        if not isinstance(index, numbers.Integral) or not 0 <= int(index) < count:
            raise ValueError(
                f"{module!r} is placed on device {index!r}. Pass an index from 0 to {count - 1}; "
                "for more CPU devices, set JAX_NUM_CPU_DEVICES before starting Python."
            )
    if missing := [module for module in modules if module not in devices]:
        raise ValueError(f"`devices` leaves out {missing}. Give every module a device.")
