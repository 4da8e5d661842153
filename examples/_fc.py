"""The data, the model and the scores that the two fits of functional connectivity (FC) share."""

import matplotlib.pyplot as plt
import numpy as np
from jax import Array
from matplotlib.figure import Figure

import jaxdelay as jd
from jaxdelay.analysis import fc_correlation, functional_connectivity

Matrices = dict[str, np.ndarray]


def shipped_data(index: int) -> tuple[jd.Connectome, Matrices]:
    """A subject's connectome and measured FCs. The first is to be fitted; the rest stay unseen."""
    subject = jd.datasets.load_subject(index)
    first, second = np.array_split(subject.bold, 2)
    scans = {"fitted half": first, "other half": second}
    for name in jd.datasets.SUBJECTS:
        if name != subject.name:
            scans[name] = jd.datasets.load_subject(name).bold
    connectome = subject.connectome.drop_self_connections().symmetrise()
    return connectome, {name: np.corrcoef(bold.T) for name, bold in scans.items()}


def first_regions(connectome: jd.Connectome, fcs: Matrices) -> tuple[jd.Connectome, Matrices]:
    """A small part of the data, for `--quick`."""
    size = min(16, connectome.size)
    return connectome.select(range(size)), {name: fc[:size, :size] for name, fc in fcs.items()}


def brain(
    connectome: jd.Connectome, dt: float = 1.0, solver: jd.solvers.AbstractSolver | None = None
) -> jd.Network:
    """Wong-Wang populations. `Difference` balances each one's input, so none runs away."""
    return jd.Network.from_connectome(
        connectome.normalise("max_row"),
        jd.models.ReducedWongWang(),
        jd.couplings.Difference(gain=7.0),
        speed=4.0,
        noise=3e-4,
        dt=dt,
        solver=solver,
        monitors={"bold": jd.monitors.Bold("S", period=2000.0, step=100.0)},
    )


def simulated_fc(net: jd.Network, key: Array, minutes: float) -> Array:
    run = jd.simulate(net, minutes * 60_000, transient=30_000.0, key=key)
    return functional_connectivity(run["bold"].values)


def baselines(measured: Matrices) -> Matrices:
    """Predictions that need no model: the mean FC of other people, and the fitted half itself."""
    others = [fc for name, fc in measured.items() if name in jd.datasets.SUBJECTS]
    if not others:
        return {}
    return {"mean of others": np.mean(others, axis=0), "the fitted half": measured["fitted half"]}


def print_scores(predicted: Matrices, measured: Matrices) -> None:
    print(f"{'correlation with':18}" + "".join(f"{name:>13}" for name in measured))
    for name, matrix in (predicted | baselines(measured)).items():
        # The other people cannot test their own mean.
        tests = list(measured.values())[: 2 if name == "mean of others" else None]
        print(f"{name:18}" + "".join(f"{fc_correlation(matrix, fc):13.3f}" for fc in tests))


def draw(predicted: Matrices, measured: Matrices) -> Figure:
    """The last prediction beside the data, and all scores: on the unseen half, if there is one."""
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.7), layout="constrained")
    title, last = "other half" if "other half" in measured else "fitted FC", list(predicted)[-1]
    jd.plot.fc_comparison(predicted[last], measured[title], axes[:2], titles=(last, title))
    for matrices, colour in ((predicted, "tab:blue"), (baselines(measured), "grey")):
        scores = [fc_correlation(matrix, measured[title]) for matrix in matrices.values()]
        axes[2].bar_label(axes[2].barh(list(matrices), scores, color=colour), fmt=" %.2f")
    axes[2].set(xlabel=f"correlation with the {title}", xlim=(0, 1.1))
    axes[2].invert_yaxis()
    return figure
