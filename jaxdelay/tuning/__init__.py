"""What sweeps and fits share: names to values, the delay budget, and resuming."""

from jaxdelay.tuning._values import (
    Apply,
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
    "as_repeats",
    "check_all_used",
    "check_function",
    "check_network",
    "is_legal",
    "is_on_edges",
    "locate",
    "longest_delays",
    "map_networks",
    "names_read",
    "networks",
    "noise_key",
    "taking_key",
    "tuned",
]
