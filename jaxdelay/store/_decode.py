"""Builds objects from plain data, out of the library's classes and those that the user passed."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import rechecked, replace
from jaxdelay.network import Edges, Topology
from jaxdelay.store import _registry as registry
from jaxdelay.store._encode import CONTAINERS, PARTIALS

_UPGRADE = "If a newer release wrote the file, upgrade jaxdelay."


@final
@dataclasses.dataclass(frozen=True)
class Decoder:
    """The inverse of an `Encoder` with these `arrays` and these `own` classes and functions.

    Attributes:
        build: Makes a record from its class and its stored fields.
    """

    arrays: list[np.ndarray]
    own: Mapping[str, PyTree] = dataclasses.field(default_factory=dict)
    build: Callable[[type, dict[str, PyTree]], PyTree] | None = None

    def decode(self, node: PyTree) -> PyTree:
        """The object that `node` describes."""
        match node:
            case None | bool() | int() | float() | str():
                return node
            case {"array": int()}:
                return self._array(node)
            case {"key": words, "impl": str(impl)}:
                return jax.random.wrap_key_data(self.decode(words), impl=impl)
            case {"own": str(name)}:
                return self.own[name]
            case {"part": name, "fields": dict(fields)}:
                values = {key: self.decode(item) for key, item in fields.items()}
                return (self.build or built)(self._class(name), values)
            case {"dict": list(pairs)}:
                return {self.decode(key): self.decode(item) for key, item in pairs}
            case dict() if len(node) == 1:
                ((tag, items),) = node.items()
                if tag in CONTAINERS:
                    return CONTAINERS[tag](map(self.decode, items))
                if tag in PARTIALS:
                    function, args, keywords = map(self.decode, items)
                    return PARTIALS[tag](function, *args, **keywords)
        raise ValueError(f"It has an entry of an unknown kind, {node!r:.60}. {_UPGRADE}")

    def _class(self, name: PyTree) -> type:
        if isinstance(name, str):
            if name not in registry.classes():
                raise ValueError(f"It uses {name!r}, which is no part of this library. {_UPGRADE}")
            return registry.classes()[name]
        if not registry.is_record(kind := self.own[name["own"]]):
            raise ValueError(f"`parts` gives {kind!r} for {name['own']!r}. Pass the class itself.")
        return kind

    def _array(self, node: dict[str, PyTree]) -> PyTree:
        flat, shape = self.arrays[node["array"]].ravel(), tuple(node["shape"])
        flat = flat.astype(jax.dtypes.bfloat16) if node.get("dtype") == "bfloat16" else flat
        is_uniform = flat.size == 1 and any(size != 1 for size in shape)
        array = np.broadcast_to(flat, shape) if is_uniform else flat.reshape(shape)
        if node["kind"] != "jax":
            return array[()] if node["kind"] == "scalar" else array
        if jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
            raise ValueError(
                f"It holds {array.dtype} arrays, which JAX would now round to 32 bits. "
                'Call `jax.config.update("jax_enable_x64", True)` first.'
            )
        return jnp.asarray(array)


def own_names(node: PyTree) -> Iterator[str]:
    """The names of the user's classes and functions in a description."""
    match node:
        case {"own": str(name)}:
            yield name
        case {"part": name, "fields": dict(fields)}:
            yield from own_names([name, *fields.values()])
        case dict() | list():
            for item in node.values() if isinstance(node, dict) else node:
                yield from own_names(item)


def built(kind: type, values: dict[str, PyTree]) -> PyTree:
    """A record with these fields, checked as a new one would be."""
    _check_known(kind, values, registry.field_names(kind))
    if kind is Edges:
        matrix = values.pop("shape", None), values.pop("is_sparse", False)
        edges = Edges(**values)
        return replace(edges, topology=Topology(edges.sources, edges.targets, *matrix))
    if registry.is_constructed(kind) or not dataclasses.is_dataclass(kind):
        return kind(**values)
    part: PyTree = object.__new__(kind)  # type: ignore[arg-type]
    for field in dataclasses.fields(kind):
        value = values[field.name] if field.name in values else _default(kind, field)
        object.__setattr__(part, field.name, value)
    return rechecked(part)


def _check_known(kind: type, values: dict[str, PyTree], known: list[str]) -> None:
    for name in sorted(values.keys() - set(known)):
        remedy = (
            _UPGRADE if kind in registry.names() else "Pass the class as it was when you saved."
        )
        raise ValueError(f"It gives `{kind.__name__}` a field {name!r}, which that lacks. {remedy}")


def _default(kind: PyTree, field: dataclasses.Field) -> PyTree:
    """The value of a field that was added after the file was written."""
    argument = inspect.signature(kind).parameters.get(field.name)
    if field.default_factory is not dataclasses.MISSING:
        value = field.default_factory()
    elif field.default is not dataclasses.MISSING:
        value = field.default
    elif argument is not None and argument.default is not argument.empty:
        value = argument.default
    else:
        raise ValueError(
            f"It has no value for `{kind.__name__}.{field.name}`. Give that field a default."
        )
    convert = field.metadata.get("converter")
    return value if convert is None else convert(value)
