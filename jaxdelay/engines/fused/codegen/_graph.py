"""Straight-line code on scalars, with constants folded and common terms shared."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxdelay.engines.fused._errors import UnavailableError

_MOST_TERMS = 50_000
_TYPES = {
    "bool": "bool",
    "float32": "float",
    "float64": "double",
    "int32": "int",
    "int64": "long long",
    "uint32": "unsigned",
}
_FOLDS: dict[str, Callable[..., ArrayLike]] = {
    "{0} + {1}": np.add,
    "{0} - {1}": np.subtract,
    "{0} * {1}": np.multiply,
    "{0} < {1}": np.less,
    "{0} == {1}": np.equal,
    "-{0}": np.negative,
    "{0}": np.asarray,
}
SELECT = "{0} ? {2} : {1}"


class Term(NamedTuple):
    """A C++ expression whose `{0}`, `{1}`... stand for earlier terms."""

    form: str
    operands: tuple[int, ...]
    dtype: np.dtype


def c_type(dtype: np.dtype) -> str:
    """The name of a type in C++."""
    if dtype.name not in _TYPES:
        raise UnavailableError(f"it has no {dtype} numbers. Use floats.")
    return _TYPES[dtype.name]


@final
class Graph:
    """A list of terms, which refer to each other by position, and the tables that they read."""

    def __init__(self) -> None:
        self.terms: list[Term] = []
        self.constants: dict[int, np.number] = {}
        self.tables: dict[str, np.ndarray] = {}
        self._positions: dict[Term, int] = {}

    def inputs(self, expressions: Sequence[str], dtype: DTypeLike) -> np.ndarray:
        """Terms that the kernel supplies."""
        return np.array([self._add(Term(text, (), np.dtype(dtype))) for text in expressions], int)

    def literals(self, values: ArrayLike, dtype: DTypeLike) -> np.ndarray:
        """A constant term for each element of `values`."""
        values = np.asarray(values).astype(dtype)
        return np.array([self._literal(value) for value in values.flat], int).reshape(values.shape)

    def values(self, terms: np.ndarray) -> np.ndarray | None:
        """The values of `terms`, if all of them are constant."""
        if not all(term in self.constants for term in terms.flat):
            return None
        return np.array([self.constants[term] for term in terms.flat]).reshape(terms.shape)

    def apply(self, form: str, dtype: DTypeLike, *operands: np.ndarray) -> np.ndarray:
        """`form` on each element of the broadcast operands."""
        elements = np.broadcast(*operands)
        terms = [self._apply(form, np.dtype(dtype), tuple(map(int, args))) for args in elements]
        return np.array(terms, int).reshape(elements.shape)

    def _apply(self, form: str, dtype: np.dtype, operands: tuple[int, ...]) -> int:
        known = [self.constants.get(operand) for operand in operands]
        if form in _FOLDS and all(value is not None for value in known):
            with np.errstate(all="ignore"):
                return int(self.literals(_FOLDS[form](*known), dtype))
        # Zeros are folded because a cotangent that is known to be zero must cost nothing.
        match form, *known:
            case ("{0} + {1}", 0, _) | ("{0} * {1}", 1, _) | ("{0} * {1}", _, 0):
                return operands[1]
            case ("{0} + {1}" | "{0} - {1}", _, 0) | ("{0} * {1}" | "{0} / {1}", _, 1):
                return operands[0]
            case ("{0} * {1}" | "{0} / {1}", 0, _):
                return operands[0]
            case ("{0}", _) if self.terms[operands[0]].dtype == dtype:
                return operands[0]
            case ("{0}", _) if self.terms[operands[0]].dtype == bool:
                # GCC does not vectorise a cast from bool.
                form, operands = SELECT, (*operands, *map(int, self.literals([0, 1], dtype)))
        if form == SELECT and (known[0] is not None or operands[1] == operands[2]):
            return operands[2 if known[0] else 1]
        return self._add(Term(form, operands, dtype))

    def _literal(self, value: np.number) -> int:
        value = value + value.dtype.type(0)  # There is only one zero.
        number = value.item()
        if isinstance(number, float) and not math.isfinite(number):
            text = "NOT_A_NUMBER" if math.isnan(number) else f"{'-' * (number < 0)}INFINITE"
        else:
            text = number.hex() if isinstance(number, float) else f"{int(number)}LL"
        term = self._add(Term(text, (), value.dtype))
        self.constants[term] = value
        return term

    def _add(self, term: Term) -> int:
        if term not in self._positions:
            if len(self.terms) == _MOST_TERMS:
                raise UnavailableError(f"one node's step has over {_MOST_TERMS} operations.")
            self._positions[term] = len(self.terms)
            self.terms.append(term)
        return self._positions[term]
