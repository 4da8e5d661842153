"""Rules that build `Edges` in time and memory that follow their number, sorted by source.

`sources` and `targets` are each a population's size, or the indices of some of its nodes, such as
`range(800, 1000)`. `weights` and `delays` are each a number, an array with a value for each edge,
or a distribution: a function such as `lambda rng, count: rng.uniform(1.0, 2.0, count)` of a NumPy
generator, which may be called several times. `self_connections=False` leaves out the edges whose
two ends have the same index. `by_distance` and `by_position` take positions and functions of them.
"""

from jaxdelay.connect._rules import (
    all_to_all,
    fixed_in_degree,
    fixed_total,
    one_to_one,
    with_probability,
)
from jaxdelay.connect._spatial import by_distance, by_position

__all__ = [
    "all_to_all",
    "by_distance",
    "by_position",
    "fixed_in_degree",
    "fixed_total",
    "one_to_one",
    "with_probability",
]
