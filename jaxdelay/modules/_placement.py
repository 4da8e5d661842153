"""Assigns the modules of a system to devices."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, final

import equinox as eqx
import jax
from jax.sharding import Mesh

from jaxdelay._base import as_time, devices_of, line_of, onto, replace, unknown, whole_steps
from jaxdelay.engines._choice import EngineName
from jaxdelay.modules._devices import run_on_devices
from jaxdelay.modules._host import Groups
from jaxdelay.modules._links import between, is_link, least_lag, modules_of
from jaxdelay.modules._part import Whole
from jaxdelay.modules._splitting import Splitter, unplaced
from jaxdelay.modules._traced import TracedDelays
from jaxdelay.modules._windows import LONGEST_WINDOW
from jaxdelay.network import Network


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
        return unplaced(system)
    if not isinstance(devices, Mapping):
        raise TypeError(f"`devices` is {devices!r}. Pass `{{module: index of its device}}`.")
    available = jax.devices() if mesh is None else devices_of(mesh)
    _check_devices(system, devices, len(available))
    # Every process must take part in a program, if only to get its results.
    used = sorted(set(devices.values())) if jax.process_count() == 1 else range(len(available))
    hosts = {module: used.index(index) for module, index in devices.items()}
    shortest = _shortest_lag(system, hosts)
    if window is not None:
        steps = whole_steps("window", as_time("window", window), system.dt)
        if steps > shortest:
            raise ValueError(
                f"`window` is {window:g} ms, but a link between devices takes only "
                f"{shortest * system.dt:g} ms. Use that or less."
            )
    elif any(least_lag(system, name) is None for name in between(system, hosts)):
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
    _splitter: Splitter = eqx.field(static=True, default_factory=Splitter, repr=False)

    def mesh(self) -> Mesh:
        """The devices, along one axis."""
        known = {d.id: d for d in jax.devices() if d.platform == self.platform}
        if not set(self.ids) <= set(known):
            raise ValueError(
                f"The system is placed on the {self.platform} devices {self.ids}, but there are "
                f"only {jax.devices()}. Call `modules.place` again, with `None` for one device."
            )
        return line_of([known[number] for number in self.ids])

    def arrange(
        self, net: Network, whole: Whole, engine: EngineName
    ) -> tuple[tuple[Groups, ...], int]:
        """The parts of each device, and the window, which follows delays `set` shorter."""
        least, window = 1, float(LONGEST_WINDOW)
        if self.window is not None:
            planned = max(math.floor(self.window / net.dt + 1e-6), 1)
            least = window = int(min(planned, _shortest_lag(net, dict(self.hosts)), window))
        groups: list[Groups] = []
        for index in range(len(self.ids)):
            modules = tuple(module for module, host in self.hosts if host == index)
            parts: Groups = (modules,) if modules else ()
            if modules and engine == "auto":
                parts, lag = self._splitter.split(net, whole, modules, self.platform, least)
                window = min(window, lag)
            groups.append(parts)
        return tuple(groups), int(window)

    def runner(self, net: Network) -> Any:
        """What `simulate` calls in place of its own compiled loop."""
        mesh, traced = self.mesh(), TracedDelays.of(net, between(net, dict(self.hosts)))

        def run(*args: Any) -> Any:
            *arrays, spans, engine, _ = args
            whole = Whole(*onto(mesh, arrays))
            groups, window = self.arrange(net, whole, engine)
            return run_on_devices(whole, spans, engine, mesh, groups, window, traced)

        return run


def _shortest_lag(net: Network, hosts: Mapping[str, int]) -> float:
    """The fewest whole steps that a link between hosts takes, of those that are not traced."""
    shortest = math.inf
    for name in between(net, hosts):
        if not is_link(net.projections[name]):
            raise ValueError(f"{name!r} joins two devices, which only a `Pattern`'s links can do.")
        if (lag := least_lag(net, name)) is None:
            continue
        if lag < 1:
            raise ValueError(
                f"A link of {name!r} takes {net.projections[name].edges.delays.min():g} ms. "
                f"Give it at least one step: {net.dt:g} ms."
            )
        shortest = min(shortest, lag)
    return shortest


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
