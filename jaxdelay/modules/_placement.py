"""Assigns the modules of a system to devices."""

import dataclasses
import math
import numbers
from collections.abc import Mapping

import jax
from jax.sharding import Mesh

from jaxdelay._base import as_time, devices_of, replace, unknown, whole_steps
from jaxdelay.lowering import lower
from jaxdelay.network import Network
from jaxdelay.partition import Placement, between, least_lag, modules_of, shortest_lag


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
        modules_in(system)
        return replace(system, _runner=None)
    if not isinstance(devices, Mapping):
        raise TypeError(f"`devices` is {devices!r}. Pass `{{module: index of its device}}`.")
    available = jax.devices() if mesh is None else devices_of(mesh)
    _check_devices(system, devices, len(available))
    # Every process must take part in a program, if only to get its results.
    used = sorted(set(devices.values())) if jax.process_count() == 1 else range(len(available))
    hosts = {module: used.index(index) for module, index in devices.items()}
    ids = tuple(available[index].id for index in used)
    placement = Placement(tuple(sorted(hosts.items())), available[0].platform, ids, None)
    system = replace(system, _runner=placement)
    plan = lower(system, system.init())
    shortest = shortest_lag(plan, hosts)
    if window is not None:
        steps = whole_steps("window", as_time("window", window), system.dt)
        if steps > shortest:
            raise ValueError(
                f"`window` is {window:g} ms, but a link between devices takes only "
                f"{shortest * system.dt:g} ms. Use that or less."
            )
    elif any(least_lag(plan, name) is None for name in between(plan, hosts)):
        raise ValueError("Delays between devices are traced. Pass the shortest as `window`.")
    elif shortest < math.inf:
        window = int(shortest) * system.dt
    return replace(system, _runner=dataclasses.replace(placement, window=window))


def modules_in(system: Network) -> tuple[str, ...]:
    """The names of a system's modules."""
    if not (modules := modules_of(system.populations)):
        raise ValueError("This network is not made of modules. Pass the result of `connect`.")
    return modules


def _check_devices(system: Network, devices: Mapping[str, int], count: int) -> None:
    modules = modules_in(system)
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
