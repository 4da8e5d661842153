"""How the variables advance by one step."""

from jaxdelay.solvers._base import AbstractSolver
from jaxdelay.solvers._runge_kutta import RK4, Euler, Heun

__all__ = ["RK4", "AbstractSolver", "Euler", "Heun"]
