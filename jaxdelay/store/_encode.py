"""Turns objects into plain data and a list of arrays."""

import functools
from collections.abc import Mapping
from typing import final

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import Labels
from jaxdelay.store import _registry as registry

CONTAINERS: dict[str, type] = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}
PARTIALS: dict[str, type] = {"partial": functools.partial, "jax_partial": jax.tree_util.Partial}


@final
class Encoder:
    """Describes objects, one after another.

    Attributes:
        arrays: The arrays that the descriptions mention by number.
        own: The user's classes and functions that they mention by name.
    """

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.own: dict[str, object] = {}

    def encode(self, value: PyTree, place: str) -> PyTree:
        """The description of `value`. `place` says where it is, as `network.solver` does."""
        if isinstance(value, jax.Array | np.ndarray | np.number | np.bool_):
            return self._array(value, place)
        if value is None or isinstance(value, bool | int | float | str):
            return value
        value = tuple(value) if isinstance(value, Labels) else value
        kind = type(value)
        if registry.is_record(kind):
            fields = registry.stored_fields(value).items()
            name = registry.names().get(kind)
            return {
                "part": name or self._own(kind, place),
                "fields": {key: self.encode(item, f"{place}.{key}") for key, item in fields},
            }
        if isinstance(value, Mapping):
            pairs = value.items()
            return {
                "dict": [[self.encode(k, place), self.encode(v, f"{place}.{k}")] for k, v in pairs]
            }
        for tag, container in CONTAINERS.items():
            if kind is container:
                return {tag: [self.encode(x, f"{place}.{i}") for i, x in enumerate(value)]}
        for tag, partial in PARTIALS.items():
            if kind is partial:
                held = [value.func, value.args, value.keywords]
                places = [place, f"{place}.args", f"{place}.keywords"]
                return {tag: list(map(self.encode, held, places))}
        if callable(value):
            return self._own(value, place)
        raise TypeError(
            f"{place} is a {kind.__name__}, which cannot be stored. Keep only numbers, strings, "
            "arrays, functions, Equinox modules and containers of those in fields."
        )

    def _own(self, value: object, place: str) -> dict[str, str]:
        """A lambda, or the second of two things of one name, goes by its place."""
        for name, known in self.own.items():
            if known is value:
                return {"own": name}
        name = getattr(value, "__name__", "")
        name = name if name.isidentifier() and name not in self.own else place
        self.own[name] = value
        return {"own": name}

    def _array(self, value: PyTree, place: str) -> dict[str, PyTree]:
        if isinstance(value, jax.core.Tracer):
            raise TypeError(f"{place} is traced. Save outside `jit`, `vmap` and `grad`.")
        if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            words = self._array(jax.random.key_data(value), place)
            return {"key": words, "impl": str(jax.random.key_impl(value))}
        array = np.asarray(value)
        kind = "jax" if isinstance(value, jax.Array) else "numpy"
        node = {
            "array": len(self.arrays),
            "shape": array.shape,
            "kind": "scalar" if isinstance(value, np.generic) else kind,
        }
        if array.dtype == jax.dtypes.bfloat16:
            array, node["dtype"] = array.astype(np.float32), "bfloat16"
        if array.dtype.kind not in "biufc":
            raise TypeError(f"{place} is an array of {array.dtype}. Only numbers can be stored.")
        is_uniform = array.size > 1 and not any(array.strides)
        self.arrays.append(array.flat[:1] if is_uniform else array)
        return node
