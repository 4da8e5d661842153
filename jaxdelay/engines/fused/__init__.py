"""The engine that runs a block of steps in one generated kernel."""

from typing import Any


class UnavailableError(Exception):
    """The fused engine cannot run this network here."""


def FusedEngine(*args: Any) -> Any:
    raise UnavailableError("it has no kernels yet.")
