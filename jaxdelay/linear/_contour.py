r"""The characteristic roots within one circle, by contour integrals (Beyn 2012).

The roots are the poles of $\Delta(s)^{-1}$, where $\Delta(s) = s - M(s)$. Its moments around the
circle form a Hankel pencil whose eigenvalues are those poles, repeated ones included.
"""

import numpy as np
import scipy

from jaxdelay.linear._matrix import HostMatrix

_POINTS = 32
_DEPTHS = (1, 2, 3, 5, 8)
# Rather than decompose a larger Hankel matrix, the search takes smaller circles.
_MOST_ROWS = 600


def roots_within(matrix: HostMatrix, centre: complex, radius: float) -> np.ndarray | None:
    """All roots in a circle and some around it, or `None` if the circle holds too many.

    A circle about a real `centre` gives exactly real roots and exactly conjugate pairs.
    """
    size, is_real = matrix.shape[0], centre.imag == 0
    points = np.exp(2j * np.pi * (np.arange(_POINTS // 2 if is_real else _POINTS) + 0.5) / _POINTS)
    _, (scales, _) = scipy.linalg.matrix_balance(
        matrix.bound(centre.real), permute=False, separate=True
    )
    inverses, traces = np.empty((len(points), size, size), complex), np.empty(len(points), complex)
    for k, s in enumerate(centre + radius * points):
        inverse = np.linalg.inv(matrix.characteristic(s))
        traces[k] = np.trace(inverse) - (inverse.T * matrix.at(s, slope=True)).sum()
        inverses[k] = inverse * scales / scales[:, None]

    def moments(values: np.ndarray, count: int) -> np.ndarray:
        weights = radius / len(points) * points ** np.arange(1, count + 1)[:, None]
        sums = np.tensordot(weights, values, 1)
        return sums.real if is_real else sums

    noise = 1e-13 * radius * np.linalg.norm(inverses, axis=(1, 2)).max()
    for depth in _DEPTHS:
        if depth > 2 and depth * size > _MOST_ROWS:
            break
        found = _poles(moments(inverses, 2 * depth), noise)
        # The argument principle, as the trapezoidal rule has it: a root z adds 1 / (1 + z^n) to
        # the integral of tr(Δ⁻¹Δ'). One that is missed or made up leaves about 1 in this balance.
        counted = (found ** np.arange(3)[:, None] / (1 + found**_POINTS)).sum(axis=1)
        if abs(counted - moments(traces, 3)).max() < 1e-5:
            return centre + radius * found
    return None


def _poles(moments: np.ndarray, noise: float) -> np.ndarray:
    depth = len(moments) // 2
    hankel, shifted = (
        np.block([[moments[i + j + shift] for j in range(depth)] for i in range(depth)])
        for shift in (0, 1)
    )
    if np.linalg.norm(hankel) <= noise:
        return np.zeros(0, complex)
    left, values, right = np.linalg.svd(hankel)
    rank = np.count_nonzero(values > noise)
    reduced = left[:, :rank].conj().T @ shifted @ right[:rank].conj().T / values[:rank]
    poles = np.linalg.eigvals(reduced).astype(complex)
    return poles[abs(poles) < 4]
