"""The names under which the library's own classes are stored, and the fields that they store."""

import dataclasses
import functools
import importlib
import inspect
from typing import Any

from jaxdelay.network import Edges, Population, Projection, State

# The packages that hold parts of networks. They are imported at the first look-up, since `modules`
# itself builds on this one.
_PACKAGES = (
    "couplings",
    "models",
    "modules",
    "monitors",
    "network",
    "neurons",
    "noise",
    "solvers",
    "stimuli",
    "synapses",
)


@functools.cache
def classes() -> dict[str, type]:
    """The only classes that a file can ask for by name, such as `models.Kuramoto`.

    Beside the public ones it has the small records that those hold in their fields.
    """
    table = {}
    for title in _PACKAGES:
        package = importlib.import_module(f"jaxdelay.{title}")
        prefix = "" if title == "network" else f"{title}."
        for module in filter(inspect.ismodule, vars(package).values()):
            for kind in filter(is_record, vars(module).values()):
                if kind.__module__.startswith(f"{package.__name__}."):
                    table[prefix + kind.__name__] = kind
    return table


@functools.cache
def names() -> dict[type, str]:
    """The inverse of `classes`."""
    return {kind: name for name, kind in classes().items()}


def is_record(kind: Any) -> bool:
    """Whether `kind` is a class that is made of named fields: a module, dataclass or NamedTuple."""
    return isinstance(kind, type) and (
        dataclasses.is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    )


def field_names(kind: Any) -> list[str]:
    """All the fields of a record."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields)


def is_constructed(kind: type) -> bool:
    """Whether a class is stored as the arguments of its constructor, which then checks them.

    So is each class of the library that keeps all its arguments as fields and derives further,
    private ones from them. Other classes get their fields back as they were.
    """
    if kind not in names():
        return False
    fields, arguments = set(field_names(kind)), set(inspect.signature(kind).parameters)
    derives = arguments < fields and all(name[0] == "_" for name in fields - arguments)
    return derives or kind is Projection


def stored_fields(part: Any) -> dict[str, Any]:
    """What is stored of a record, by name."""
    kind = type(part)
    if isinstance(part, Edges):
        return {
            "sources": part.sources,
            "targets": part.targets,
            "weights": part.weights,
            "delays": part._delays,
            "lengths": part.lengths,
            "speed": part.speed,
            "shape": part.topology.shape,
        }
    kept = inspect.signature(kind).parameters if is_constructed(kind) else field_names(kind)
    fields = {name: getattr(part, name) for name in kept}
    if isinstance(part, Population) and part.labels == tuple(map(str, range(part.size))):
        del fields["labels"]
    if isinstance(part, State):
        del fields["_watched"]
    return fields
