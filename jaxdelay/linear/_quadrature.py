"""Integrates a cross-spectrum over a grid that adapts to it, and differentiates that sum.

The grid is made of panels, each with a Gauss-Legendre rule. This runs on the host, in float64. It
keeps to SciPy's BLAS, since NumPy's has a second pool of threads that would compete with it.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from jaxdelay.linear._matrix import HostMatrix
from jaxdelay.linear._spectra import Path

MOST_PANELS = 2**14

_ORDER = 16
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(_ORDER)
# With the weights, these give a function's last two Legendre terms, and so the rule's error.
_LAST_TERMS = np.polynomial.legendre.legvander(_POINTS, _ORDER - 1)[:, -2:].T * np.sqrt(_ORDER / 2)
# A root beside a panel leaves at least this in the last terms of log |det Δ|.
_NEAR_ROOT = 0.005


class _Point(NamedTuple):
    """At one frequency: the LU factors of Δ's transpose, C, and C Δ⁻¹."""

    factors: tuple[np.ndarray, np.ndarray]
    readout: np.ndarray
    transfer: np.ndarray


def _rule(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The points s of a panel and their weights. The last panel is even in 1 / frequency."""
    share = (_POINTS + 1) / 2
    if high == np.inf:
        return 1j * low / share, low / share**2 * _WEIGHTS / (2 * np.pi)
    return 1j * (low + (high - low) * share), (high - low) * _WEIGHTS / (2 * np.pi)


def _points(matrix: HostMatrix, readout: HostMatrix, frequencies: np.ndarray) -> Iterator[_Point]:
    for s in frequencies:
        dense = readout.at(s)
        lu, pivots, solved, _ = scipy.linalg.lapack.zgesv(matrix.characteristic(s).T, dense.T, True)
        yield _Point((lu, pivots), dense, solved.T)


def _rough_colours(path: Path, corner: float, s: np.ndarray) -> np.ndarray:
    """What Δ⁻¹ times the noise tends to at high frequencies, where a variable just sums its noise.

    If the quantity reads delayed edges, its spectrum oscillates there as it slowly decays. So that
    part, whose integral has a closed form, is left out here.
    """
    return np.concatenate([noise.d for noise in path.noise]) / (s + corner)[:, None]


def _products(signals: np.ndarray) -> np.ndarray:
    """The upper triangle of Re(signals signalsᴴ)."""
    return scipy.linalg.blas.dsyrk(1.0, signals.view(float).T, trans=True, lower=True).T


def integrate(tolerance: float, path: Path, corner: np.ndarray) -> list[np.ndarray]:
    """The covariance before `mixing`, and the ends of its panels followed by zeros."""
    matrix, readout, size = HostMatrix(path.matrix), HostMatrix(path.readout), path.readout.shape[0]

    def panel(low: float, high: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        s, weights = _rule(low, high)
        filters, colours, rough = path.filter(s), path.colours(s), _rough_colours(path, start, s)
        sums, variances, logs = np.zeros((3, size, size)), np.zeros(size), np.zeros(_ORDER)
        shares = weights * np.vstack([np.ones(_ORDER), _LAST_TERMS])
        for k, point in enumerate(_points(matrix, readout, s)):
            signals = point.transfer.take(path.driven, axis=1) * colours[k] * filters[k, :, None]
            density = _products(signals)
            variances += weights[k] * density.diagonal()
            if path.is_rough:
                density -= _products(point.readout.take(path.driven, axis=1) * rough[k])
            sums += shares[:, k, None, None] * density
            logs[k] = np.log(abs(point.factors[0].diagonal() / (s[k] + start))).sum()
        error = abs(sums[1:]).max(axis=0)
        # A sharp peak can hide between the points if the record sees little of its mode. But every
        # root shows in the determinant, and then only a panel that holds next to nothing will do.
        if abs((_LAST_TERMS * _WEIGHTS * logs).sum(axis=1)).max() > _NEAR_ROOT:
            error += np.diag(variances) / tolerance
        return sums[0], error, variances

    total, variances, panels = np.zeros((size, size)), np.zeros(size), np.zeros((MOST_PANELS, 2))
    start, count = float(corner), 0
    waiting = [(-np.inf, 0.0, start), (-np.inf, start, np.inf)]
    # The gradient for a delay needs a finer grid, which a small network can afford for a while.
    spare = 200 / (1 + (matrix.shape[0] / 8) ** 2)
    while waiting:
        _, low, high = heapq.heappop(waiting)
        integral, error, own = panel(low, high)
        # The panels that are done give a lower bound on the variances, so the largest go first.
        spreads = np.sqrt(variances + own + 1e-20 * (variances + own).max())
        allowed = tolerance / 100 if count + len(waiting) + 2 < spare else tolerance
        if (error <= allowed * np.outer(spreads, spreads)).all():
            total, variances = total + integral, variances + own
            panels[count], count = (low, high), count + 1
        elif count + len(waiting) + 2 > MOST_PANELS or not np.isfinite(error).all():
            return [np.full_like(total, np.nan), np.zeros_like(panels)]
        else:
            middle = 4 * low if high == np.inf else (low + high) / 2 if low else high / 4
            for ends in ((low, middle), (middle, high)):
                heapq.heappush(waiting, (-own.sum(), *ends))
    return [total + np.triu(total, 1).T, panels]


def differentiate(
    path: Path, corner: np.ndarray, panels: np.ndarray, cotangent: np.ndarray
) -> list[np.ndarray]:
    """The gradient of sum(cotangent * integral) for each float array of `path`, in their order."""
    # An entry of 0 has a gradient too.
    matrix, readout = (
        HostMatrix(m, np.ones(len(m.values), bool)) for m in (path.matrix, path.readout)
    )
    filters = [*path.noise, *([] if path.monitor is None else [path.monitor])]
    by_matrix, by_readout = (np.zeros((2, len(m.values))) for m in (matrix, readout))
    by_filters = [[np.zeros(field.shape) for field in item] for item in filters]
    ends = np.cumsum([len(noise.d) for noise in path.noise])
    gather = scipy.sparse.eye_array(matrix.shape[0], format="csc")[:, path.driven]
    symmetric = np.asarray(cotangent + cotangent.T, float)

    def pulled(signals: np.ndarray) -> np.ndarray:
        product = scipy.linalg.blas.dgemm(1.0, signals.view(float).T, symmetric.T)
        return product.T.view(complex).conj()

    for low, high in panels[panels[:, 1] > 0].tolist():
        s, weights = _rule(low, high)
        gains, colours, rough = (
            path.filter(s),
            path.colours(s),
            _rough_colours(path, corner.item(), s),
        )
        by_gains, by_colours, by_white = np.empty_like(gains), np.empty_like(colours), 0.0
        for k, point in enumerate(_points(matrix, readout, s)):
            transfer, both = (
                point.transfer.take(path.driven, axis=1),
                np.outer(gains[k], colours[k]),
            )
            by_signals = weights[k] * pulled(transfer * both)
            by_both, by_transfer = by_signals * transfer, gather @ (by_signals * both).T
            by_gains[k] = np.einsum("nd,d->n", by_both, colours[k])
            by_colours[k] = np.einsum("nd,n->d", by_both, gains[k])
            # With Z = C Δ⁻¹, dZ = (dC + Z dM) Δ⁻¹.
            by_dense = scipy.linalg.lapack.zgetrs(*point.factors, by_transfer, trans=1)[0].T
            product = scipy.linalg.blas.zgemm(1.0, by_dense.T, point.transfer.T, trans_b=1).T
            by_matrix += matrix.pull(s[k], product)
            if path.is_rough:
                dense = point.readout.take(path.driven, axis=1)
                by_signals = -weights[k] * pulled(dense * rough[k])
                by_dense += (gather @ (by_signals * rough[k]).T).T
                by_white += ((by_signals * dense).sum(axis=0) / (s[k] + corner)).real
            by_readout += readout.pull(s[k], by_dense)

        parts = np.split(np.hstack([by_colours, by_gains]), ends, axis=1)
        for item, sums, part in zip(filters, by_filters, parts, strict=False):
            for total, term in zip(sums, item.pull(s, part), strict=True):
                total += term
        if path.is_rough:
            for sums, part in zip(by_filters, np.split(by_white, ends[:-1]), strict=True):
                sums[-1] += part

    gradients = [*by_matrix, *by_readout, *(field for item in by_filters for field in item)]
    return gradients if panels.any() else [np.full_like(x, np.nan) for x in gradients]
