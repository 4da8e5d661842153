"""Checks every point of a sweep, and finds its longest delays, before anything is simulated."""

import jax
import numpy as np
from jaxtyping import Array

from jaxdelay import tuning
from jaxdelay.network import Network
from jaxdelay.sweeping._compiler import Compiler
from jaxdelay.sweeping._space import Space

_NUMBERS_AT_ONCE = 2**24


def max_delays(space: Space) -> dict[str, float]:
    """A `max_delay` for each projection that covers every point. A cohort shares it."""
    compiler = Compiler(is_shared=len(space.nets) > 1)
    found: dict[str, float] = {}
    for index, net in enumerate(space.nets):
        for name, delay in _longest_delays(space, index, compiler).items():
            given = net.projections[name].max_delay if name in net.projections else 0.0
            found[name] = max(delay, given, found.get(name, 0.0))
    return found


def points_at_once(space: Space, net: Network) -> int:
    """How many points are checked in one batch."""
    numbers = sum(np.size(leaf) for leaf in jax.tree.leaves((net, space.at(0))))
    return min(max(_NUMBERS_AT_ONCE // max(numbers, 1), 1), space.points)


def _longest_delays(space: Space, index: int, compiler: Compiler) -> dict[str, float]:
    net, size = space.nets[index], points_at_once(space, space.nets[index])

    def check(_: None, values: tuning.Values, _point: Array) -> tuple[Array, dict[str, Array]]:
        result = tuning.tuned(net, values, space.apply)
        return tuning.is_legal(result), tuning.longest_delays(result)

    def arguments(first: int) -> tuple[None, tuning.Values, np.ndarray]:
        points = np.minimum(np.arange(first, first + size), space.points - 1)
        return None, space.at(points), points.astype(np.uint32)

    lowered, constants = compiler.lower(tuning.batched(check), *arguments(0))
    program = lowered.compile()
    longest: dict[str, float] = {}
    for first in range(0, space.points, size):
        legal, delays = jax.device_get(program(constants, *arguments(first)))
        legal = np.all([legal, *map(np.isfinite, delays.values())], axis=0)
        if not legal.all():
            _refuse(space, net, index * space.points + first + int(legal.argmin()))
        longest = {name: max(float(d.max()), longest.get(name, 0)) for name, d in delays.items()}
    return longest


def _refuse(space: Space, net: Network, point: int) -> None:
    try:
        with np.errstate(all="ignore"):
            tuning.tuned(net, space.at(point), space.apply)
    except ValueError as error:
        raise ValueError(f"At {space.describe(point)}: {error}") from None
    raise ValueError(
        f"At {space.describe(point)} a parameter or delay is out of the range of floating-point "
        "numbers. Leave that point out."
    )
