"""Turns the names or numbers at the ends of listed edges into indices."""

import numpy as np

from jaxdelay.readers import _files
from jaxdelay.readers._cells import is_blank, is_number
from jaxdelay.readers._contents import Labels, Options

_AS_NAMES = "`numbering='names'` if the numbers are only identifiers"


def number_nodes(
    sources: list[str], targets: list[str], options: Options
) -> tuple[Labels, np.ndarray, np.ndarray, bool]:
    """The labels, the index of each source and target, and whether that order means anything."""
    names = list(dict.fromkeys(end for edge in zip(sources, targets, strict=True) for end in edge))
    numbers = None if options.numbering == "names" else _whole_numbers(names)
    if numbers is not None:
        first = _first_number(numbers, options)
        size = max(numbers) - first + 1
        if options.labels is not None:
            size = max(size, len(options.labels))
        labels = tuple(str(number) for number in range(first, first + size))
        index = {name: number - first for name, number in zip(names, numbers, strict=True)}
    elif options.numbering in (0, 1):
        raise ValueError("its nodes are not all whole numbers. Leave out `numbering`.")
    else:
        odd = [name for name in names if not is_number(name) or is_blank(name)]
        if options.numbering is None and 0 < len(odd) < len(names) and all(map(is_blank, odd)):
            raise ValueError(
                f"it has {odd[0]!r} among its numbered nodes. Remove that edge, "
                "or pass `numbering='names'` if this is a name."
            )
        labels = tuple(names) if options.labels is None else options.labels
        _files.check_nodes(len(labels))
        index = {label: i for i, label in enumerate(labels)}
        if len(index) < len(labels):
            raise ValueError("`labels` holds a name twice. List each node once.")
        if unknown := [name for name in names if name not in index]:
            raise ValueError(f"its edges name {unknown[:3]}, which `labels` lacks. Add them.")
    return (
        labels,
        np.array([index[name] for name in sources], dtype=np.int64),
        np.array([index[name] for name in targets], dtype=np.int64),
        numbers is not None or options.labels is not None,
    )


def _whole_numbers(names: list[str]) -> list[int] | None:
    try:
        numbers = [float(name) for name in names]
    except ValueError:
        return None
    # `float` takes "9_46" for 946.
    if any("_" in name for name in names) or not all(number.is_integer() for number in numbers):
        return None
    return [int(number) for number in numbers]


def _first_number(numbers: list[int], options: Options) -> int:
    lowest, highest = min(numbers), max(numbers)
    if highest + (lowest == 0) > _files.MAX_NODES:
        raise ValueError(
            f"it has a node numbered {highest}, and the limit is {_files.MAX_NODES}. "
            f"Correct the number, or pass {_AS_NAMES}."
        )
    stated = options.numbering if isinstance(options.numbering, int) else None
    if lowest < (stated or 0):
        raise ValueError(
            f"it has a node numbered {lowest}, below the first index, {stated or 0}. "
            f"Correct the number or `numbering`, or pass {_AS_NAMES}."
        )
    if stated is not None:
        return stated
    count = highest if options.labels is None else len(options.labels)
    if lowest == 0 or len(set(numbers)) == highest == count:
        return lowest
    raise ValueError(
        f"its node numbers run from {lowest} to {highest}, but some nodes have no edge, so the "
        f"first index is unknown. Pass `numbering=0` or `numbering=1`, or {_AS_NAMES}."
    )
