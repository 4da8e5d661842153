"""Learns about a function by tracing it."""

import hashlib
import weakref
from collections.abc import Callable, Hashable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import (
    ClosedJaxpr,
    Jaxpr,
    JaxprEqn,
    Literal,
    Var,
    get_opaque_trace_state,
)
from jaxtyping import Array, ArrayLike, PyTree

# The functions of `jax.numpy` give the same inner jaxprs in every trace.
_digests: weakref.WeakKeyDictionary[Jaxpr, str] = weakref.WeakKeyDictionary()

with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()


class TracedConstantError(Exception):
    """A function reads a traced value that is not among its arguments."""


def is_eager() -> bool:
    """Whether this runs outside every transformation, which is quicker than to look for tracers."""
    return get_opaque_trace_state() == _UNTRACED


def arguments_read(function: Callable[..., PyTree], *args: PyTree) -> PyTree:
    """`args` with a bool in place of each leaf: whether the result may depend on it."""
    return inputs_read(jax.make_jaxpr(function)(*args).jaxpr, args)


def inputs_read(jaxpr: Jaxpr, args: PyTree) -> PyTree:
    """The same for a program that was traced with `args`."""
    needed = {var for var in jaxpr.outvars if not isinstance(var, Literal)}
    for equation in reversed(jaxpr.eqns):
        if needed.intersection(equation.outvars):
            needed.update(var for var in equation.invars if not isinstance(var, Literal))
    return jax.tree.unflatten(jax.tree.structure(args), [var in needed for var in jaxpr.invars])


def batched_with(value: Array, *others: ArrayLike) -> Array:
    """`value`, which `vmap` batches if it batches one of the `others`. It compiles to nothing.

    JAX needs the result of a `custom_jvp` to be batched whenever its tangent is.
    """
    for other in others:
        value = jnp.where(True, value, jnp.asarray(other, value.dtype))
    return value


def inner_programs(equation: JaxprEqn) -> list[ClosedJaxpr | Jaxpr]:
    """The programs that an equation calls, such as the body of a loop."""
    settings = jax.tree.leaves(list(equation.params.values()))
    return [setting for setting in settings if isinstance(setting, ClosedJaxpr | Jaxpr)]


def callbacks(program: ClosedJaxpr | Jaxpr) -> Iterator[Hashable]:
    """The Python functions from which a program gets values. No fingerprint can follow them."""
    for equation in program.eqns:
        # `eqx.error_if` calls the host only to raise its error.
        if "error_if" in str(equation.params.get("name")):
            continue
        if equation.primitive.name.endswith("callback") and equation.outvars:
            yield equation.params["callback"]
        for inner in inner_programs(equation):
            yield from callbacks(inner)


def fingerprint(program: ClosedJaxpr) -> str:
    """A digest of what a traced program computes, its constants included.

    Names, source lines and the rules of custom derivatives are no part of it. Nor is it whether
    equal constants are one object or several.

    Raises:
        TracedConstantError: If the value of a constant is unknown.
    """
    if not program.consts:
        return _of_jaxpr(program.jaxpr)
    return _digest(list(_lines(program.jaxpr, list(map(of_array, program.consts)))))


def _of_jaxpr(jaxpr: Jaxpr) -> str:
    if jaxpr not in _digests:
        constants = [f"constant {k}" for k in range(len(jaxpr.constvars))]
        _digests[jaxpr] = _digest(list(_lines(jaxpr, constants)))
    return _digests[jaxpr]


def _lines(jaxpr: Jaxpr, constants: list[str]) -> Iterator[str]:
    numbers = {var: number for number, var in enumerate(jaxpr.invars)}
    named = dict(zip(jaxpr.constvars, constants, strict=True))

    def operand(atom: Var | Literal) -> str:
        if isinstance(atom, Literal):
            return of_array(atom.val)
        return f"{named[atom]} {atom.aval.str_short()}" if atom in named else f"%{numbers[atom]}"

    yield " ".join(var.aval.str_short() for var in numbers)
    for equation in jaxpr.eqns:
        settings = [f"{k}={of_setting(v)}" for k, v in equation.params.items() if k != "name"]
        yield " ".join([equation.primitive.name, *map(operand, equation.invars), *settings])
        for var in equation.outvars:
            numbers[var] = len(numbers)
    yield " ".join(map(operand, jaxpr.outvars))


def of_setting(value: object) -> str:
    if value is None or isinstance(value, int | str):
        return repr(value)
    if isinstance(value, ClosedJaxpr):
        return fingerprint(value)
    if isinstance(value, Jaxpr):
        return _of_jaxpr(value)
    if isinstance(value, tuple | list):
        return f"({','.join(map(of_setting, value))})"
    if isinstance(value, np.ndarray):
        return of_array(value)
    # Callbacks and the rules of derivatives are new objects in every trace.
    text = repr(value)
    return type(value).__name__ if callable(value) or " at 0x" in text else text


def of_array(value: PyTree) -> str:
    if isinstance(value, jax.core.Tracer):
        raise TracedConstantError
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            value = jax.random.key_data(value)
    array = np.asarray(value)
    content = array.tobytes() if array.size == 1 else hashlib.sha256(array.tobytes()).digest()
    return f"{array.dtype.str}{array.shape}{content.hex()}"


def _digest(lines: list[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()
