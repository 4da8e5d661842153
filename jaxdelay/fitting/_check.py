"""Compares a gradient with finite differences."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from jaxdelay import tuning
from jaxdelay._base import Numbers
from jaxdelay.fitting._advice import gradient_remedy
from jaxdelay.fitting._constraints import Free, Unbounded
from jaxdelay.fitting._objective import Loss, Noise, Objective
from jaxdelay.fitting._problem import Offsets, Problem
from jaxdelay.fitting._quantity import Quantity
from jaxdelay.network import Network, as_key

_TOLERANCE = 0.02
# A gradient that holds only for smaller relative changes than this is of no use to an optimizer.
_NARROW = 1e-3
# Relative changes, from wide to narrow.
_CHANGES = (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5)


@final
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GradientCheck:
    """The result of `check_gradient`. Print it for the report; it is true if `ok` is.

    Attributes:
        ok: Whether every gradient agrees with finite differences.
        gradients: By name, the derivative of the loss; for an array, that along one direction.
        differences: The same by finite differences: the closest if they agree, else the widest.
        message: The report.
    """

    ok: bool
    gradients: dict[str, float]
    differences: dict[str, float]
    message: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.message


class _Finding(NamedTuple):
    ok: bool
    gradient: float
    difference: float
    words: str
    explodes: bool = False


def check_gradient(
    loss: Loss,
    net: Network,
    free: Free,
    *,
    key: PRNGKeyArray | None = None,
    apply: tuning.Apply | None = None,
    data: PyTree = None,
) -> GradientCheck:
    """Compares the gradient of `loss(net, key)` with finite differences, all with the same noise.

    Each quantity is changed by amounts from 10 % down to 0.001 %, an array along one random
    direction. Its gradient passes if it is within 2 % of the differences at two neighbouring
    amounts. The arguments are those of `fit`, and `free` may be just a list of names.
    """
    loss, key = tuning.taking_key("loss", loss, data=data is not None), as_key(key)
    problem = Problem([net], free, apply)
    problem.check_gradients_exist()
    objective = Objective(problem, loss, Noise(key))
    arguments = jax.device_put((tuning.take(problem.members, 0), tuning.as_arrays("data", data)))

    def evaluate(offsets: Offsets, arguments: PyTree) -> Numbers:
        return objective.training(jnp.uint32(0), arguments[0], offsets, arguments[1]).loss

    forward = jax.jit(evaluate)
    centre = float(forward(problem.origin, arguments))
    if not math.isfinite(centre):
        missing = dict.fromkeys(problem.quantities[0], math.nan)
        words = f"The loss is {centre}. If the run diverges, use other values or a smaller `dt`."
        return GradientCheck(False, missing, dict(missing), words)
    gradient = jax.device_get(jax.jit(jax.grad(evaluate))(problem.origin, arguments))

    findings = {}
    for name, quantity in problem.quantities[0].items():
        moves_delays = any(name in causes for causes in problem.moving.values())
        direction, unit = _direction(quantity, gradient[name], one_way=moves_delays)

        def change(amount: float, name: str = name, direction: PyTree = direction) -> float:
            moved = jax.tree.map(lambda x: jnp.asarray(amount * x, float), direction)
            return float(forward(problem.origin | {name: moved}, arguments)) - centre

        products = jax.tree.map(lambda a, b: float(np.sum(a * b)), gradient[name], direction)
        findings[name] = _compare(sum(jax.tree.leaves(products)), change, unit)

    lines = [f"{name}: {finding.words}" for name, finding in findings.items()]
    ok = all(finding.ok for finding in findings.values())
    if any(finding.explodes for finding in findings.values()):
        lines.append(gradient_remedy(problem.first[0], key))
    elif not ok:
        lines.append(
            "A `gradient_horizon`, `stop_gradient`, rounding or counting in the loss makes the two "
            "differ. So does a change too faint for float32: try `jax.enable_x64(True)`."
        )
    return GradientCheck(
        ok,
        {name: finding.gradient for name, finding in findings.items()},
        {name: finding.difference for name, finding in findings.items()},
        "\n".join(lines),
    )


def _direction(quantity: Quantity, gradient: PyTree, *, one_way: bool) -> tuple[PyTree, float]:
    """Offsets that change the values by about their own size, and a scalar's change along them."""
    random = np.random.default_rng(0)

    def along(start: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        size = np.ones(start.shape)
        if isinstance(quantity.constraint, Unbounded):
            size = np.where(start == 0, np.abs(start).mean() or 1.0, np.abs(start))
        # The gradient's signs keep its entries from cancelling.
        gradient = np.nan_to_num(gradient, nan=1, posinf=1, neginf=-1)
        signs = np.where(gradient == 0, random.choice([-1, 1], start.shape), np.sign(gradient))
        if one_way:
            # The loss has a kink wherever a delay is a whole number of steps, so delays all go one
            # way. Those whose gradient opposes the rest go less far.
            signs = np.where(signs * np.sum(size * gradient) < 0, 0.25, 1)
        signs = np.where(start == 0, np.abs(signs), signs)  # 0 may be the lowest legal value.
        return size * signs * (random.uniform(0.5, 1, start.shape) if start.ndim else 1)

    direction = jax.tree.map(along, quantity.start, gradient)
    if not isinstance(quantity.start, np.ndarray) or quantity.start.ndim:
        return direction, 1.0
    above, below = (quantity.value(quantity.start, side * direction) for side in (1e-5, -1e-5))
    return direction, float(above - below) / 2e-5


def _compare(slope: float, change: Callable[[float], float], unit: float) -> _Finding:
    """Holds a slope against the changes of the loss. Dividing by `unit` gives the user's units."""
    differences, nearest, errors = [], [], []
    for amount in _CHANGES:
        # One side may be out of range, or diverge.
        sides = [s for side in (amount, -amount) if math.isfinite(s := change(side) / side)]
        differences.append(sum(sides) / len(sides) if sides else math.nan)
        # At a minimum the central difference vanishes, so the steeper side sets the scale.
        scale = max(map(abs, sides), default=0)
        # At a kink the gradient is the slope of one side.
        nearest.append(min([differences[-1], *sides], key=lambda found: abs(found - slope)))
        errors.append(abs(nearest[-1] - slope) / scale if scale else math.inf)

    gradient = slope / unit
    found = [difference for difference in differences if math.isfinite(difference)]
    if slope == 0 and found and not any(found):
        return _Finding(True, 0.0, 0.0, "it does not affect the loss, and its gradient is 0.")
    close = np.array(errors) <= _TOLERANCE
    if (pairs := close[:-1] & close[1:]).any():
        closest, widest = nearest[int(np.nanargmin(errors))] / unit, _CHANGES[pairs.argmax()]
        words = (
            f"the gradient {gradient:.4g} agrees with finite differences ({closest:.4g}), for "
            f"changes of up to {100 * widest:g} %."
        )
        if widest < _NARROW:
            words += (
                " That is too narrow for usual learning rates: shorten the run, or pass "
                "`gradient_horizon` to `simulate`."
            )
        return _Finding(True, gradient, closest, words)
    wide = found[0] if found else math.nan
    explodes = not math.isfinite(slope) or abs(slope) > 10 * max(map(abs, found[:2]), default=0)
    verdict = "is useless" if explodes else "disagrees"
    words = (
        f"the gradient {gradient:.4g} {verdict}: wide finite differences give {wide / unit:.4g}."
    )
    return _Finding(False, gradient, wide / unit, words, explodes)
