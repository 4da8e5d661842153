"""Maps the stability of rest over gain and speed, then simulates on either side of its border."""

import matplotlib.pyplot as plt
import numpy as np
import scipy
from _common import command_line, save
from jax import Array
from matplotlib.figure import Figure
from xarray import DataArray

import jaxdelay as jd

# The speed in mm/ms at which to cross the border, and the gains on either side as its multiples.
SPEED, SIDES = 4.0, {"Below": 0.9, "Above": 1.1}
DURATION = 8000.0


def brain(regions: int) -> jd.Network:
    """Each region alone is a damped 20 Hz oscillator."""
    connectome = jd.datasets.load_subject(0).connectome.select(range(regions))
    return jd.Network.from_connectome(
        connectome.drop_self_connections().normalise("max_row"),
        jd.models.SupHopf(a=-0.02, omega=2 * np.pi * 0.020),
        jd.couplings.Linear(0.0),
        speed=SPEED,
        monitors={name: jd.monitors.Sample(name, period=1.0) for name in ("x", "y")},
    )


def growth(net: jd.Network) -> Array:
    """The rate in 1/s at which the least stable mode grows."""
    return 1000 * jd.linearise(net).roots(1)[0].real


def nudged(net: jd.Network) -> np.ndarray:
    """x + iy after a small push away from rest, as [ms, node]."""
    run = jd.simulate(net, DURATION, state=jd.fixed_point(net).set(x=1e-6))
    return np.asarray(run["x"].values + 1j * run["y"].values, complex)


def draw(rates: DataArray, runs: dict[float, np.ndarray]) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
    jd.plot.sweep_map(rates, left, label="growth rate (1/s)", cmap="RdBu_r", limits=(-15, 15))
    left.contour(rates["gain"], rates["speed"], rates.T, [0], colors="black")
    for gain, z in runs.items():
        (line,) = right.semilogy(np.linalg.norm(z, axis=1), label=f"gain {gain:.4f}")
        left.plot(gain, SPEED, "o", color=line.get_color(), markeredgecolor="black")
    right.set(xlabel="time (ms)", ylabel="distance from rest")
    right.legend(frameon=False)
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    net, size = (brain(6), 5) if options.quick else (brain(24), 16)
    grid = {"gain": np.linspace(0.02, 0.07, size), "speed": np.geomspace(2, 20, size)}
    rates = jd.sweep(growth, net, grid)
    border = scipy.optimize.brentq(lambda gain: growth(net.set(gain=gain)), 0.02, 0.1, xtol=1e-6)
    print(f"At {SPEED} mm/ms, rest turns unstable at a gain of {border:.4f}.")

    runs = {}
    for side, share in SIDES.items():
        near = net.set(gain=share * border)
        runs[share * border] = z = nudged(near)
        # After 2 s a few small modes are left, and each ms multiplies one by exp(its root).
        factors = np.linalg.eigvals(np.linalg.lstsq(z[2000:3500], z[2001:3501], 1e-4)[0])
        measured = np.log(factors[abs(factors).argmax()])
        roots = {"root": jd.linearise(near).roots(1).item(), "simulated": measured}
        texts = (
            f"{n} {1000 * s.real:.3f} /s at {500 * s.imag / np.pi:.3f} Hz" for n, s in roots.items()
        )
        print(f"{side} it: {', '.join(texts)}")
    save(draw(rates, runs), options.output / "stability.png")


if __name__ == "__main__":
    main()
