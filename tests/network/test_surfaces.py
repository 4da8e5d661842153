import numpy as np
import pytest

import jaxdelay as jd

RNG = np.random.default_rng(0)
CORTEX = jd.Surface.sphere(1, regions=3)
BRAIN = jd.Connectome(RNG.random((4, 4)), RNG.integers(0, 4, (4, 4)) * 0.3, labels=list("abcT"))
LOCAL = CORTEX.local_connectome(45.0, lambda mm: 1e-4 * np.exp(-mm / 30))


@pytest.mark.usefixtures("x64")
def test_a_surface_follows_a_plain_loop(engine):
    gamma, weights = np.array([-1.0, -2.0, -0.5, -3.0]), RNG.random(CORTEX.size)
    net = jd.Network.from_surface(
        BRAIN,
        CORTEX,
        jd.models.Linear(gamma=gamma),
        jd.couplings.Difference(0.7),
        local=LOCAL,
        local_coupling=jd.couplings.Linear(0.4),
        stimuli=jd.stimuli.Pulse(1.0, 0.0, 10.0, weights=weights),
        solver=jd.solvers.Heun(hold_coupling=True),
    )
    assert net.populations["nodes"].labels[-2:] == ("41", "T")
    x = RNG.normal(size=43)
    run = jd.simulate(net, 2.0, state=net.init(initial={"x": x}), engine=engine)

    regions, areas = np.append(CORTEX.regions, 3), np.append(CORTEX.areas, 1)
    local, lags = np.pad(LOCAL.weights.toarray(), (0, 1)), np.rint(BRAIN.lengths / 0.3).astype(int)
    means, expected = [], []
    for _ in range(20):
        means.append(np.bincount(regions, areas * x) / np.bincount(regions, areas))
        sent = np.array(means)[np.maximum(len(means) - 1 - lags, 0), np.arange(4)]
        tracts = 0.7 * (BRAIN.weights * (sent - means[-1][:, None])).sum(1)
        held = tracts[regions] + np.append(weights, 0)
        first = gamma[regions] * x + 0.4 * local @ x + held
        second = gamma[regions] * (x + 0.1 * first) + 0.4 * local @ (x + 0.1 * first) + held
        expected.append(x := x + 0.05 * (first + second))
    np.testing.assert_allclose(run["x"].values, expected, atol=1e-12)


def test_a_surface_is_saved_with_its_state(tmp_path, key):
    parts = jd.models.SupHopf(), jd.couplings.Linear(0.1)
    net = jd.Network.from_surface(BRAIN, CORTEX, *parts, local=LOCAL, noise=[0.1, 0.0, 0.2, 0.3])
    jd.save(tmp_path / "cortex.h5", net, state := net.init(key=key))
    loaded, again = jd.load(tmp_path / "cortex.h5")
    assert loaded.projections["local"].never_held
    assert loaded._routes == net._routes
    assert again.memory["inputs.past"].flags == state.memory["inputs.past"].flags
    np.testing.assert_array_equal(loaded.get("nodes.noise")[-1], 0.3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"surface": jd.Surface.sphere(1, regions=5)}, "`regions` go up to 4"),
        ({"local": np.eye(5)}, r"`local` has shape \(5, 5\)"),
        ({"model": jd.models.Kuramoto()}, "wrapped phase"),
    ],
)
def test_mistakes_are_named(changes, message):
    given = {"surface": CORTEX, "model": jd.models.Linear(), "coupling": jd.couplings.Linear(1.0)}
    with pytest.raises(ValueError, match=message):
        jd.Network.from_surface(BRAIN, **given | changes)


def test_the_columns_of_a_table_follow_its_rows():
    import pandas as pd

    table = pd.DataFrame([[1.0, 0.0], [0.0, 2.0]], list("ab"), list("ba"))
    edges = jd.Edges.from_matrix(table, 3 * table)
    assert (edges.sources.tolist(), edges.delays.tolist()) == ([1, 0], [3.0, 6.0])
