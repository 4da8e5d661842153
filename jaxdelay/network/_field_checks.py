"""Refuses fields of a part that would not act as their class seems to say."""

import dataclasses
import functools
import inspect
from collections.abc import Collection

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import is_traced, parameter_names


def check_settings(part: eqx.Module) -> None:
    """A field that is declared as `int` or `bool` is the same for all nodes."""
    check_defaults(part)
    for field in dataclasses.fields(part):
        if field.type in (int, bool, "int", "bool") and np.ndim(getattr(part, field.name)):
            raise ValueError(
                f"`{type(part).__name__}.{field.name}` has several values, but its type makes it "
                f"one setting for all nodes. Declare it as `{field.name}: float`."
            )


def check_defaults(part: eqx.Module) -> None:
    """A subclass that assigns to a field without a type does not change its default."""
    for field in dataclasses.fields(part):
        default: PyTree = field.default
        meant, value = getattr(type(part), field.name, default), getattr(part, field.name)
        if meant is default or is_traced(value):
            continue
        if np.array_equal(value, default) and not np.array_equal(value, meant):
            raise TypeError(
                f"`{type(part).__name__}` sets `{field.name}` without a type, so Python keeps the "
                "inherited default. Write it as in `tau: float = 2.0`, or pass it as an argument."
            )


def check_nothing_is_derived(part: eqx.Module, changed: Collection[str]) -> None:
    """Refuses to change a field from which the constructor has worked out another."""
    kind, fields = type(part), vars(part)
    arguments = _constructor_arguments(kind)
    if not (derived := [name for name in fields if name not in (*arguments, *changed)]):
        return
    given = {name: fields[name] for name in arguments if name in fields}
    given = jax.tree.map(lambda x: np.full(x.shape, 0.5) if is_traced(x) else x, given)
    for name in set(changed) & set(arguments) & set(parameter_names(part)):
        try:
            with jax.ensure_compile_time_eval():
                first, again = kind(**given), kind(**given)
                other = kind(**given | {name: 0.99 * np.asarray(given[name]) + 1e-3})
        except (ValueError, TypeError):
            continue
        for field in derived:
            before = getattr(first, field)
            if [np.array_equal(before, getattr(x, field)) for x in (again, other)] == [True, False]:
                raise ValueError(
                    f"`{kind.__name__}` works out `{field}` from `{name}` when it is built, so it "
                    f"would keep its old value. Make `{field}` a property, or set both."
                )


@functools.lru_cache(256)
def _constructor_arguments(kind: type) -> tuple[str, ...]:
    return tuple(inspect.signature(kind).parameters)
