"""Looks up names of the form `owner.name`."""

from collections.abc import Mapping

from jaxdelay._base import unknown


def find(kind: str, name: str, names: Mapping[str, tuple[str, ...]]) -> tuple[str, str]:
    """The owner and own name for `"owner.name"`, or for a bare name that only one owner has."""
    pairs = [(owner, item) for owner, items in names.items() for item in items]
    found = [pair for pair in pairs if ".".join(pair) == name] if "." in str(name) else []
    found = found or [pair for pair in pairs if pair[1] == name]
    if len(found) > 1:
        choices = ", ".join(map(".".join, found))
        raise ValueError(f"The {kind} {name!r} is ambiguous. Choose from: {choices}.")
    if not found:
        raise ValueError(unknown(kind, name, map(".".join, pairs)))
    return found[0]
