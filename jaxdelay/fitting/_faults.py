"""Tells a step that can be taken from one whose loss or gradient is of no use."""

import math
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay.fitting._descent import Outcome
from jaxdelay.fitting._problem import Offsets
from jaxdelay.fitting._result import Status

Fault = tuple[Status, str]

_LONGEST_PROBE = 0.01
_OVERSTATED = 30.0


def norm(tree: PyTree) -> float:
    """The Euclidean length, in float64 because the square of an exploding gradient overflows."""
    return math.sqrt(sum(np.square(x, dtype=np.float64).sum() for x in jax.tree.leaves(tree)))


def probe_for(outcome: Outcome, offsets: Offsets, largest_loss: float) -> Offsets | None:
    """A short move along the gradient at `offsets`, if that is so steep as to be in doubt.

    It is in doubt if it promises to change the loss by more than the loss has ever been, within a
    move no longer than the optimizer's own.
    """
    slope = norm(outcome.gradient)
    move = norm(jax.tree.map(np.subtract, outcome.after, offsets))
    # Squaring a huge gradient overflows inside Adam, which then does not move at all.
    length = move if 0 < move < _LONGEST_PROBE else _LONGEST_PROBE
    if not max(largest_loss, abs(outcome.loss)) < slope * length < math.inf:
        return None
    return jax.tree.map(
        lambda x: (x.astype(np.float64) * (length / slope)).astype(x.dtype), outcome.gradient
    )


def find_fault(
    step: int, outcome: Outcome, probe: Offsets | None, nearby: Sequence[float]
) -> Fault | None:
    """What is wrong with a step. `nearby` has its losses at both ends of `probe`."""
    if not math.isfinite(outcome.loss):
        return "non-finite", f"The loss is {outcome.loss} at step {step}."
    if not math.isfinite(slope := norm(outcome.gradient)):
        return "non-finite", f"The gradient is not finite at step {step}."
    if probe is None:
        return None
    promised = slope * norm(probe)
    changes = [abs(loss - outcome.loss) for loss in nearby if math.isfinite(loss)]
    if not changes or promised <= _OVERSTATED * max(changes):
        return None
    return "exploding", (
        f"The gradient explodes at step {step}: by its size of {slope:.2g}, a small move should "
        f"change the loss by {promised:.2g}, but the change is only {max(changes):.2g}."
    )
