"""Looks at TVB's objects by their attributes alone, so that TVB is never imported."""

from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

import numpy as np

# An object of TVB's, which has no type annotations.
Tvb = Any
Entry = TypeVar("Entry")


def refuse(what: str, remedy: str) -> NoReturn:
    """Raises the error for a part of the simulator that has no counterpart."""
    raise ValueError(f"`from_tvb` cannot carry {what}. {remedy}")


def kind_of(part: Tvb) -> str:
    """The name of a class of TVB's own. Any other gets its module in front, and so matches none."""
    kind = type(part)
    is_own = kind.__module__.partition(".")[0] == "tvb"
    return kind.__name__ if is_own else f"{kind.__module__}.{kind.__name__}"


def look_up(role: str, part: Tvb, table: Mapping[str, Entry], remedy: str) -> Entry:
    """The entry for the class of `part`."""
    if (kind := kind_of(part)) not in table:
        refuse(f"the {role} `{kind}`", f"It knows {', '.join(table)}. {remedy}")
    return table[kind]


def shared_value(name: str, values: Tvb) -> float:
    """The one number of a setting that must be the same everywhere."""
    if len(distinct := np.unique(values)) != 1:
        refuse(f"several values of `{name}`", "Give it one value.")
    return float(distinct[0])


def node_values(name: str, values: Tvb, size: int) -> float | np.ndarray:
    """One number, or one for each node."""
    array = np.asarray(values, float).squeeze()
    if array.shape not in ((), (size,)):
        refuse(f"`{name}` of shape {np.shape(values)}", "Give it one value, or one for each node.")
    return array if array.ndim else float(array)


def mode_names(sim: Tvb, name: str) -> list[str]:
    """What each mode of one of TVB's quantities is called here."""
    count = sim.model.number_of_modes
    return [f"{name}_{mode}" for mode in range(count)] if count > 1 else [name]


def by_variable(sim: Tvb, array: np.ndarray, indices: Tvb = None) -> dict[str, np.ndarray]:
    """Splits [..., variable, node, mode], which holds all variables or those of `indices`."""
    variables = sim.model.state_variables
    chosen = variables if indices is None else [variables[index] for index in indices]
    return {
        name: array[..., row, :, mode]
        for row, variable in enumerate(chosen)
        for mode, name in enumerate(mode_names(sim, variable))
    }
