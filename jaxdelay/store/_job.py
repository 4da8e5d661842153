"""Tells one job from another, by digests of its arguments and of the code of its functions."""

import dataclasses
import enum
import functools
import hashlib
import inspect
import os
import sys
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, final

import jax
import numpy as np
import scipy

from jaxdelay.store import _table as table
from jaxdelay.store._code import globals_read, instructions, is_users, names_used

Job = dict[str, list[str]]

_DEEPEST = 40
_PLAIN = (types.NoneType, bool, int, float, complex, str, bytes, range, slice, np.dtype, enum.Enum)


def describe(**arguments: Any) -> Job:
    """For each argument, a digest of its data, a digest of its code, and the Python of that."""
    job = {}
    for name, value in arguments.items():
        digest = _Digest()
        digest.add(value, frozenset(), 0)
        python = sys.implementation.cache_tag
        job[name] = [digest.data.hexdigest(), digest.code.hexdigest(), python]
    job["precision"] = [jax.dtypes.canonicalize_dtype(float).name, "", ""]
    return job


def check_same(path: Path, job: Job, stored: Job) -> None:
    """Refuses a store of another job. Bytecode is compared only within one version of Python."""
    differing = []
    for name in (name for name in job if name in stored):
        (data, code, python), (old_data, old_code, old_python) = job[name], stored[name]
        if data != old_data or (python == old_python and code != old_code):
            differing.append(f"`{name}`")
    if differing:
        raise ValueError(
            f"{path} belongs to another job, which differs in {', '.join(differing)}. It is left "
            "as it is. Pass another `store`, or delete this one to start afresh."
        )


@final
class _Digest:
    """Follows the user's functions into the values and the functions that they mention."""

    def __init__(self) -> None:
        self.data, self.code = hashlib.sha256(), hashlib.sha256()
        self._seen: dict[int, Any] = {}

    def add(self, value: Any, used: frozenset[str], depth: int) -> None:
        """`used` holds the names that the code around `value` mentions, attributes among them."""
        if depth < _DEEPEST:
            label, parts = self._split(value, used)
            self.data.update(f"{label}({len(parts)})".encode())
            if inspect.isfunction(value) and is_users(value):
                used = frozenset(names_used(value.__code__))
            for part in parts:
                self.add(part, used, depth + 1)

    def _split(self, value: Any, used: frozenset[str]) -> tuple[str, list[Any]]:
        """What can be said of `value` itself, and what it holds."""
        kind = type(value)
        if isinstance(value, jax.core.Tracer):
            return "traced", []
        if isinstance(value, jax.Array | np.ndarray | np.generic):
            return self._array(value)
        if isinstance(value, _PLAIN):
            return repr(value), []
        if isinstance(value, os.PathLike):
            return f"path {os.fspath(value)}", []
        if isinstance(value, type):
            return value.__name__, self._members(value)
        if table.is_record(kind):
            fields = table.stored_fields(value) if kind in table.names() else _fields(value)
            return "record", [kind, fields]
        if isinstance(value, Mapping):
            return "mapping", sorted(value.items(), key=lambda pair: str(pair[0]))
        if isinstance(value, list | tuple):
            return "sequence", list(value)
        if isinstance(value, set | frozenset):
            return "set", sorted(value, key=str)
        if isinstance(value, functools.partial):
            return "partial", [value.func, value.args, value.keywords]
        if inspect.ismethod(value):
            return "method", [value.__func__, value.__self__]
        if inspect.isfunction(value):
            return self._function(value)
        if scipy.sparse.issparse(value):
            return "sparse", [value.shape, *scipy.sparse.find(value)]
        if not inspect.ismodule(value) and hasattr(kind, "__array__"):
            return "labelled", [np.asarray(value)]
        return self._object(value, used)

    def _array(self, value: Any) -> tuple[str, list[Any]]:
        if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        array = np.asarray(value)
        if array.dtype.kind == "O":
            return "objects", list(array.flat)
        self.data.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
        return f"{array.dtype}{array.shape}", []

    def _function(self, function: Any) -> tuple[str, list[Any]]:
        if not self._is_new(function):
            return "again", []
        held = list(map(_contents, function.__closure__ or ()))
        if not is_users(function):
            # The settings of an optimizer are in the closures of a library's functions.
            return function.__name__, held
        self.code.update(instructions(function.__code__, function.__doc__).encode())
        scope = function.__globals__
        mentioned = {name: scope[name] for name in globals_read(function.__code__) if name in scope}
        return "function", [held, function.__defaults__, function.__kwdefaults__, mentioned]

    def _members(self, kind: type) -> list[Any]:
        """The methods and constants of a class of the user's."""
        if not is_users(kind) or not self._is_new(kind):
            return []
        return [
            {
                name: getattr(item, "fget", getattr(item, "__func__", item))
                for name, item in vars(base).items()
                if name == "__call__" or not name.startswith(("__", "_abc"))
            }
            for base in filter(is_users, kind.__mro__)
        ]

    def _object(self, value: Any, used: frozenset[str]) -> tuple[str, list[Any]]:
        """Of settings such as parsed options, only the attributes that the code names count."""
        kind, attributes = type(value), getattr(value, "__dict__", {})
        if inspect.ismodule(value):
            is_open = is_users(value)
        elif "__wrapped__" in attributes:
            return "wrapper", [attributes["__wrapped__"]]
        else:
            is_open = is_users(kind) or kind.__name__.endswith("Namespace")
        if not is_open:
            return kind.__name__, [getattr(value, "__name__", None)]
        if not inspect.ismodule(value):
            methods = [item for item in vars(kind).values() if inspect.isfunction(item)]
            used = used.union(*(names_used(method.__code__) for method in methods))
        if not self._is_new(value, used):
            return "again", []
        return "object", [kind, {name: attributes[name] for name in used if name in attributes}]

    def _is_new(self, value: Any, used: frozenset[str] = frozenset()) -> bool:
        mark = hash((id(value), used))
        is_new, self._seen[mark] = mark not in self._seen, value
        return is_new


def _fields(record: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(record):
        names = [field.name for field in dataclasses.fields(record) if field.compare]
        return {name: getattr(record, name, None) for name in names}
    return record._asdict()


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # A variable that is assigned only later, such as the job's own result.
        return None
