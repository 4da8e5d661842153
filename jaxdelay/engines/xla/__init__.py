"""The engine in plain JAX, which runs on every device and under every transformation."""

from jaxdelay.engines.xla._engine import XlaEngine

__all__ = ["XlaEngine"]
