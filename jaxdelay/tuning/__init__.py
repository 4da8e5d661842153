"""What sweeps and fits share: names to values, the delay budget, batches and divergence."""

from jaxdelay.tuning._batches import batched, check_mesh
from jaxdelay.tuning._data import as_arrays, stack, stacked_data, take
from jaxdelay.tuning._delay_budget import DelayBudget
from jaxdelay.tuning._divergence import blanked, type_with_nan, with_divergence
from jaxdelay.tuning._values import (
    Apply,
    Values,
    as_repeats,
    check_all_used,
    check_function,
    check_network,
    is_legal,
    is_on_edges,
    locate,
    longest_delays,
    map_networks,
    names_read,
    networks,
    noise_key,
    taking_key,
    tuned,
)

__all__ = [
    "Apply",
    "DelayBudget",
    "Values",
    "as_arrays",
    "as_repeats",
    "batched",
    "blanked",
    "check_all_used",
    "check_function",
    "check_mesh",
    "check_network",
    "is_legal",
    "is_on_edges",
    "locate",
    "longest_delays",
    "map_networks",
    "names_read",
    "networks",
    "noise_key",
    "stack",
    "stacked_data",
    "take",
    "taking_key",
    "tuned",
    "type_with_nan",
    "with_divergence",
]
