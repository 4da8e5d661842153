"""Chooses the engine for a run."""

import warnings
from typing import Literal

from jaxdelay.engines._block import Block, Engine
from jaxdelay.engines._carry import Carry, Transit
from jaxdelay.engines._plan import Plan
from jaxdelay.engines.fused import FusedEngine, UnavailableError
from jaxdelay.engines.xla import XlaEngine
from jaxdelay.neurons import AbstractStepper

EngineName = Literal["auto", "xla", "fused"]

_reported: set[str] = set()


def choose_engine(
    name: EngineName, platform: str, plan: Plan, carry: Carry, transit: Transit, block: Block
) -> Engine:
    """The fused engine where it is allowed and possible, with one warning for each obstacle."""
    if any(isinstance(model.first, AbstractStepper) for model in plan.parts.models.values()):
        if name == "fused":
            raise RuntimeError("The fused engine cannot run a step over whole arrays. Use 'xla'.")
    elif name != "xla":
        try:
            return FusedEngine(platform, plan, carry, transit, block)
        except UnavailableError as error:
            if name == "fused":
                raise RuntimeError(f"The fused engine cannot run: {error}") from error
            if (reason := str(error)) not in _reported:
                _reported.add(reason)
                warnings.warn(
                    f"The slower xla engine runs instead of the fused one: {reason}", stacklevel=2
                )
    return XlaEngine.for_platform(platform, plan)
