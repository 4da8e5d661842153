"""Sweeps coupling by speed on a human connectome, then recovers a hidden coupling strength."""

import time

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import xarray as xr
from _common import command_line, save
from jax import Array
from matplotlib.figure import Figure

import jaxdelay as jd

HIDDEN_GAIN, FIRST_GUESS = 0.05, 0.02


def oscillators(connectome: jd.Connectome) -> jd.Network:
    """A noisy 40 Hz phase oscillator in each region."""
    return jd.Network.from_connectome(
        connectome.normalise("row"),
        jd.models.Kuramoto(omega=2 * np.pi * 0.040),
        jd.couplings.Sine(gain=FIRST_GUESS),
        speed=10.0,
        noise=0.002,
        dt=0.5,
        monitors={
            "theta": jd.monitors.Sample("theta", period=2.0),
            "sync": jd.monitors.OrderParameter("theta", period=10.0),
        },
    )


def synchrony(net: jd.Network, key: Array) -> Array:
    return jd.simulate(net, 500.0, transient=500.0, key=key)["sync"].values.mean()


def recover_gain(net: jd.Network, steps: int, key: Array) -> jd.Fit:
    """Fits the gain to a recording whose first phases are known, but not its noise."""
    start_key, hidden_key, fit_key = jax.random.split(key, 3)
    start = net.init(key=start_key)

    def phases(net: jd.Network, key: Array) -> Array:
        return jd.simulate(net, 40.0, state=start, key=key)["theta"].values

    recorded = phases(net.set(gain=HIDDEN_GAIN), hidden_key)

    def mismatch(net: jd.Network, key: Array) -> Array:
        return jnp.mean(1 - jnp.cos(phases(net, key) - recorded))

    adam = optax.adam(optax.cosine_decay_schedule(0.1, steps))
    return jd.fit(mismatch, net, {"gain": jd.Positive()}, optimizer=adam, steps=steps, key=fit_key)


def draw(grid: xr.DataArray, fit: jd.Fit) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    jd.plot.sweep_map(grid, left, label="synchrony", limits=(0, 1))
    left.set(title="Sweep", xlabel="coupling gain (1/ms)", ylabel="speed (mm/ms)")
    jd.plot.loss_curve(fit, right)
    right.set_title(f"Fit: gain {fit.network.get('gain'):.4f}, true {HIDDEN_GAIN:.4f}")
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    began = time.perf_counter()
    subject = jd.datasets.load_subject(0)
    connectome = subject.connectome.select(range(24)) if options.quick else subject.connectome
    net = oscillators(connectome)
    sweep_key, fit_key = jax.random.split(jax.random.key(0))
    print(f"Connectome: {subject.name}, {connectome.size} regions")

    columns, rows = (4, 3) if options.quick else (24, 16)
    values = {"gain": np.geomspace(0.003, 0.5, columns), "speed": np.linspace(2, 32, rows)}
    grid = jd.sweep(synchrony, net, values, key=sweep_key, share_noise=True)
    print(f"Sweep: {grid.size} runs, synchrony from {grid.min():.2f} to {grid.max():.2f}")

    fit = recover_gain(net, 100, fit_key)
    gain = fit.network.get("gain")
    print(f"Gain: true {HIDDEN_GAIN:.4f}, first guess {FIRST_GUESS:.4f}, fitted {gain:.4f}")

    run = jd.simulate(fit.network, 40.0, key=fit_key)
    (device,) = run["theta"].values.devices()
    print(f"Engine: {run.engine}, device: {device.device_kind}")
    save(draw(grid, fit), options.output / "demo.png")
    print(f"Took {time.perf_counter() - began:.0f} s, with compilation")


if __name__ == "__main__":
    main()
