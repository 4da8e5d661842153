"""Finds where the drift of a network vanishes, with the gradient of that point."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxdelay._base import replace
from jaxdelay.linear._equations import Equations, Vector, holding
from jaxdelay.linear._matrix import DelayMatrix

_FLOW_STEPS, _NEWTON_STEPS = 300, 150
# A step's error over its length. Below 1/4, none is drawn back to a point that has vanished.
_MOST_ERROR = 0.2
# Full Newton steps that a point must stay at rest for, which give it its last digits.
_FINAL_STEPS = 3
# Beyond this many variables, linear systems are solved by iteration, without a dense matrix.
_MOST_DENSE = 2000


class _Search(NamedTuple):
    x: Vector
    damping: Array
    steps: Array
    steps_at_rest: Array


def size_of(x: Vector) -> Array:
    """The scale against which changes of `x` are judged."""
    return jnp.maximum(abs(x).max(), 0.01)


def with_gradient(equations: Equations, fixed: Equations, x: Vector) -> Vector:
    """The fixed point `x`, moving with the parameters. `fixed` is `equations` without gradients."""
    matrix = holding(fixed.jacobian(x), is_held := fixed.drift(x)[1])
    transposed = replace(matrix, rows=matrix.columns, columns=matrix.rows)

    def drift(y: Vector) -> Vector:
        return jnp.where(is_held, x - y, equations.drift(y)[0])

    def tangent(product: Callable[[Vector], Vector], change: Vector) -> Vector:
        solve, solve_transposed = (
            _solver(fixed, m, _least_shift(matrix), checked=True) for m in (matrix, transposed)
        )
        return lax.custom_linear_solve(
            product, change, lambda _, b: -solve(b), lambda _, b: -solve_transposed(b)
        )

    return lax.custom_root(drift, x, lambda _, x: x, tangent)


def search(equations: Equations, start: Vector) -> Vector:
    """Follows the flow by ever longer implicit Euler steps, which end as Newton's.

    So it finds the point at which the network without its delays would settle, or an unstable one
    that is close. If the flow does not settle, it starts again with damped Newton steps. If
    those fail too, the result is NaN.
    """
    eps = float(jnp.finfo(start.dtype).eps)

    def step(now: _Search) -> _Search:
        x = jnp.where(now.steps == _FLOW_STEPS, start, now.x)
        is_flow = now.steps < _FLOW_STEPS
        drift, is_held = equations.drift(x)
        drift, matrix = jnp.where(is_held, 0.0, drift), holding(equations.jacobian(x), is_held)
        size = jnp.maximum(size_of(x), size_of(start))
        is_still = (abs(drift) <= 100 * eps * size * matrix.row_sizes).all()

        rate = jnp.maximum(matrix.row_sizes.max(), abs(drift).max() / size)
        damping = jnp.where(now.steps == 0, rate, now.damping)
        damping = jnp.where(now.steps == _FLOW_STEPS, 1.0, damping)
        shift = jnp.where(is_flow & ~is_still, damping, 0.0) + _least_shift(matrix)
        solve = _solver(equations, matrix, shift)
        wanted = solve(drift) / jnp.where(is_flow | is_still, 1.0, 1 + damping)
        moved = equations.confined(x + wanted, wrap=False)
        length = abs(wanted).max()

        drift_after, is_held_after = equations.drift(moved)
        unforeseen = drift_after - drift - matrix.times(moved - x)
        error = abs(solve(jnp.where(is_held | is_held_after, 0.0, unforeseen))).max()
        error = error / (length + eps**0.5 * size)
        # Along a line of fixed points, a full step is rounding error over almost nothing.
        is_taken = (error < _MOST_ERROR) & (~is_still | (length < 0.01 * size))
        x_after = jnp.where(is_taken, equations.confined(moved, wrap=True), x)

        eased = damping * jnp.clip(jnp.sqrt(2 * error / _MOST_ERROR), 0.1)
        raised = jnp.fmax(4 * damping, jnp.where(is_flow, abs(drift).max() / length, 1.0))
        # A steady drift also looks small in the end, once it has carried `x` far enough.
        is_still &= (size < 10 * size_of(start)) | (length < 1e-3 * size)
        count = jnp.where(is_still, now.steps_at_rest + 1, 0)
        return _Search(
            jnp.where(count > _FINAL_STEPS, x, x_after),
            jnp.where(is_taken, eased, raised),
            now.steps + 1,
            count,
        )

    def goes_on(now: _Search) -> Array:
        is_unsettled = now.steps_at_rest <= _FINAL_STEPS
        return is_unsettled & (now.steps < _FLOW_STEPS + _NEWTON_STEPS)

    first = _Search(start, jnp.zeros((), start.dtype), jnp.zeros((), int), jnp.zeros((), int))
    last = lax.while_loop(goes_on, step, first)
    return jnp.where(last.steps_at_rest > _FINAL_STEPS, last.x, jnp.nan)


def _least_shift(matrix: DelayMatrix) -> Vector:
    """No more than rounding error, but enough to keep a singular matrix from giving NaN."""
    sizes = matrix.row_sizes
    return 2 * jnp.finfo(sizes.dtype).eps * jnp.where(sizes > 0, sizes, 1.0)


def _solver(
    equations: Equations, matrix: DelayMatrix, shift: Vector, *, checked: bool = False
) -> Callable[[Vector], Vector]:
    """Solves (shift - matrix) x = b. If `checked`, an iteration that falls short gives NaN."""
    if equations.size <= _MOST_DENSE:
        factors = jax.scipy.linalg.lu_factor(jnp.diag(shift) - matrix.at(0.0))
        return lambda b: jax.scipy.linalg.lu_solve(factors, b)

    # Each node's own block is the preconditioner. An edge's weight may be all that holds a node
    # in place, so the blocks get a shift that keeps them regular.
    nodes, inverses = jnp.asarray(equations.nodes), []
    own = replace(matrix, values=matrix.values * (nodes[matrix.rows] == nodes[matrix.columns]))
    regular = shift + 0.01 * (matrix.row_sizes - own.row_sizes)
    for at in equations.places.values():
        units = [jnp.zeros(equations.size).at[row].set(1.0) for row in at]
        blocks = jnp.stack([(regular * unit - own.times(unit))[at.T] for unit in units], axis=-1)
        inverses.append((at.T, jnp.linalg.inv(blocks)))

    def precondition(b: Vector) -> Vector:
        parts = [(inverse * b[at][:, None]).sum(axis=-1).T.ravel() for at, inverse in inverses]
        return jnp.concatenate(parts)

    def product(x: Vector) -> Vector:
        return precondition(shift * x - matrix.times(x))

    def solve(b: Vector) -> Vector:
        eps, b = np.finfo(b.dtype).eps, precondition(b)
        size = jnp.where(b.any(), abs(b).max(), 1.0)
        tolerance, rounds = (eps**0.75, 100) if checked else (1e-3, 10)
        x, _ = jax.scipy.sparse.linalg.gmres(
            product, b / size, tol=tolerance, restart=40, maxiter=rounds, solve_method="incremental"
        )
        is_short = checked & (abs(product(x) - b / size).max() > eps**0.5)
        return jnp.where(is_short, jnp.nan, size * x)

    return solve
