"""Chooses the engine for a run."""

import warnings
from typing import Literal

from jaxdelay.engines._block import Engine
from jaxdelay.engines._plan import Plan
from jaxdelay.engines._step import Feeds
from jaxdelay.engines.fused import FusedEngine, UnavailableError
from jaxdelay.engines.xla import XlaEngine
from jaxdelay.network import State

EngineName = Literal["auto", "xla", "fused"]

_reported: set[str] = set()


def choose_engine(
    name: EngineName, platform: str, plan: Plan, state: State, feeds: Feeds
) -> Engine:
    """The fused engine where it is allowed and possible, with one warning for each obstacle."""
    if name != "xla":
        try:
            return FusedEngine(platform, plan, state, feeds)
        except UnavailableError as error:
            if name == "fused":
                raise RuntimeError(f"The fused engine cannot run: {error}") from error
            if (reason := str(error)) not in _reported:
                _reported.add(reason)
                warnings.warn(f"jaxdelay is using its slower xla engine: {reason}", stacklevel=2)
    return XlaEngine(plan)
