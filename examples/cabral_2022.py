"""Delays slow collective rhythms: figure 2 d-g of Cabral et al. (2022), on a shipped connectome.

Commun. Phys. 5:184, doi:10.1038/s42005-022-00950-y. Each region is a damped, noisy oscillator:

    dZ_n/dt = Z_n (a + i omega - |Z_n|^2) + K sum_p C_np (Z_p(t - tau_np) - Z_n) + noise

with a = -5/s, omega at 40 Hz, and weights C of mean 1. The paper counts in seconds, jaxdelay in ms.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from _common import command_line, save
from jax import Array
from matplotlib.figure import Figure

import jaxdelay as jd

SECOND = 1000.0
NATURAL_FREQUENCY = 40.0  # Hz
PERIOD = 2.0  # ms between samples


def damped_oscillators(connectome: jd.Connectome) -> jd.Network:
    omega = 2 * np.pi * NATURAL_FREQUENCY / SECOND
    return jd.Network.from_connectome(
        connectome,
        jd.models.SupHopf(a=-5 / SECOND, omega=omega, cubic=1 / SECOND),
        jd.couplings.Difference(gain=1 / SECOND),
        speed=1.0,  # so that a length in mm is a delay in ms
        noise=0.001 / np.sqrt(SECOND),
        dt=0.1,
        monitors={name: jd.monitors.Sample(name, PERIOD) for name in ("x", "y")},
    )


def phases_near(signals: Array, frequency: Array) -> Array:
    """The phases of complex signals, [time, node], within 1 Hz of `frequency`."""
    is_near = jnp.abs(jnp.fft.fftfreq(len(signals), PERIOD / SECOND) - frequency) <= 1
    return jnp.angle(jnp.fft.ifft(jnp.fft.fft(signals, axis=0) * is_near[:, None], axis=0))


def explore(connectome: jd.Connectome, grid: Mapping[str, np.ndarray], seconds: int) -> xr.Dataset:
    """The measures of the paper at each `mean_delay`, in ms, and coupling `K`, in 1/s."""
    relative_lengths = connectome.lengths / connectome.lengths[connectome.weights > 0].mean()

    def apply(net: jd.Network, values: Mapping[str, Array]) -> jd.Network:
        return net.set(gain=values["K"] / SECOND, lengths=values["mean_delay"] * relative_lengths)

    def measure(net: jd.Network, key: Array) -> dict[str, Array]:
        rest = net.init(key=key, initial={"x": 0.0, "y": 0.0})
        run = jd.simulate(net, seconds * SECOND, transient=SECOND, state=rest)
        x, y = run["x"].values, run["y"].values
        peak = jd.analysis.peak_frequency(x.sum(axis=1), PERIOD, segment=2 * SECOND)
        phases = phases_near(x + 1j * y, peak)
        return {
            "synchrony": jd.analysis.synchrony(phases),
            "metastability": jd.analysis.metastability(phases),
            "peak frequency": peak,
        }

    net = damped_oscillators(connectome)
    maps = jd.sweep(measure, net, grid, apply=apply, key=jax.random.key(0))
    # Regions in phase at a frequency W obey W = omega - K sum_p C_np sin(W tau_np). For small
    # angles and the average region, W = omega / (1 + K sum_p C_np tau_np).
    load = (connectome.weights * relative_lengths).sum(axis=1).mean()
    slowing = 1 + maps["mean_delay"] * maps["K"] * load / SECOND
    return maps.assign({"predicted frequency": NATURAL_FREQUENCY / slowing})


def report(maps: xr.Dataset) -> None:
    print("At a mean delay of 5 ms:")
    table = maps.sel(mean_delay=5.0, drop=True).to_pandas().reset_index()
    print(table.to_string(index=False, float_format="{:.2f}".format))
    error = abs(maps["peak frequency"] - maps["predicted frequency"])
    for title, where in (("above", maps["synchrony"] > 0.5), ("below", maps["synchrony"] <= 0.5)):
        print(
            f"Synchrony {title} 0.5 at {int(where.sum())} points: "
            f"the prediction is off by a median of {error.where(where).median():.1f} Hz"
        )


def draw(maps: xr.Dataset) -> Figure:
    figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), layout="constrained")
    styles = [("", (0, 1)), ("", None), ("Hz", (0, 45)), ("Hz", (0, 45))]
    for ax, name, (unit, limits) in zip(axes.flat, maps, styles, strict=True):
        jd.plot.sweep_map(maps[name], ax, label=unit, limits=limits)
        ax.set(title=name, xlabel="mean delay (ms)", ylabel="coupling K (1/s)")
    return figure


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--seconds", type=int, default=6, help="of each run; 50 in the paper")
    parser.add_argument("--fine", action="store_true", help="take 28 couplings in place of 10")
    options = parser.parse_args()
    connectome = jd.datasets.load_subject(0).connectome
    grid = {"mean_delay": np.arange(11.0), "K": np.logspace(-1, 1.7, 28 if options.fine else 10)}
    if options.quick:
        connectome = connectome.select(range(24))
        grid = {"mean_delay": np.array([0.0, 5.0]), "K": np.array([0.1, 50.0])}

    maps = explore(connectome.symmetrise().normalise("mean"), grid, options.seconds)
    report(maps)
    save(draw(maps), options.output / "cabral_2022.png")


if __name__ == "__main__":
    main()
