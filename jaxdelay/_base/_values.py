"""Checks on the numbers that users pass, whether concrete or traced."""

import contextlib
import dataclasses
import difflib
import functools
import math
import numbers
import re
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

Module = TypeVar("Module", bound=eqx.Module)
# NumPy while it is concrete, or else a JAX array or tracer.
Numbers = np.ndarray | jax.Array

_CONCRETE = frozenset({type(None), int, float, np.ndarray, np.int32, np.int64, np.float64})


class PlainModule(eqx.Module):
    """A module whose methods are Python's own, where Equinox would wrap each in a pytree.

    That wrapping costs more than most methods do, and slows the reading of every field.
    """

    if not TYPE_CHECKING:
        __getattribute__ = object.__getattribute__


def is_traced(value: object) -> bool:
    """Whether any part of `value` is only known when a transformed function runs."""
    if type(value) in _CONCRETE:
        return False
    kinds = set(map(type, jax.tree.leaves(value)))
    return any(issubclass(kind, jax.core.Tracer) for kind in kinds - _CONCRETE)


def array_module(*values: object) -> ModuleType:
    """NumPy, or `jax.numpy` if any of the `values` is traced."""
    return jnp if is_traced(values) else np


def on_host(value: PyTree) -> Numbers:
    """A tracer as it is, or else float64 NumPy: under `jit`, sums of JAX arrays become traced."""
    return value if is_traced(value) else np.asarray(value, np.float64)


def as_numbers(name: str, value: Any, *, minimum: float = -math.inf) -> Any:
    """A float64 NumPy copy of `value`, checked to be finite, or a float tracer.

    Concrete values stay on the host, where delays can be rounded in float64 even under `jit`.
    """
    # Most values are one good number, which Python checks ten times faster than NumPy.
    number = value[()] if type(value) is np.ndarray else value
    if isinstance(number, float) and math.isfinite(number) and number >= minimum:
        return np.array(number)
    if is_traced(value):
        return jnp.asarray(value, float)
    if _is_masked(value):
        raise ValueError(
            f"`{name}` has masked entries. Say what they stand for, such as with `.filled(0)`."
        )
    try:
        if value is None or isinstance(value, str) or np.iscomplexobj(value):
            raise TypeError
        array = np.array(value, np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"`{name}` is {value!r}. Pass a real number or an array.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"`{name}` holds NaN or infinity. Replace those with finite numbers.")
    if (array < minimum).any():
        raise ValueError(f"`{name}` goes down to {array.min():g}. Use {minimum:g} or more.")
    return array


def _is_masked(value: object) -> bool:
    """NumPy would take whatever lies under the mask, also of the rows in a list."""
    if isinstance(value, list | tuple):
        return any(_is_masked(item) for item in value if type(item) not in (float, int))
    return hasattr(value, "mask") and np.ma.is_masked(value)


def as_node_values(name: str, value: object, size: int, *, minimum: float = -math.inf) -> Any:
    """`as_numbers`, for one value or one for each of `size` nodes."""
    return _for_nodes(name, as_numbers(name, value, minimum=minimum), size)


def _for_nodes(name: str, array: Numbers, size: int) -> Numbers:
    if array.shape not in ((), (size,)):
        raise ValueError(
            f"`{name}` has shape {array.shape}. Pass one value, or one for each node: ({size},). "
            "To try several values, use `sweep` or `jax.vmap`."
        )
    return array


def as_count(name: str, value: object, *, minimum: int = 1) -> int:
    """Checks a number of steps, repeats or examples."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"`{name}` is {value!r}. Pass a whole number, {minimum} or more.")
    return int(value)


def as_time(name: str, value: object, *, allow_zero: bool = False) -> float:
    """A span of time in ms that decides the shape of arrays, and so cannot be traced."""
    if is_traced(value):
        raise TypeError(
            f"`{name}` is traced, but it decides the shape of arrays. "
            "Pass a plain number, and keep it out of the arguments of `jit`, `vmap` and `grad`."
        )
    array = as_numbers(name, value)
    if array.shape or (time := float(array)) < 0 or (time == 0 and not allow_zero):
        least = "of 0 or more" if allow_zero else "above 0"
        raise ValueError(f"`{name}` is {value!r}. Pass one time in ms, {least}.")
    return time


def whole_steps(name: str, time: float, dt: float) -> int:
    """`time` in steps, which must be a whole number up to float32 rounding."""
    steps = round(time / dt)
    if abs(time / dt - steps) > min(2e-7 * steps, 0.05):
        below, above = math.floor(time / dt) * dt, math.ceil(time / dt) * dt
        choices = f"{below:.10g} or {above:.10g}" if below else f"{above:.10g}"
        raise ValueError(
            f"`{name}` is {time:.10g} ms, which is not a multiple of dt = {dt:g} ms. "
            f"Use {choices}, or change `dt`."
        )
    return steps


def refusing(values: PyTree, is_bad: Numbers, message: str) -> PyTree:
    """`values`, unless anything `is_bad`. If that is traced, the error comes when they are used."""
    if is_traced(is_bad):
        return eqx.error_if(values, is_bad, message)
    if np.any(is_bad):
        raise ValueError(message)
    return values


@contextlib.contextmanager
def plain_refusals() -> Iterator[None]:
    """Raises the error that a traced value has caused without the report that JAX wraps it in."""
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if found := re.search(r"EquinoxRuntimeError: (.+)", str(error)):
            raise ValueError(found[1]) from None
        raise


def latest_rows(rows: jax.Array, count: int) -> jax.Array:
    """The last `count` rows. If there are fewer, the first stands for those before it."""
    if len(rows) >= count:
        return rows[len(rows) - count :]
    first = rows[:1] if len(rows) else jnp.zeros((), rows.dtype)
    return jnp.concatenate([jnp.broadcast_to(first, (count - len(rows), *rows.shape[1:])), rows])


def chunks(count: int) -> list[slice]:
    """Stretches of `count` edges, small enough that temporary arrays do not matter."""
    return [slice(start, start + 2**20) for start in range(0, count, 2**20)]


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among the `known` ones."""
    known = list(known)
    endings = {choice.rpartition(".")[2]: choice for choice in known}
    close = difflib.get_close_matches(str(name), [*known, *endings], n=1)
    # A bare name that was refused stands for the full one.
    meant = [endings.get(choice, choice) if choice == name else choice for choice in close]
    hint = f" Did you mean {meant[0]!r}?" if close else ""
    choices = f"Choose from: {', '.join(known)}." if known else "There are none to choose from."
    return f"There is no {kind} named {name!r}.{hint} {choices}"


def _vars(module: eqx.Module) -> dict[str, PyTree]:
    """`vars`, past Equinox's slow look-up of attributes."""
    return object.__getattribute__(module, "__dict__")


def parameter_names(module: eqx.Module) -> list[str]:
    """The fields of `module` that hold real numbers, rather than settings or other modules."""
    values = _vars(module)
    return [name for name in _open_fields(type(module)) if _is_numeric(values[name])]


@functools.lru_cache(maxsize=256)
def _fields(kind: type) -> dict[str, dataclasses.Field]:
    return {field.name: field for field in dataclasses.fields(kind)}


@functools.lru_cache(maxsize=256)
def _open_fields(kind: type) -> tuple[str, ...]:
    """The fields that a class does not declare to be settings."""
    return tuple(
        name
        for name, field in _fields(kind).items()
        if not field.metadata.get("static") and field.type not in (int, bool, "int", "bool")
    )


def _is_numeric(value: object) -> bool:
    if isinstance(value, float | np.ndarray):
        return True
    if isinstance(value, list | tuple):
        return bool(value) and all(_is_numeric(item) for item in value)
    return eqx.is_array_like(value) and not isinstance(value, bool)


def replace(module: Module, /, **fields: object) -> Module:
    """A copy of `module` with other values in some fields, static ones too, and no checks."""
    kind, values = type(module), _vars(module) | fields
    if len(values) > len(names := _fields(kind)):
        # What a module has cached beside its fields may no longer hold.
        values = {name: values[name] for name in names}
    return assembled(kind, **values)


def assembled(kind: type[Module], /, **fields: object) -> Module:
    """A module with these fields, without the cost and the checks of its constructor."""
    module = object.__new__(kind)
    _vars(module).update(fields)
    return module


def with_node_parameters(module: Module, size: int) -> Module:
    """`module` with each parameter checked: one value, one for each node, or a shared matrix."""
    checked, values = {}, _vars(module)
    for field in parameter_names(module):
        name = f"{type(module).__name__}.{field}"
        array = as_numbers(name, values[field])
        is_matrix = array.ndim > 1 and not _is_declared_scalar(module, field)
        checked[field] = array if is_matrix else _for_nodes(name, array, size)
    return replace(module, **checked)


def _is_declared_scalar(module: eqx.Module, name: str) -> bool:
    field = _fields(type(module))[name]
    return field.type in (float, "float") or isinstance(field.default, int | float)
