"""A virtual epileptic patient: which regions start the seizures, and which only follow?

A normalising flow learns the posterior over each region's excitability from simulated patients
(simulation-based inference). More of them then check that its intervals can be believed.
Needs `pip install 'jaxdelay[examples]'`.
"""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from _common import command_line, save
from flowjax.distributions import AbstractDistribution, StandardNormal
from flowjax.flows import masked_autoregressive_flow
from flowjax.train import fit_to_data
from jax import Array
from matplotlib.figure import Figure

import jaxdelay as jd

# The patient's excitabilities. The hippocampus is the focus, and two neighbours are on the brink.
PATIENT = {
    "Hippocampus_L": -1.7,
    "ParaHippocampal_L": -2.1,
    "Amygdala_L": -2.15,
    "Fusiform_L": -2.6,
    "Temporal_Inf_L": -2.8,
    "Temporal_Mid_L": -2.5,
    "Temporal_Sup_L": -2.7,
    "Insula_L": -2.4,
}
# The prior is normal. A region on its own has seizures above the threshold.
MEAN, SPREAD, THRESHOLD = -2.3, 0.4, -2.06
MEASUREMENT_NOISE = 0.3
LEVELS = (0.5, 0.8, 0.95)


def brain() -> jd.Network:
    connectome = jd.datasets.load_subject(0).connectome.select(list(PATIENT))
    return jd.Network.from_connectome(
        connectome.drop_self_connections().normalise("max_row"),
        jd.models.Epileptor2(x0=np.array(list(PATIENT.values())), r=0.002),
        jd.couplings.Difference(1.5),
        noise={"x1": 0.05},
        dt=0.1,
        monitors={"x1": jd.monitors.Average("x1", period=5.0)},
    )


def record(net: jd.Network, key: Array) -> Array:
    """What electrodes would see, as [time, region]."""
    run_key, electrode_key = jax.random.split(key)
    start = net.init(key=run_key, initial={"x1": -1.7, "z": 3.3})
    x1 = jd.simulate(net, 600.0, state=start)["x1"].values
    return x1 + MEASUREMENT_NOISE * jax.random.normal(electrode_key, x1.shape)


def features(net: jd.Network, key: Array) -> Array:
    """Each region's mean level, its share of the time in seizure, and the time before the first."""
    x1 = record(net, key)
    is_seizing = x1 > -0.3
    is_before = is_seizing.cumsum(axis=0) == 0
    return jnp.concatenate([x.mean(axis=0) for x in (x1, is_seizing, is_before)])


def train(scores: np.ndarray, seen: np.ndarray, epochs: int, key: Array) -> AbstractDistribution:
    """The density of the excitabilities, in units of the prior, given the features."""
    start_key, train_key = jax.random.split(key)
    flow = masked_autoregressive_flow(
        start_key,
        base_dist=StandardNormal(scores.shape[1:]),
        cond_dim=seen.shape[1],
        flow_layers=4,
        nn_width=64,
        nn_activation=jax.nn.gelu,
    )
    settings = {"learning_rate": 2e-3, "batch_size": 256, "max_patience": 10}
    return fit_to_data(train_key, flow, (scores, seen), max_epochs=epochs, **settings)[0]


def draw(recorded: Array, draws: np.ndarray, ranks: np.ndarray) -> Figure:
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    rows = np.arange(len(PATIENT))
    axes[0].plot(
        5 * np.arange(1, len(recorded) + 1), rows - (recorded + 1.7) / 3.5, "k", linewidth=0.7
    )
    axes[0].set(xlabel="time (ms)", yticks=rows, yticklabels=list(PATIENT), ylim=(len(rows), -1))
    axes[1].violinplot(draws, rows, orientation="horizontal", showextrema=False)
    axes[1].plot(PATIENT.values(), rows, "*", color="tab:red", label="truth")
    axes[1].axvline(THRESHOLD, color="grey", linestyle=":", label="seizes alone")
    axes[1].set(xlabel="excitability x0", yticks=[], ylim=(len(rows), -1))
    axes[1].legend(frameon=False)
    axes[2].plot(np.sort(ranks, axis=0), np.linspace(0, 1, len(ranks)), linewidth=1)
    axes[2].axline((0, 0), (1, 1), color="black", linestyle="--")
    axes[2].set(xlabel="quantile of the posterior", ylabel="share of true values below it")
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    count, tests, epochs = (1500, 100, 40) if options.quick else (8000, 400, 150)
    net, keys = brain(), jax.random.split(jax.random.key(0), 6)

    scores = np.asarray(jax.random.normal(keys[0], (count + tests, len(PATIENT))))
    seen = jd.sweep(features, net, points={"x0": MEAN + SPREAD * scores}, key=keys[1]).values
    centre, scale = seen[:count].mean(axis=0), seen[:count].std(axis=0)
    flow = train(scores[:count], (seen[:count] - centre) / scale, epochs, keys[2])

    # The patient goes last, after the simulated ones that the flow has not seen.
    unseen = (np.vstack([seen[count:], features(net, keys[3])]) - centre) / scale
    draws = np.asarray(flow.sample(keys[4], (400,), condition=unseen))
    patient = MEAN + SPREAD * draws[:, -1]
    for (region, true), x0 in zip(PATIENT.items(), patient.T, strict=True):
        inferred, chance = f"{x0.mean():.2f} +- {x0.std():.2f}", (x0 > THRESHOLD).mean()
        print(f"{region:18} true {true:.2f}, inferred {inferred}, seizes alone {chance:.2f}")

    # If the posterior is right, the truth is like any other draw from it (Talts et al. 2018).
    ranks = (draws[:, :-1] < scores[count:]).mean(axis=0)
    held = ", ".join(f"{(abs(ranks - 0.5) < level / 2).mean():.3f}" for level in LEVELS)
    print(f"Intervals of {', '.join(f'{level:.0%}' for level in LEVELS)} hold the truth in {held}.")
    print(f"Posterior spread over the prior's: {draws[:, :-1].std(axis=0).mean():.2f}")
    save(draw(record(net, keys[3]), patient, ranks), options.output / "epileptic_patient.png")


if __name__ == "__main__":
    main()
