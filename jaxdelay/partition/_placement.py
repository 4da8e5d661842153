"""The `Runner` of a system whose modules are assigned to devices."""

import dataclasses
import math
from collections.abc import Mapping
from typing import final

import jax
from jax.sharding import Mesh

from jaxdelay._base import line_of, on_the_host
from jaxdelay.engines import Job, Prepared
from jaxdelay.lowering import Plan
from jaxdelay.partition._devices import Placed, run_on_devices
from jaxdelay.partition._exchange import Channel
from jaxdelay.partition._host import LONGEST_WINDOW
from jaxdelay.partition._links import between, can_wait, ends, least_lag
from jaxdelay.partition._part import Part
from jaxdelay.partition._splitting import prepared, split
from jaxdelay.partition._traced import TracedDelays


@final
@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a system runs.

    Attributes:
        hosts: Each module, with its place among the `ids`.
        ids: JAX's ids of the devices.
        window: The longest time between exchanges in ms, if there are any.
    """

    hosts: tuple[tuple[str, int], ...]
    platform: str
    ids: tuple[int, ...]
    window: float | None

    def prepare(self, job: Job) -> Prepared:
        placed = self.arrange(job)
        return prepared(run_on_devices, placed, [part for own in placed.parts for part in own])

    def arrange(self, job: Job) -> Placed:
        """The parts of each device, and the window, which follows delays that are `set` shorter."""
        plan, hosts, job = job.plan, dict(self.hosts), job._replace(platform=self.platform)
        least, window = 1, float(LONGEST_WINDOW)
        if self.window is not None:
            planned = max(math.floor(self.window / plan.dt + 1e-6), 1)
            least = window = int(min(planned, shortest_lag(plan, hosts), window))
        parts: list[list[Part]] = []
        with on_the_host(True):
            for device in range(len(self.ids)):
                modules = tuple(module for module, host in self.hosts if host == device)
                groups, lag = split(job, modules, least)
                parts.append([Part.of(job, group) for group in groups if group])
                window = min(window, lag)
        ports = {n: len(x.wired) for own in parts for part in own for n, x in part.outlets.items()}
        channels = []
        for name in (names := between(plan, hosts)):
            sender, receiver = ends(plan.routes[name])
            channels.append(Channel(name, hosts[sender], hosts[receiver], ports[name]))
        return Placed(
            parts, tuple(channels), self._mesh(), int(window), TracedDelays.of(plan, names)
        )

    def _mesh(self) -> Mesh:
        known = {d.id: d for d in jax.devices() if d.platform == self.platform}
        if not set(self.ids) <= set(known):
            raise ValueError(
                f"The system is placed on the {self.platform} devices {self.ids}, but there are "
                f"only {jax.devices()}. Call `modules.place` again, with `None` for one device."
            )
        return line_of([known[number] for number in self.ids])


def shortest_lag(plan: Plan, hosts: Mapping[str, int]) -> float:
    """The fewest whole steps that a link between hosts takes, of those that are not traced."""
    shortest = math.inf
    for name in between(plan, hosts):
        if not can_wait(plan, name):
            raise ValueError(f"{name!r} joins two devices, which only a `Pattern`'s links can do.")
        if (lag := least_lag(plan, name)) == 0:
            raise ValueError(
                f"A link of {name!r} is shorter than a step. Give it at least one: {plan.dt:g} ms."
            )
        shortest = shortest if lag is None else min(shortest, lag)
    return shortest
