"""The one way in which the fused engine declines."""


class UnavailableError(Exception):
    """The fused engine cannot run this network here. The message says why, and what would help."""
