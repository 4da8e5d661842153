"""Power spectra, and the frequency at which they peak."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxdelay.analysis._checks import as_positive, as_signals, count_samples
from jaxdelay.analysis._numerics import (
    along_time,
    centre,
    rescale,
    safe_divide,
    safe_sqrt,
    windows,
)


def power_spectrum(
    series: Float[ArrayLike, "time *node"], period: float, *, segment: float | None = None
) -> tuple[Float[Array, " frequency"], Float[Array, "frequency *node"]]:
    r"""The one-sided power spectral density of each node (Welch 1967).

    $P(f) = 2 \langle |\sum_t w_t x_t e^{-2 \pi i f t}|^2 \rangle / (f_s \sum_t w_t^2)$, averaged
    over segments that overlap by half, each with its mean removed and a Hann window $w$ applied,
    as `scipy.signal.welch`.

    Args:
        series: The signals, `[time, node]` or `[time]`.
        period: The time between samples, in ms.
        segment: The length of a segment in ms, rounded to whole samples; by default the whole
            series. Shorter segments give a smoother spectrum, with bins 1000 / `segment` Hz apart.

    Returns:
        The frequencies in Hz, and the density in the squared units of `series` per Hz.
    """
    series = as_signals(series, "series")
    period = as_positive(period, "period", "ms")
    length = _segment_length(series, period, segment)
    rate = 1000 / period
    frequencies = jnp.fft.rfftfreq(length, 1 / rate, dtype=series.dtype)
    return frequencies, _one_sided(_welch(series, length), length) / rate


def peak_frequency(
    series: Float[ArrayLike, "time *node"], period: float, *, segment: float | None = None
) -> Float[Array, "*node"]:
    r"""The frequency in Hz at which each node's `power_spectrum` peaks; 0 for a constant node.

    The highest bin $k$ is refined by the amplitudes $A$ around it (Grandke 1983),
    $k + 2 (A_{k+1} - A_{k-1}) / (A_{k-1} + 2 A_k + A_{k+1})$, which recovers a pure tone between
    two bins. The gradient follows that peak, and knows nothing of lower ones.

    The arguments are those of `power_spectrum`.
    """
    series = as_signals(series, "series")
    period = as_positive(period, "period", "ms")
    length = _segment_length(series, period, segment)
    power = _welch(rescale(series), length)
    peak = jnp.argmax(_one_sided(power, length), axis=0, keepdims=True)

    def amplitude(bins: Int[Array, "1 *node"]) -> Float[Array, "1 *node"]:
        # The spectrum of a real signal is mirrored at zero and at the Nyquist frequency.
        mirrored = jnp.minimum(abs(bins), length - bins)
        return safe_sqrt(jnp.take_along_axis(power, mirrored, axis=0))

    below, top, above = amplitude(peak - 1), amplitude(peak), amplitude(peak + 1)
    offset = safe_divide(2 * (above - below), below + 2 * top + above)
    return (peak + offset)[0] * (1000 / (length * period))


def _segment_length(
    series: Float[Array, "time *node"], period: float, segment: float | None
) -> int:
    if segment is None:
        return len(series)
    return count_samples(segment, period, "segment", least=2, most=len(series))


def _welch(series: Float[Array, "time *node"], length: int) -> Float[Array, "frequency *node"]:
    """The two-sided density at the non-negative frequencies, for a sampling rate of one."""
    hann = jnp.sin(jnp.pi * jnp.arange(length, dtype=series.dtype) / length) ** 2

    def periodogram(segment: Float[Array, "length *node"]) -> Float[Array, "frequency *node"]:
        spectrum = jnp.fft.rfft(along_time(hann, segment) * centre(segment), axis=0)
        return spectrum.real**2 + spectrum.imag**2

    segments = windows(series, length, stride=length - length // 2)
    return jax.vmap(periodogram)(segments).mean(axis=0) / jnp.sum(hann**2)


def _one_sided(
    power: Float[Array, "frequency *node"], length: int
) -> Float[Array, "frequency *node"]:
    """Adds the negative frequencies, which zero and the Nyquist frequency do not have."""
    return power.at[1 : (length + 1) // 2].multiply(2)
