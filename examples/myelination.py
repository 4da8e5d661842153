"""Adaptive myelination: the speed of each edge follows its activity during the run.

An edge is active when the regions at its ends oscillate together. Its speed relaxes towards
`SLOWEST` when it is idle and `FASTEST` when it is fully active. The rule is an illustration, and
far quicker than real myelin.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from _common import command_line, save
from jax import Array
from matplotlib.figure import Figure

import jaxdelay as jd

SLOWEST, FASTEST = 3.0, 12.0  # mm/ms
EPOCH = 200.0  # ms between changes of the speeds
TIME_CONSTANT = 5000.0  # ms


class History(NamedTuple):
    """The synchrony, as [epoch], and the speeds, as [epoch, edge]."""

    synchrony: Array
    speeds: Array


def oscillators(connectome: jd.Connectome) -> jd.Network:
    """Noisy phase oscillators around 20 Hz. The slowest speed sizes the stored past."""
    hertz = np.random.default_rng(0).normal(20, 1, connectome.size)
    return jd.Network.from_connectome(
        connectome,
        jd.models.Kuramoto(omega=2 * np.pi * hertz / 1000),
        jd.couplings.Sine(gain=0.03),
        speed=SLOWEST,
        noise=0.02,
        dt=0.5,
        monitors={"theta": jd.monitors.Sample("theta", period=5.0)},
    )


def develop(connectome: jd.Connectome, rate: float, epochs: int, key: Array) -> History:
    """One unbroken run. After each epoch, the speeds go `rate` of the way to their goals."""
    net = oscillators(connectome)
    targets, sources, *_ = connectome.edges()

    def epoch(carry: tuple[jd.State, Array], _: None) -> tuple[tuple[jd.State, Array], History]:
        state, speeds = carry
        run = jd.simulate(net.set(speed=speeds), EPOCH, state=state)
        phases = run["theta"].values
        together = jnp.cos(phases[:, sources] - phases[:, targets]).mean(axis=0)
        goals = SLOWEST + (FASTEST - SLOWEST) * jnp.maximum(together, 0)
        adapted = speeds + rate * (goals - speeds)
        return (run.state, adapted), History(jd.analysis.synchrony(phases), speeds)

    start = net.init(key=key), jnp.full(len(sources), SLOWEST)
    return jax.lax.scan(epoch, start, length=epochs)[1]


def draw(connectome: jd.Connectome, histories: dict[str, History]) -> Figure:
    figure, (sync, course, final) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    speeds = np.asarray(histories["adaptive"].speeds)
    seconds = np.arange(1, len(speeds) + 1) * EPOCH / 1000
    for name, history in histories.items():
        sync.plot(seconds, history.synchrony, label=f"{name} speeds")
    sync.set(xlabel="time (s)", ylabel="synchrony", ylim=(0, 1.05))
    sync.legend(frameon=False, loc="upper center", ncols=2)

    low, median, high = np.percentile(speeds, [5, 50, 95], axis=1)
    course.plot(seconds, median, label="median edge")
    course.fill_between(seconds, low, high, alpha=0.25, label="5th to 95th percentile")
    course.set(xlabel="time (s)", ylabel="speed (mm/ms)")
    course.legend(frameon=False)

    *_, lengths = connectome.edges()
    final.plot(lengths, speeds[-1], ".", markersize=2)
    final.set(xlabel="tract length (mm)", ylabel="final speed (mm/ms)")
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    connectome, epochs = jd.datasets.load_subject(0).connectome, 200
    if options.quick:
        connectome, epochs = connectome.select(range(24)), 100
    connectome = connectome.symmetrise().threshold(density=0.3).normalise("row")

    rates = {"adaptive": EPOCH / TIME_CONSTANT, "fixed": 0.0}
    key = jax.random.key(0)
    histories = {name: develop(connectome, rate, epochs, key) for name, rate in rates.items()}
    for name, history in histories.items():
        late, speed = history.synchrony[-epochs // 4 :].mean(), jnp.median(history.speeds[-1])
        print(f"With {name} speeds: late synchrony {late:.2f}, median speed {speed:.1f} mm/ms")
    save(draw(connectome, histories), options.output / "myelination.png")


if __name__ == "__main__":
    main()
