"""Answers without simulating: fixed points, characteristic roots, spectra and covariances."""

from jaxdelay.linear._fixed_point import fixed_point
from jaxdelay.linear._linearisation import Linearisation, linearise

__all__ = ["Linearisation", "fixed_point", "linearise"]
