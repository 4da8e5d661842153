"""Linear answers against simulation: `python -m benchmarks.linear covariance` or `fit`.

Times are CPU seconds, so they count every thread. Set `OPENBLAS_NUM_THREADS=1`, or idle threads
count too.
"""

import argparse
import itertools
import multiprocessing
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np

import jaxdelay as jd

Result = TypeVar("Result")

# The model, its coupling and variable, and in ms the longest step and period that do no harm.
_NETWORKS = {
    "Wong-Wang": (jd.models.ReducedWongWang(), jd.couplings.Linear(0.3), "S", 2.0, 40.0),
    "Hopf, 10 Hz": (
        jd.models.SupHopf(a=-0.02, omega=2 * np.pi * np.linspace(0.008, 0.012, 94)),
        jd.couplings.Difference(0.1),
        "x",
        0.5,
        10.0,
    ),
}
_SAMPLES_A_RUN = 2000


def _timed(function: Callable[..., Result], *args: object) -> tuple[Result, float]:
    start = time.process_time()
    result = jax.block_until_ready(function(*args))
    return result, time.process_time() - start


def _exact(net: jd.Network, tolerance: float = 1e-4) -> np.ndarray:
    return np.asarray(jd.linearise(net).covariance("record", tolerance=tolerance))


def _simulated_until_close(
    net: jd.Network, exact: np.ndarray, period: float
) -> tuple[float, float]:
    """The model seconds and CPU seconds until the error is 5 % in Frobenius norm, once compiled."""
    duration, sums = _SAMPLES_A_RUN * period, np.zeros(exact.shape)
    run = jd.simulate(net, duration, state=(rest := jd.fixed_point(net)), key=jax.random.key(0))
    run = jd.simulate(net, duration, state=run.state)
    # The simulation is given its true mean, which can only help it.
    mean, start = np.asarray(rest[net.monitors["record"].variable]), time.process_time()
    for count in itertools.count(1):
        run = jd.simulate(net, duration, state=run.state)
        deviations = np.asarray(run["record"].values, float) - mean
        sums += deviations.T @ deviations / _SAMPLES_A_RUN
        if np.linalg.norm(sums / count - exact) < 0.05 * np.linalg.norm(exact) or count == 1000:
            break
    return count * duration / 1000, time.process_time() - start


def covariance() -> None:
    """94 regions with all their edges. The linear time includes the fixed point and stability."""
    connectome = jd.datasets.load_subject(0).connectome.normalise("max_row")
    print("| Network | First call, s | Later, s | To 1 %, s | Model, s | Simulation, s | Ratio |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for title, (model, coupling, name, dt, period) in _NETWORKS.items():
        monitors = {"record": jd.monitors.Sample(name, period)}
        net = jd.Network.from_connectome(
            connectome, model, coupling, speed=4.0, noise=1e-4, dt=dt, monitors=monitors
        )
        exact, first = _timed(_exact, net)
        later, rough = (min(_timed(_exact, net, x)[1] for _ in range(3)) for x in (1e-4, 0.01))
        span, simulated = _simulated_until_close(net, exact, period)
        figures = f"{first:.1f} | {later:.3f} | {rough:.3f} | {span:.0f} | {simulated:.1f}"
        print(f"| {title} | {figures} | {simulated / later:.0f} |", flush=True)


def _fit(subject: int, is_linear: bool) -> tuple[float, float]:
    """The time of an example's fit with its compiling, and its score on the unseen half."""
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    import _fc
    import fit_fc
    import linear_fc

    connectome, measured = _fc.shipped_data(subject)
    strongest, target = connectome.threshold(density=0.3), measured["fitted half"]
    fine, keys = _fc.brain(strongest), jax.random.split(jax.random.key(0))
    if is_linear:
        fitted, seconds = _timed(linear_fc.fit_edges, fine, target)
    else:
        coarse = _fc.brain(strongest, 10.0, jd.solvers.Euler())
        stages, seconds = _timed(fit_fc.fit_in_stages, coarse, target, 120, keys[0])
        fitted = fine.set({name: stages["per edge"].get(name) for name in fit_fc.RATES})
    fc = _fc.simulated_fc(fitted, keys[1], minutes=20)
    return seconds, float(jd.analysis.fc_correlation(fc, measured["other half"]))


def fit(subjects: list[int]) -> None:
    """The two examples that fit every edge, each in a new process and scored by one simulation."""
    print("| Subject | Linear, s | Score | By simulation, s | Score | Ratio |")
    print("| --- | --- | --- | --- | --- | --- |")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for subject in subjects:
            results = [pool.apply(_fit, (subject, is_linear)) for is_linear in (True, False)]
            figures = " | ".join(f"{seconds:.1f} | {score:.3f}" for seconds, score in results)
            print(f"| {subject} | {figures} | {results[1][0] / results[0][0]:.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["covariance", "fit"])
    parser.add_argument("--subjects", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    covariance() if options.what == "covariance" else fit(options.subjects)
