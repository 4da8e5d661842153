"""Random networks against a plain NumPy loop that shares no code with the library."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd

pytestmark = pytest.mark.usefixtures("x64")

DT, STEPS, PAST = 0.1, 60, 45
SIZES = {"phase": 6, "rate": 4}
# Each projection's source, target, and the term of one edge.
TERMS = {
    "sine": ("phase", "phase", lambda source, target: math.sin(source - target)),
    "difference": ("rate", "rate", lambda source, target: source - target),
    "linear": ("rate", "phase", lambda source, target: source),
    "custom": ("phase", "rate", lambda source, target: math.tanh(math.cos(source) - target)),
}
GAINS = {"sine": 0.8, "difference": 0.5, "linear": 0.3, "custom": 0.6}
SIGMAS = {"phase": 0.1, "rate": 0.05}
COUPLINGS = {
    "sine": jd.couplings.Sine(GAINS["sine"]),
    "difference": jd.couplings.Difference(GAINS["difference"]),
    "linear": jd.couplings.Linear(GAINS["linear"]),
    "custom": jd.couplings.Custom(
        lambda source, target: jnp.tanh(jnp.cos(source) - target),
        gain=GAINS["custom"],
    ),
}


def draw_case(seed):
    """The ends of the edges are the same for every seed, so that all seeds share a compilation."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    edges = {}
    for name, (source, target, _) in TERMS.items():
        kinds = [np.zeros(3), rng.uniform(0, DT, 3), DT * rng.integers(1, 40, 3)]
        delays = rng.permutation(np.concatenate([*kinds, rng.uniform(0, 4, 6)]))
        ends = (fixed.integers(SIZES[end], size=15) for end in (source, target))
        edges[name] = (*ends, rng.normal(size=15), delays)
    return {
        "edges": edges,
        "omega": rng.uniform(-3, 3, SIZES["phase"]),
        "gamma": rng.uniform(-2, -1, SIZES["rate"]),
        **{
            name: {owner: rng.normal(size=(rows, size)) for owner, size in SIZES.items()}
            for name, rows in (("past", PAST), ("draws", STEPS), ("inputs", STEPS))
        },
    }


def loop(case, solver, interpolation, hold):
    """The variables after each step. Phases are left unwrapped."""

    def coupling(history):
        now = history[-1]
        total = {owner: np.zeros(size) for owner, size in SIZES.items()}
        for name, (source, target, term) in TERMS.items():
            for j, i, weight, delay in zip(*case["edges"][name], strict=True):
                lag = delay / DT if interpolation == "linear" else round(delay / DT)
                whole = math.floor(lag)
                for age, share in ((whole, 1 - (lag - whole)), (whole + 1, lag - whole)):
                    value = term(history[-1 - age][source][j], now[target][i])
                    total[target][i] += GAINS[name] * weight * share * value
        return total

    def slopes(x, coupled, n):
        own = {"phase": case["omega"], "rate": case["gamma"] * x["rate"]}
        return {o: own[o] + coupled[o] + case["inputs"][o][n] for o in SIZES}

    history = [{o: case["past"][o][row] for o in SIZES} for row in range(PAST)]
    for n in range(STEPS):
        x, coupled = history[-1], coupling(history)
        kick = {o: SIGMAS[o] * math.sqrt(DT) * case["draws"][o][n] for o in SIZES}
        first = slopes(x, coupled, n)
        after = {o: x[o] + DT * first[o] + kick[o] for o in SIZES}
        if solver == "Heun":
            second = slopes(after, coupled if hold else coupling([*history, after]), n)
            after = {o: x[o] + DT * (first[o] + second[o]) / 2 + kick[o] for o in SIZES}
        history.append(after)
    return {o: np.array([x[o] for x in history[PAST:]]) for o in SIZES}


def simulate(case, solver, interpolation, hold, engine):
    models = {"phase": jd.models.Kuramoto(case["omega"]), "rate": jd.models.Linear(case["gamma"])}
    options = {"interpolation": interpolation, "max_delay": 4.0}
    net = jd.Network(
        {o: jd.Population(models[o], SIZES[o], noise=SIGMAS[o]) for o in SIZES},
        {
            name: jd.Projection(*TERMS[name][:2], jd.Edges(*edges), COUPLINGS[name], **options)
            for name, edges in case["edges"].items()
        },
        dt=DT,
        solver=getattr(jd.solvers, solver)(hold_coupling=hold),
    )

    def by_variable(values):
        return {"theta": values["phase"], "x": values["rate"]}

    return jd.simulate(
        net,
        STEPS * DT,
        state=net.init(past=by_variable(case["past"])),
        inputs={f"{owner}.drive": rows for owner, rows in case["inputs"].items()},
        draws=by_variable(case["draws"]),
        engine=engine,
    )


@pytest.mark.parametrize(
    "settings",
    [
        ("Heun", "linear", False),
        ("Euler", "nearest", False),
        pytest.param(("Heun", "nearest", False), marks=pytest.mark.slow),
        pytest.param(("Euler", "linear", False), marks=pytest.mark.slow),
        pytest.param(("Heun", "nearest", True), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_random_networks_follow_the_loop(settings, engine):
    for seed in range(4):
        case = draw_case(seed)
        run, expected = simulate(case, *settings, engine), loop(case, *settings)
        np.testing.assert_allclose(run["x"].values, expected["rate"], rtol=0, atol=1e-11)
        turned = np.exp(1j * np.asarray(run["theta"].values))
        np.testing.assert_allclose(turned, np.exp(1j * expected["phase"]), rtol=0, atol=1e-11)
