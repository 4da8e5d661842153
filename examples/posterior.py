"""A posterior over gain and speed, by BlackJAX's No-U-Turn sampler on the gradient of `simulate`.

The same density on a grid checks the sampler. Needs `pip install 'jaxdelay[examples]'`.
"""

from collections.abc import Callable

import blackjax
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from _common import command_line, save
from jax import Array
from jax.scipy.stats import norm
from matplotlib.figure import Figure

import jaxdelay as jd

NAMES = ("gain", "speed")
TRUTH = np.array([0.03, 5.0])
# The prior is uniform between these.
LOW, HIGH = np.array([0.005, 2.0]), np.array([0.08, 12.0])
MEASUREMENT_NOISE = 0.5

LogDensity = Callable[[Array], Array]


def experiment(key: Array) -> LogDensity:
    """Records noisy signals from 12 regions, and returns their log likelihood."""
    connectome = jd.datasets.load_subject(0).connectome.select(range(12)).normalise("row")
    net = jd.Network.from_connectome(
        connectome,
        jd.models.Kuramoto(omega=2 * np.pi * np.linspace(8, 12, 12) / 1000),
        jd.couplings.Sine(gain=TRUTH[0]),
        speed=LOW[1],  # The slowest speed sizes the stored past for all others.
        dt=1.0,
        monitors={"theta": jd.monitors.Sample("theta", period=4.0)},
    )
    start_key, noise_key = jax.random.split(key)
    start = net.init(key=start_key)

    def signals(values: Array) -> Array:
        run = jd.simulate(net.set(gain=values[0], speed=values[1]), 100.0, state=start)
        return jnp.sin(run["theta"].values)

    clean = signals(jnp.asarray(TRUTH))
    recorded = clean + MEASUREMENT_NOISE * jax.random.normal(noise_key, clean.shape)
    return lambda values: norm.logpdf(recorded, signals(values), MEASUREMENT_NOISE).sum()


def bounded(position: Array) -> Array:
    """The sampler moves freely. This maps its position into the prior's range."""
    return LOW + (HIGH - LOW) * jax.nn.sigmoid(position)


def sample(log_likelihood: LogDensity, count: int, key: Array) -> np.ndarray:
    """Draws from the posterior, as [draw, parameter]."""

    def log_posterior(position: Array) -> Array:
        # A uniform prior on the values is a logistic one on the position.
        return log_likelihood(bounded(position)) + jax.scipy.stats.logistic.logpdf(position).sum()

    warm_key, draw_key = jax.random.split(key)
    warm_up = blackjax.window_adaptation(blackjax.nuts, log_posterior)
    (state, tuned), _ = warm_up.run(warm_key, jnp.zeros(2), num_steps=count // 4)
    nuts = blackjax.nuts(log_posterior, **tuned)

    def step(state: blackjax.mcmc.hmc.HMCState, key: Array) -> tuple:
        state, info = nuts.step(key, state)
        return state, (bounded(state.position), info.is_divergent)

    _, (draws, divergent) = jax.lax.scan(step, state, jax.random.split(draw_key, count))
    effective = blackjax.ess(draws[None]).min()
    print(f"{count} draws, {effective:.0f} effective, {divergent.sum()} divergent")
    return np.asarray(draws)


def on_grid(log_likelihood: LogDensity, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Points over the whole prior, as [row, column, parameter], and the probability of each."""
    points = np.stack(np.meshgrid(*np.linspace(LOW, HIGH, size).T), axis=-1)
    heights = jax.lax.map(jax.vmap(log_likelihood), jnp.asarray(points))
    return points, np.asarray(jax.nn.softmax(heights, axis=None))


def draw(draws: np.ndarray, points: np.ndarray, probability: np.ndarray) -> Figure:
    figure, ax = plt.subplots(figsize=(6, 4.5), layout="constrained")
    ax.plot(*draws.T, ".", markersize=3, alpha=0.5, label="draws")
    ranked = np.sort(probability, axis=None)
    levels = ranked[np.searchsorted(ranked.cumsum(), [0.05, 0.5])]
    ax.contour(points[..., 0], points[..., 1], probability, levels, colors="black", linewidths=1)
    ax.plot([], color="black", linewidth=1, label="grid: 50 % and 95 %")
    ax.plot(*TRUTH, "*", markersize=14, color="tab:red", label="truth")
    (left, bottom), (right, top) = draws.min(axis=0), draws.max(axis=0)
    ax.set(xlabel="gain (1/ms)", ylabel="speed (mm/ms)", xlim=(left, right), ylim=(bottom, top))
    ax.legend()
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    count, size = (400, 64) if options.quick else (2000, 160)
    data_key, sampler_key = jax.random.split(jax.random.key(0))
    log_likelihood = experiment(data_key)
    draws = sample(log_likelihood, count, sampler_key)
    points, probability = on_grid(log_likelihood, size)

    for index, name in enumerate(NAMES):
        drawn, values = draws[:, index], points[..., index]
        mean = np.average(values, weights=probability)
        spread = np.sqrt(np.average((values - mean) ** 2, weights=probability))
        print(
            f"{name}: true {TRUTH[index]:.4f}, sampled {drawn.mean():.4f} +- {drawn.std():.4f}, "
            f"grid {mean:.4f} +- {spread:.4f}"
        )
    save(draw(draws, points, probability), options.output / "posterior.png")


if __name__ == "__main__":
    main()
