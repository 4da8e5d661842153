"""Checks on the fields of stimuli, monitors and other small parts, when they are built."""

import functools
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base._by_label import has_labels
from jaxdelay._base._values import Module, Numbers, as_numbers, as_time, is_traced


def number_field(name: str, *, optional: bool = False, **options: Any) -> Any:
    """A field that is stored as an array, so that another value compiles nothing anew."""

    def convert(value: object) -> Numbers | None:
        return None if optional and value is None else as_numbers(name, value)

    return eqx.field(converter=convert, **options)


def matrix_field(name: str) -> Any:
    """A matrix with a column for each node. A table keeps its labels, for a network to match."""

    def convert(value: PyTree) -> PyTree:
        numbers = as_numbers(name, value)
        return value.copy() if has_labels(value) else numbers

    return eqx.field(converter=convert, kw_only=True)


def time_field(name: str, *, optional: bool = False, **options: Any) -> Any:
    """A span of time in ms that decides the shape of arrays, and so cannot be traced."""

    def convert(value: object) -> float | None:
        return None if optional and value is None else as_time(name, value)

    return eqx.field(static=True, converter=convert, **options)


def flag_field(name: str, default: bool) -> Any:
    """A keyword that chooses between two forms of an equation."""
    return eqx.field(
        default=default, static=True, kw_only=True, converter=functools.partial(_as_flag, name)
    )


def _as_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"`{name}` is {value!r}. Pass True or False, for all nodes alike.")
    return bool(value)


def rechecked(module: Module) -> Module:
    """`module`, after the checks that it passed when it was built, unless it is traced."""
    if not is_traced(module):
        for kind in type(module).__mro__:
            if check := vars(kind).get("__check_init__"):
                check(module)
    return module


def check_scalars(module: eqx.Module, *names: str, remedy: str) -> None:
    """Each of these fields must be a single number, or `None`."""
    for name in names:
        if shape := np.shape(getattr(module, name)):
            raise ValueError(
                f"`{type(module).__name__}.{name}` has shape {shape}. Pass one number. {remedy}"
            )


def check_between(
    module: eqx.Module, *names: str, low: float = 0.0, high: float = np.inf, remedy: str
) -> None:
    """Each of these fields must lie strictly between the limits, unless it is traced or `None`."""
    for name in names:
        title, value = f"{type(module).__name__}.{name}", getattr(module, name)
        if value is not None and not is_traced(value):
            array = as_numbers(title, value)
            if array.ndim == 0 and low < float(array) < high:
                continue
            if (outside := array[(array <= low) | (array >= high)]).size:
                raise ValueError(f"`{title}` is {outside[0]:g}. {remedy}")
