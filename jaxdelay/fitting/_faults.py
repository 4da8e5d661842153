"""Tells a step that can be taken from one whose loss or gradient is of no use."""

import math
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay.fitting._objective import Evaluation
from jaxdelay.fitting._problem import Offsets
from jaxdelay.fitting._result import Status

Fault = tuple[Status, str]

# A gradient in doubt is tested by a move of the offsets that is at most this long.
_LONGEST_PROBE = 0.01
# It explodes if it promises more than so many times the change that the move makes.
_OVERSTATED = 30.0


def norm(tree: PyTree) -> float:
    """The Euclidean length, in float64 because the square of an exploding gradient overflows."""
    return math.sqrt(sum(np.square(x, dtype=np.float64).sum() for x in jax.tree.leaves(tree)))


def probe_for(gradient: Offsets, move: float, largest_loss: float) -> Offsets | None:
    """A short move along the gradient, if that is so steep as to be in doubt.

    It is in doubt if it promises to change the loss by more than the loss has ever been, within a
    move no longer than the optimizer's own.
    """
    slope = norm(gradient)
    # Squaring a huge gradient overflows inside Adam, which then does not move at all.
    length = move if 0 < move < _LONGEST_PROBE else _LONGEST_PROBE
    if not largest_loss < slope * length < math.inf:
        return None
    return jax.tree.map(lambda x: (x.astype(float) * (length / slope)).astype(x.dtype), gradient)


def find_fault(
    step: int, found: Evaluation, gradient: Offsets, probe: Offsets | None, nearby: Sequence[float]
) -> Fault | None:
    """What is wrong with a step. `nearby` has its losses at both ends of `probe`."""
    if not math.isfinite(found.loss):
        cause = ", because a run diverged" if found.diverged else ""
        return "non-finite", f"The loss is {found.loss} at step {step}{cause}."
    if not math.isfinite(slope := norm(gradient)):
        return "non-finite", f"The gradient is not finite at step {step}."
    if probe is None:
        return None
    promised = slope * norm(probe)
    changes = [abs(loss - float(found.loss)) for loss in nearby if math.isfinite(loss)]
    if not changes or promised <= _OVERSTATED * max(changes):
        return None
    return "exploding", (
        f"The gradient explodes at step {step}: by its size of {slope:.2g}, a small move should "
        f"change the loss by {promised:.2g}, but the change is only {max(changes):.2g}."
    )
