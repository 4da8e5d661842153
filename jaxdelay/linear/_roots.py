"""The rightmost roots with their modes and gradients, and the test of stability."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float, Int

from jaxdelay._base import replace
from jaxdelay.linear._matrix import DelayMatrix, HostMatrix, in_numpy
from jaxdelay.linear._search import Component, Search, SearchError, components

# Roots that agree to this share of the network's fastest rate count as one, repeated.
_SAME = 1e-9


class System(NamedTuple):
    """The Jacobian, the node of each variable, and the variables that are held at a bound."""

    matrix: DelayMatrix
    nodes: Int[Array, " state"]
    is_held: Bool[Array, " state"]


class Modes(NamedTuple):
    """Roots and their modes. A change dM of the Jacobian moves a root by `left` dM `right`."""

    roots: Complex[Array, " root"]
    shapes: Complex[Array, "root state"]
    right: Complex[Array, "root state"]
    left: Complex[Array, "root state"]


def unstable_root(system: System) -> Float[Array, "2"]:
    """The real and imaginary part of a root that does not surely decay; -inf if there is none."""
    eps = float(jnp.finfo(system.matrix.values.dtype).eps)
    function = functools.partial(_unstable_root, max(eps, 1e-14))
    return in_numpy(function, [(2,)], jax.lax.stop_gradient(system))[0]


def _unstable_root(eps: float, system: System) -> list[np.ndarray]:
    matrix = HostMatrix(system.matrix)
    if not matrix.is_finite:
        return [np.full(2, np.nan)]
    parts = components(matrix, np.asarray(system.nodes), np.asarray(system.is_held))
    floor = -max(16 * eps, 1e-9) * max((part.rate for part in parts), default=0.0)
    try:
        for roots, part in Search(parts, floor):
            for root in sorted(roots[roots.real >= floor], key=lambda root: -root.real):
                root, right, left = _refined(part, root, 0)
                # How far the rounding of the Jacobian's entries can have moved the root.
                doubt = 4 * eps * abs(left) @ part.matrix.bound(root.real) @ abs(right)
                if not root.real < -doubt:
                    return [np.array([root.real, root.imag])]
    except (SearchError, np.linalg.LinAlgError):
        return [np.full(2, np.nan)]
    return [np.array([-np.inf, 0.0])]


def _modes(system: System, count: int) -> Modes:
    shapes = [(count,)] * 2 + [(count, len(system.nodes))] * 6
    parts = in_numpy(functools.partial(_rightmost, count), shapes, system)
    return Modes(*map(jax.lax.complex, parts[::2], parts[1::2]))


def _rightmost(count: int, system: System) -> list[np.ndarray]:
    matrix = HostMatrix(system.matrix)
    roots, vectors = (
        np.full(count, -np.inf, complex),
        np.zeros((3, count, matrix.shape[0]), complex),
    )
    try:
        if not matrix.is_finite:
            raise SearchError
        parts = components(matrix, np.asarray(system.nodes), np.asarray(system.is_held))
        for k, mode in enumerate(_with_vectors(matrix, parts, count)[:count]):
            roots[k], vectors[:, k] = mode
    except (SearchError, np.linalg.LinAlgError):
        roots[:], vectors[:] = complex(np.nan, np.nan), complex(np.nan, np.nan)
    return [part for array in (roots, *vectors) for part in (array.real, array.imag)]


def _with_vectors(
    matrix: HostMatrix, parts: list[Component], count: int
) -> list[tuple[complex, np.ndarray]]:
    """At least `count` rightmost roots, if there are so many, each with the vectors of `Modes`."""
    search, found = Search(parts), []
    for roots, part in search:
        found += [(root, part) for root in roots]
        found.sort(key=lambda pair: -pair[0].real)
        totals = np.cumsum([1 + (root.imag > 0) for root, _ in found])
        del found[np.searchsorted(totals, count) + 1 :]
        if found and totals[-1] >= count:
            search.floor = found[-1][0].real

    modes = []
    for k, (rough, part) in enumerate(found):
        root, right, left = _refined(part, rough, k)
        vectors = np.zeros((3, matrix.shape[0]), complex)
        vectors[:, part.members] = right, right, left
        if len(parts) > 1:
            vectors[0], whole_left = _null_vectors(matrix, root, k, _SAME * (part.rate + abs(root)))
            # Along a chain of equal nodes, the whole network's left and right vectors are
            # orthogonal. The root then moves as that of its component does.
            if abs(whole_left).max() < 1e6 * abs(left).max():
                vectors[1:] = vectors[0], whole_left
        modes.append((root, vectors))
        if root.imag != 0:
            modes.append((root.conjugate(), vectors.conj()))
    return sorted(modes, key=lambda mode: -mode[0].real)


def _refined(part: Component, root: complex, seed: int) -> tuple[complex, np.ndarray, np.ndarray]:
    """A root after Newton's steps, with its null vectors."""
    scale = part.rate + abs(root)
    for _ in range(3):
        right, left = _null_vectors(part.matrix, root, seed, _SAME * scale)
        change = left @ part.matrix.characteristic(root) @ right
        # A defective root has no Newton step, and a pair must not land on the real axis.
        if not abs(change) < min(1e-6 * scale, abs(root.imag) / 2 or np.inf):
            break
        root = root - (change if root.imag else change.real)
        if abs(change) < 1e-3 * _SAME * scale:
            break
    return root, right, left


def _null_vectors(
    matrix: HostMatrix, root: complex, seed: int, error: float
) -> tuple[np.ndarray, np.ndarray]:
    """A right and a left one, for a root that is off by `error`. Each `seed` gets other ones."""
    unit, s = np.eye(matrix.shape[0]), root if root.imag else root.real
    lefts, values, rights = np.linalg.svd(matrix.characteristic(s))
    count = max(int((values <= error).sum()), 1)
    lefts, rights = lefts[:, -count:].conj().T, rights[-count:]
    # Rounding decides the basis of a repeated root's null space, but not a projection onto it.
    # Rounding may also make a pair of two real roots, whose vectors must then be complex.
    real, imaginary = np.random.default_rng(seed).normal(size=(2, len(unit)))
    right = rights.conj().T @ (rights @ (real + 1j * imaginary if root.imag else real))
    right = right / right[(abs(right) > (1 - 1e-6) * abs(right).max()).argmax()]
    overlaps = lefts @ (unit - matrix.at(s, slope=True)) @ right
    return right, overlaps.conj() @ lefts / (abs(overlaps) ** 2).sum()


def finite(roots: Complex[Array, " root"]) -> Complex[Array, " root"]:
    """Puts 0 for the roots that do not exist, so that their modes stay 0."""
    return jnp.where(jnp.isinf(roots), 0, roots)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def rightmost_roots(system: System, count: int) -> Complex[Array, " root"]:
    """The `count` rightmost roots. They are -inf where there are no more, and NaN on failure."""
    return _modes(system, count).roots


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def rightmost_modes(system: System, count: int) -> tuple[Array, Complex[Array, "root state"]]:
    """The same roots, and for each a null vector of Δ whose largest entry is 1."""
    return _modes(system, count)[:2]


def _pushes(matrix: DelayMatrix, change: DelayMatrix, roots: Array, vectors: Array) -> Array:
    """dM(root) vector, for each root."""

    def products(values: Array, delays: Array) -> Array:
        return jax.vmap(replace(matrix, values=values, delays=delays).times)(vectors, finite(roots))

    return jax.jvp(products, (matrix.values, matrix.delays), (change.values, change.delays))[1]


@rightmost_roots.defjvp
def _roots_jvp(count: int, primals: tuple[System], tangents: tuple[System]) -> tuple[Array, Array]:
    roots, _, right, left = _modes(*primals, count)
    return roots, (left * _pushes(primals[0].matrix, tangents[0].matrix, roots, right)).sum(axis=1)


@rightmost_modes.defjvp
def _modes_jvp(count: int, primals: tuple[System], tangents: tuple[System]) -> tuple[tuple, tuple]:
    matrix, (roots, shapes, *_) = primals[0].matrix, _modes(*primals, count)

    def changes(root: Array, shape: Array, push: Array) -> tuple[Array, Array]:
        # Δ dv + Δ'v ds = dM v. The entry that is 1 does not change, so ds takes its column.
        fixed, unit = abs(shape - 1).argmin(), jnp.eye(len(shape))
        slope = shape + replace(matrix, values=matrix.values * matrix.delays).times(shape, root)
        bordered = (root * unit - matrix.at(root)).at[:, fixed].set(slope)
        solution = jnp.linalg.solve(jnp.where(shape.any(), bordered, unit), push)
        return solution[fixed], solution.at[fixed].set(0)

    pushes = _pushes(matrix, tangents[0].matrix, roots, shapes)
    return (roots, shapes), jax.vmap(changes)(finite(roots), shapes, pushes)
