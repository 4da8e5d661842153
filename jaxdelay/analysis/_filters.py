"""From a raw signal to a narrow band, and from there to its phase and amplitude."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float

from jaxdelay.analysis._checks import as_positive, as_signals
from jaxdelay.analysis._numerics import along_time, centre, rescale


def band_pass(
    series: Float[ArrayLike, "time *node"],
    period: float,
    low: float,
    high: float,
    *,
    order: int = 2,
) -> Float[Array, "time *node"]:
    r"""Keeps the frequencies between `low` and `high` Hz, without shifting their phase.

    The gain is that of a Butterworth (1930) filter run forwards and backwards, one half at both
    edges: $G = 1 / (1 + ((u^2 - u_l u_h) / (u (u_h - u_l)))^{2n})$ with $u = \tan(\pi f / f_s)$.
    The series is continued by odd reflection at both ends, as in `scipy.signal.sosfiltfilt`.
    The gain is applied to the spectrum, so a narrow band is stable in float32 too.

    Args:
        series: The signals, `[time, node]` or `[time]`. They must last a period of `low`, and as
            long as it takes to tell `low` from `high`: 1 / (`high` - `low`).
        period: The time between samples, in ms.
        low: The lower edge of the band, in Hz.
        high: The upper edge of the band, in Hz.
        order: The order $n$, as in `scipy.signal.butter`. Higher is steeper, and rings for longer.
    """
    series = as_signals(series, "series")
    rate = 1000 / as_positive(period, "period", "ms")
    low, high = as_positive(low, "low", "Hz"), as_positive(high, "high", "Hz")
    if not low < high < rate / 2:
        raise ValueError(
            f"The band is {low:g} to {high:g} Hz, but needs low < high < {rate / 2:g} Hz, the "
            f"Nyquist frequency at a period of {period:g} ms. Change the band, or sample faster."
        )
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"`order` must be a positive Python integer, but is {order}.")
    if (lasts := len(series) / rate) < (needed := 1 / min(low, high - low)) * (1 - 1e-9):
        raise ValueError(
            f"The series lasts {lasts:g} s at a `period` of {period:g} ms, but a band of {low:g} "
            f"to {high:g} Hz needs {needed:g} s. Give `period` in ms, record for longer, or use a "
            "higher or wider band."
        )

    extended = _reflect_oddly(series)
    gain = _butterworth(np.fft.rfftfreq(len(extended)), low / rate, high / rate, order)
    spectrum = jnp.fft.rfft(extended, axis=0)
    spectrum *= along_time(jnp.asarray(gain, series.dtype), spectrum)
    return jnp.fft.irfft(spectrum, len(extended), axis=0)[: len(series)]


def hilbert_phase(series: Float[ArrayLike, "time *node"]) -> Float[Array, "time *node"]:
    r"""The instantaneous phase in radians, between $-\pi$ and $\pi$ (Gabor 1946).

    $\theta = \arg(x + i H[x])$, where $H$ is the Hilbert transform and $x$ the series less its
    mean. A series that is constant up to rounding has no phase, and gives NaN. Only a narrow band
    has a meaningful phase: see `band_pass`.
    """
    series = as_signals(series, "series")
    analytic, eps = _analytic_signal(rescale(series)), jnp.finfo(series.dtype).eps
    silent = abs(analytic) < eps
    is_flat = silent.all(0) | (jnp.ptp(series, axis=0) <= 4 * eps * abs(series).max(0))
    return jnp.where(is_flat[None], jnp.nan, jnp.angle(jnp.where(silent, 1, analytic)))


def hilbert_envelope(series: Float[ArrayLike, "time *node"]) -> Float[Array, "time *node"]:
    r"""The instantaneous amplitude, in the units of `series` (Gabor 1946).

    $A = |x + i H[x]|$, where $H$ is the Hilbert transform and $x$ the series less its mean.
    """
    return abs(_analytic_signal(centre(as_signals(series, "series"))))


def _analytic_signal(series: Float[Array, "time *node"]) -> Complex[Array, "time *node"]:
    length = len(series)
    spectrum = jnp.fft.rfft(series, axis=0).at[1 : (length + 1) // 2].multiply(2)
    # Padding to the full length leaves the negative frequencies at zero.
    return jnp.fft.ifft(spectrum, length, axis=0)


def _reflect_oddly(series: Float[Array, "time *node"]) -> Float[Array, "extended *node"]:
    """One period of the endless odd reflection, less a straight line that the filter removes."""
    ramp = along_time(jnp.linspace(0, 1, len(series), dtype=series.dtype), series)
    level = series - series[:1] - ramp * (series[-1:] - series[:1])
    return jnp.concatenate([level, -level[-2:0:-1]])


def _butterworth(
    frequencies: Float[np.ndarray, " frequency"], low: float, high: float, order: int
) -> Float[np.ndarray, " frequency"]:
    """The squared gain of the digital filter, with all frequencies in cycles per sample."""
    u, u_low, u_high = (np.tan(np.pi * f) for f in (frequencies, low, high))
    # At zero and at the Nyquist frequency the detuning is infinite, and the gain rightly zero.
    with np.errstate(divide="ignore", over="ignore"):
        detuning = (u**2 - u_low * u_high) / (u * (u_high - u_low))
        return 1 / (1 + detuning ** (2 * order))
