"""Matrices whose entries each have a delay, on the device and on the host."""

import functools
from collections.abc import Callable, Sequence
from typing import NoReturn, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Int, PyTree

from jaxdelay._base import Numbers, array_module, is_traced


@final
class DelayMatrix(eqx.Module):
    r"""The matrix $M(s) = \sum_k v_k e^{-s \tau_k}$, as a list of entries. Repeated ones add."""

    rows: Int[Array, " entry"]
    columns: Int[Array, " entry"]
    values: Float[Array, " entry"]
    delays: Float[Array, " entry"]
    shape: tuple[int, int] = eqx.field(static=True)

    @classmethod
    def of(cls, blocks: Sequence[Sequence[Numbers]], shape: tuple[int, int]) -> "DelayMatrix":
        """From blocks of rows, columns, values and delays, each with four arrays of one shape."""
        rows, columns, values, delays = (
            jnp.asarray(array_module(arrays).concatenate([array.ravel() for array in arrays]))
            for arrays in zip(*blocks, strict=True)
        )
        return cls(rows, columns, values, delays, shape)

    def at(self, s: Array | float) -> Array:
        """The dense matrix at one complex frequency, in 1/ms."""
        terms = self.values * jnp.exp(-s * self.delays)
        return jnp.zeros(self.shape, terms.dtype).at[self.rows, self.columns].add(terms)

    def times(self, vector: Array, s: Array | float = 0.0) -> Array:
        """`at(s) @ vector`, without the dense matrix."""
        terms = self.values * jnp.exp(-s * self.delays) * vector[self.columns]
        return jax.ops.segment_sum(terms, self.rows, self.shape[0])

    @property
    def row_sizes(self) -> Float[Array, " row"]:
        """The sum of the magnitudes in each row."""
        return jax.ops.segment_sum(abs(self.values), self.rows, self.shape[0])


@final
class HostMatrix:
    """A `DelayMatrix` in float64, with the entries to `keep`: by default those that are not 0."""

    def __init__(self, matrix: "DelayMatrix | HostMatrix", keep: np.ndarray | None = None) -> None:
        keep = np.asarray(matrix.values) != 0 if keep is None else keep
        self.rows: np.ndarray = np.asarray(matrix.rows, np.int64)[keep]
        self.columns: np.ndarray = np.asarray(matrix.columns, np.int64)[keep]
        self.values: np.ndarray = np.asarray(matrix.values, np.float64)[keep]
        self.delays: np.ndarray = np.asarray(matrix.delays, np.float64)[keep]
        self.shape: tuple[int, int] = matrix.shape
        self._distinct, self._which = np.unique(self.delays, return_inverse=True)

    def among(self, members: np.ndarray) -> "HostMatrix":
        """The square part whose rows and columns are the sorted `members`."""
        part = HostMatrix(self, np.isin(self.rows, members) & np.isin(self.columns, members))
        part.rows, part.columns = (np.searchsorted(members, x) for x in (part.rows, part.columns))
        part.shape = len(members), len(members)
        return part

    def at(self, s: complex, *, slope: bool = False) -> Complex[np.ndarray, "row column"]:
        """The dense matrix at a complex frequency, or its derivative with respect to that."""
        factors = np.exp(-s * self._distinct) * (-self._distinct if slope else 1)
        dense = np.zeros(self.shape[0] * self.shape[1], factors.dtype)
        np.add.at(dense, self._places, self.values * factors[self._which])
        return dense.reshape(self.shape)

    def characteristic(self, s: complex) -> Complex[np.ndarray, "row column"]:
        """Δ(s) = s - M(s)."""
        matrix = -self.at(s)
        matrix.flat[:: len(matrix) + 1] += s
        return matrix

    def pull(self, s: complex, cotangent: np.ndarray) -> Float[np.ndarray, "2 entry"]:
        """The gradients of Re sum(cotangent * at(s)) for the values and for the delays."""
        terms = cotangent[self.rows, self.columns] * np.exp(-s * self._distinct)[self._which]
        return np.stack([terms.real, -self.values * (s * terms).real])

    def bound(self, real: float) -> Float[np.ndarray, "row column"]:
        """The most that each entry's magnitude can be where Re s is `real` or more."""
        sizes = abs(self.values) * np.exp(-real * self.delays)
        return np.bincount(self._places, sizes, self.shape[0] * self.shape[1]).reshape(self.shape)

    @functools.cached_property
    def _places(self) -> np.ndarray:
        return self.rows * self.shape[1] + self.columns

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.values).all() and np.isfinite(self.delays).all())


def in_numpy(
    function: Callable[..., Sequence[np.ndarray]], shapes: Sequence[tuple[int, ...]], *args: PyTree
) -> list[Array]:
    """Calls `function` with NumPy arrays, also under `jit` and `vmap`. It returns real arrays."""
    dtype = jnp.result_type(float)
    leaves, structure = jax.tree.flatten(args)

    def call(leaves: list[np.ndarray]) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            results = function(*jax.tree.unflatten(structure, leaves))
            return [np.array(x, dtype, order="C") for x in results]

    if not is_traced(leaves):
        return [jnp.asarray(result) for result in call([np.asarray(leaf) for leaf in leaves])]

    # The callback may run in a thread that `jax.enable_x64` does not reach, where JAX would round
    # float64 on the way in and out. So wide numbers travel as pairs of words.
    leaves = [jnp.asarray(leaf) for leaf in leaves]
    kinds = [(leaf.dtype, leaf.shape) for leaf in leaves]

    def call_with_words(*words: Array) -> list[Numbers]:
        pairs = zip(words, kinds, strict=True)
        results = call([np.array(x).view(kind).reshape(shape) for x, (kind, shape) in pairs])
        return [_as_words(result) for result in results]

    outputs = [jax.eval_shape(_as_words, jax.ShapeDtypeStruct(shape, dtype)) for shape in shapes]

    @jax.custom_jvp
    def on_host(*leaves: Array) -> list[Array]:
        words = map(_as_words, leaves)
        results = jax.pure_callback(call_with_words, outputs, *words, vmap_method="sequential")
        return [x.view(dtype).reshape(shape) for x, shape in zip(results, shapes, strict=True)]

    @on_host.defjvp
    def refuse(*_: PyTree) -> NoReturn:
        # Words have no derivative, so JAX would take this one for 0.
        raise TypeError(
            "Roots and covariances have only first derivatives. Use finite differences."
        )

    return on_host(*leaves)


def _as_words(array: Numbers) -> Numbers:
    return array.ravel().view(np.uint32) if array.dtype.itemsize > 4 else array
