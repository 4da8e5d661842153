"""`linearise`, and the answers that a linear network gives."""

from collections.abc import Callable
from typing import TypeVar, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Complex, Float, PyTree

from jaxdelay._base import (
    Need,
    PlainModule,
    as_count,
    as_numbers,
    check_fits,
    compiled,
    is_traced,
    replace,
)
from jaxdelay.linear import _spectra as spectra
from jaxdelay.linear._covariance import correlation, covariance
from jaxdelay.linear._equations import Variables
from jaxdelay.linear._fixed_point import checked_variables, resting_variables
from jaxdelay.linear._paths import Record, path_to, record_named, stimulus_onto, system_at
from jaxdelay.linear._roots import System, finite, rightmost_modes, rightmost_roots, unstable_root
from jaxdelay.network import Code, Network, State, code_of, find

Result = TypeVar("Result")

# The most matrices of complex128 that are held at once.
_MATRICES = 100

_NO_ROOTS = (
    "The roots could not all be found. The Jacobian may not be finite at this point, or the delays "
    "are tens of thousands of times the network's fastest time constant. Check the model's slopes "
    "there, and that `lengths` are in mm, `speed` in mm/ms and `delays` in ms."
)
_NOT_LINEAR = (
    "The result is not finite. Either the quantity rests outside its monitor's range, as a "
    "negative one can for `Bold`, or a noisy variable rests right on its bound, which cuts the "
    "noise off. Record another quantity, or move the fixed point."
)


def linearise(net: Network, *, state: State | None = None) -> "Linearisation":
    """The network's equations for small deviations from a fixed point, with all their delays.

    Args:
        net: A network without spikes or plasticity.
        state: The fixed point, by default `fixed_point(net)`. Gradients then follow the point as
            it moves; a `state` that is given stays where it is.

    Raises:
        ValueError: If no fixed point is found, or `state` is not one. Under `jit` or
            `vmap`, all results are NaN instead.
    """
    variables = checked_variables(net, state)
    size = sum(len(item.model.variables) * item.size for item in net.populations.values())
    purpose = f"The dense matrices of a linear network of {size} variables"
    check_fits([Need(16 * _MATRICES * size**2, purpose, "Use `simulate`.")], on_host=True)
    variables = variables or resting_variables(net, None)
    system, is_at_rest = _run(code_of(net, is_differentiated=True), system_at, net, variables)
    if state is not None and not is_traced(is_at_rest) and not is_at_rest:
        raise ValueError(
            "`state` is not a fixed point of this network. For the one next to it, pass "
            "`state=fixed_point(net, state=state)`."
        )
    return Linearisation(net, variables, system)


@final
class Linearisation(PlainModule):
    r"""A network close to a fixed point: $\dot x = \sum_k A_k x(t - \tau_k)$. See `linearise`.

    Its methods take the `name` of a monitor, or else of a variable, input or derived quantity. They
    describe the equations in continuous time, which a simulation approaches as `dt` shrinks.

    Only a stable point has a spectrum, a covariance and a response. For any other, these methods
    raise a `ValueError`, or under `jit`, `vmap` and `grad` give NaN.
    """

    _net: Network
    _variables: Variables
    _system: System

    def __repr__(self) -> str:
        return f"Linearisation({self._system.matrix.shape[0]} variables)"

    def roots(self, count: int = 1) -> Complex[Array, " root"]:
        r"""The rightmost roots of $\det(s - \sum_k A_k e^{-s \tau_k}) = 0$, in 1/ms.

        A mode grows at the root's real part, and turns at its imaginary part in rad/ms. The roots
        come by falling real part; a pair counts as two, and a repeated root as often as it occurs.
        Without a delay in any loop there is one root for each variable, and the rest are `-inf`.
        """
        return _checked(rightmost_roots(self._system, as_count("count", count)), _NO_ROOTS)

    def modes(self, name: str, count: int = 1) -> Complex[Array, "root node"]:
        """The amplitude and phase that each of the `roots` has in each node.

        A mode is scaled so that its largest entry among all variables is 1.
        """
        record = record_named(self._net, name)
        roots, shapes = rightmost_modes(self._system, as_count("count", count))
        return self._call(_modes, record, _checked(roots, _NO_ROOTS), shapes)

    def is_stable(self) -> Bool[Array, ""]:
        """Whether every mode decays, by more than rounding could feign. Quicker than `roots`."""
        return jnp.isneginf(_checked(unstable_root(self._system), _NO_ROOTS)[0])

    def spectrum(self, name: str, frequencies: ArrayLike) -> Complex[Array, "frequency node node"]:
        r"""The cross-spectra $\langle X_i X_j^* \rangle$ that the network's noise causes.

        They are one-sided and per Hz, at `frequencies` in Hz. So the diagonal is what
        `analysis.power_spectrum` estimates, and the real part integrates to `covariance`.
        """
        record, frequencies = self._noisy(name), _as_frequencies(frequencies)
        return _checked(self._stable()._call(_spectrum, record, frequencies), _NOT_LINEAR)

    def covariance(self, name: str, *, tolerance: float = 1e-4) -> Float[Array, "node node"]:
        """The covariance that the network's noise causes.

        Args:
            name: A monitor or a quantity.
            tolerance: The error to allow, as a share of the two nodes' standard deviations.
        """
        record = self._noisy(name)
        if is_traced(tolerance) or not 1e-12 <= as_numbers("tolerance", tolerance) < 1:
            raise ValueError(f"`tolerance` is {tolerance}. Pass a plain number from 1e-12 to 0.1.")
        result = covariance(self._stable()._call(path_to, record), float(tolerance))
        return _checked(result, f"{_NOT_LINEAR} If neither is so, raise `tolerance`.")

    def functional_connectivity(
        self, name: str, *, tolerance: float = 1e-4
    ) -> Float[Array, "node node"]:
        """The correlations of `covariance`. A node that no noise reaches has 0 with all others."""
        return correlation(self.covariance(name, tolerance=tolerance))

    def response(
        self, name: str, frequencies: ArrayLike, *, onto: str
    ) -> Complex[Array, "frequency node stimulated"]:
        r"""The gain $H$ from a small stimulus at each node, at `frequencies` in Hz.

        A stimulus $\cos(2 \pi f t)$ at node j adds $|H_{ij}| \cos(2 \pi f t + \arg H_{ij})$ to
        node i. At 0 Hz this is how far a steady stimulus moves the fixed point.

        Args:
            name: A monitor or a quantity.
            frequencies: In Hz.
            onto: The input that the stimulus adds into, or a variable, to add to its derivative.
        """
        record, frequencies = record_named(self._net, name), _as_frequencies(frequencies)
        known = {o: (*p.model.inputs, *p.model.variables) for o, p in self._net.populations.items()}
        place = find("input or variable", onto, known)
        return _checked(self._stable()._call(_response, record, frequencies, *place), _NOT_LINEAR)

    def _call(self, function: Callable[..., Result], *args: PyTree) -> Result:
        code = code_of(self._net, is_differentiated=True)
        return _run(code, function, self._net, self._variables, self._system, *args)

    def _noisy(self, name: str) -> Record:
        record = record_named(self._net, name)
        if not any(item._noise_by_variable() for item in self._net.populations.values()):
            raise ValueError("The network has no noise to move it. Use `net.set(noise=...)`.")
        return record

    def _stable(self) -> "Linearisation":
        """The same if it is stable. Otherwise an error, or under a transformation all NaN."""
        root = _checked(unstable_root(self._system), _NO_ROOTS)
        if is_traced(root) or is_traced(self._system):
            matrix = self._system.matrix
            values = matrix.values * jnp.where(jnp.isneginf(root[0]), 1.0, jnp.nan)
            return replace(
                self, _system=self._system._replace(matrix=replace(matrix, values=values))
            )
        if (rate := float(root[0])) > -np.inf:
            raise ValueError(
                f"The fixed point is not stable: a mode of {float(root[1]) * 500 / np.pi:.4g} Hz "
                f"has the growth rate {rate:.3g} /ms, which is not surely below 0. So noise or a "
                "stimulus would carry the network away. Use `simulate`, or other parameters."
            )
        return self


@compiled
def _run(code: Code, function: Callable[..., Result], *args: PyTree) -> Result:
    with jax.default_matmul_precision("highest"):
        return function(*args)


def _checked(result: Array, message: str) -> Array:
    if not is_traced(result) and np.isnan(result).any():
        raise ValueError(message)
    return result


def _as_frequencies(value: ArrayLike) -> ArrayLike:
    frequencies = as_numbers("frequencies", value, minimum=0.0)
    if frequencies.ndim != 1 or not frequencies.size:
        raise ValueError(
            f"`frequencies` has shape {frequencies.shape}. Pass a list of them, in Hz."
        )
    return frequencies


def _modes(
    net: Network, variables: Variables, system: System, record: Record, roots: Array, shapes: Array
) -> Array:
    path, s = path_to(net, variables, system, record), finite(roots)
    return path.mixed((path.filter(s) * jax.vmap(path.readout.times)(shapes, s)).T).T


def _spectrum(
    net: Network, variables: Variables, system: System, record: Record, frequencies: Array
) -> Array:
    return spectra.spectrum(path_to(net, variables, system, record), frequencies)


def _response(
    net: Network, variables: Variables, system: System, record: Record, hertz: Array, *onto: str
) -> Array:
    force, direct = stimulus_onto(net, variables, system, record, *onto)
    return spectra.response(path_to(net, variables, system, record), force, direct, hertz)
