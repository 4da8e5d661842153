"""Matches two lists of region names."""

from jaxdelay.connectome import Matrix
from jaxdelay.readers._contents import Labels


def matching(labels: Labels, wanted: Labels) -> list[int] | None:
    """Where each of `wanted` stands in `labels`, or None if the two name different regions."""
    for spell in (str, str.casefold):
        have, want = list(map(spell, labels)), list(map(spell, wanted))
        if have == want:
            return list(range(len(have)))
        index = {label: i for i, label in enumerate(have)}
        if len(index) == len(have) == len(want) and index.keys() == set(want):
            return [index[label] for label in want]
    return None


def difference(first: Labels, second: Labels) -> str:
    """A few of the names that only one list has."""
    only_first, only_second = set(first) - set(second), set(second) - set(first)
    return f"{sorted(only_first)[:3]} against {sorted(only_second)[:3]}"


def only_counts(labels: Labels) -> bool:
    """Whether the labels merely number the regions."""
    return labels[0] in ("0", "1") and all(
        label == str(number) for number, label in enumerate(labels, start=int(labels[0]))
    )


def reordered(matrix: Matrix, order: list[int]) -> Matrix:
    return matrix[order][:, order]
