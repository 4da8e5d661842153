"""How many steps a `max_delay` spans."""

import math
from typing import Literal

Interpolation = Literal["linear", "nearest"]


def longest_lag(max_delay: float, dt: float) -> int:
    """The most whole steps that `max_delay` allows, with room for rounding in float32."""
    if not max_delay / dt < 2**30:
        raise ValueError(
            f"A `max_delay` of {max_delay:g} ms is {max_delay / dt:g} steps, too many to keep. "
            "Check that `lengths` are in mm, `speed` in mm/ms and `delays` in ms."
        )
    return math.floor(max_delay / dt * (1 + 1e-6)) + 1


def queue_slots(max_delay: float, dt: float) -> int:
    """The slots of a spike queue. One spare keeps a new spike off the slot that is being read."""
    return longest_lag(max_delay, dt) + 2
