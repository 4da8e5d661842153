"""The stable names under which the library's classes are stored, and the fields that they store.

A part is stored under its public name, such as `models.Kuramoto`, whichever file defines it. Any
other class that a file may name is listed in `_NAMED`. A name that a release has written stays for
good: a part that is renamed, or moves to another package, gets a line there under its old name.
"""

import dataclasses
import functools
import inspect

from jaxtyping import PyTree

from jaxdelay import couplings, models, monitors, neurons, noise, solvers, stimuli, synapses
from jaxdelay._base import Labels
from jaxdelay.network import Edges, Network, Population, Projection

_PACKAGES = (couplings, models, monitors, neurons, noise, solvers, stimuli, synapses)
_NAMED: dict[str, type] = {
    "Edges": Edges,
    "Network": Network,
    "Population": Population,
    "Projection": Projection,
    "modules.PortMonitor": monitors.PortMonitor,
}


@functools.cache
def classes() -> dict[str, type]:
    """The only classes that a file can ask for by name."""
    exported = {
        f"{package.__name__.rpartition('.')[2]}.{name}": kind
        for package in _PACKAGES
        for name, kind in vars(package).items()
        if is_record(kind)
    }
    return exported | _NAMED


@functools.cache
def names() -> dict[type, str]:
    """The name under which each class is written."""
    return {kind: name for name, kind in classes().items()}


def is_record(kind: object) -> bool:
    """Whether `kind` is a class that is made of named fields: a module, dataclass or NamedTuple."""
    return isinstance(kind, type) and (
        dataclasses.is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    )


def field_names(kind: type) -> list[str]:
    """All that a file may hold of a record."""
    if is_constructed(kind):
        return [*inspect.signature(kind).parameters, *["shape", "is_sparse"] * (kind is Edges)]
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(vars(kind)["_fields"])


def is_constructed(kind: type) -> bool:
    """Whether a class is stored as the arguments of its constructor, which then checks them.

    So is each part of the library that keeps all its arguments as fields and derives further,
    private ones from them. Other classes get their fields back as they were.
    """
    if kind in (Edges, Network, Population, Projection):
        return True
    if kind not in names() or not dataclasses.is_dataclass(kind):
        return False
    fields = {field.name for field in dataclasses.fields(kind)}
    arguments = set(inspect.signature(kind).parameters)
    return arguments < fields and all(name[0] == "_" for name in fields - arguments)


def stored_fields(part: object) -> dict[str, PyTree]:
    """What is stored of a record, by name."""
    special: dict[str, PyTree] = {}
    if isinstance(part, Edges):
        topology = part.topology
        special = {"delays": part._delays, "shape": topology.shape, "is_sparse": topology.is_sparse}
    if isinstance(part, Population):
        special = {"labels": None if part._labels == Labels(part.size) else part.labels}
    return {
        name: special[name] if name in special else getattr(part, name)
        for name in field_names(type(part))
    }
