"""Fits a network with gradients or without, and tells whether its gradients can be trusted."""

from jaxdelay.fitting._check import GradientCheck, check_gradient
from jaxdelay.fitting._constraints import Interval, Positive, Unbounded
from jaxdelay.fitting._evolution import CMAES
from jaxdelay.fitting._fit import fit
from jaxdelay.fitting._inhibition import tune_inhibition
from jaxdelay.fitting._lyapunov import lyapunov_exponent
from jaxdelay.fitting._result import Fit

__all__ = [
    "CMAES",
    "Fit",
    "GradientCheck",
    "Interval",
    "Positive",
    "Unbounded",
    "check_gradient",
    "fit",
    "lyapunov_exponent",
    "tune_inhibition",
]
