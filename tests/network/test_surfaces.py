import jax
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.lowering import lower

RNG = np.random.default_rng(0)
CORTEX = jd.Surface.sphere(1, regions=3)
BRAIN = jd.Connectome(RNG.random((4, 4)), RNG.integers(0, 4, (4, 4)) * 0.3, labels=list("abcT"))
LOCAL = CORTEX.local_connectome(45.0, lambda mm: 1e-4 * np.exp(-mm / 30))
PULSE = jd.stimuli.Pulse(1.0, 0.0, 1.0)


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


def test_set_takes_values_by_region_in_the_connectomes_order():
    cortex = jd.Surface(CORTEX.vertices, CORTEX.triangles, CORTEX.regions, list("cab"))
    values, regions = np.arange(1.0, 5.0), np.append(np.array([2, 0, 1])[CORTEX.regions], 3)
    parts = jd.models.Linear(), jd.couplings.Linear(0.1)
    net = jd.Network.from_surface(BRAIN, cortex, *parts, local=LOCAL, stimuli=PULSE, noise=0.1)
    for name in "gamma", "noise", "local.gain", "stimulus.weights":
        np.testing.assert_array_equal(net.set({name: values}).get(name), values[regions])
        traced = jax.jit(lambda x, name=name: net.set({name: x}).get(name))(values)
        np.testing.assert_array_equal(traced, values[regions])
    np.testing.assert_array_equal(net.set(noise={"x": values}).get("noise.x"), values[regions])
    by_vertex = net.set({"stimulus.weights": np.ones(CORTEX.size)}).get("stimulus.weights")
    np.testing.assert_array_equal(by_vertex, regions < 3)
    np.testing.assert_array_equal(net.set({"edges.gain": values}).get("edges.gain"), values)


def test_a_stimulus_takes_a_label_for_a_whole_region_and_a_number_for_a_vertex():
    brain = jd.Connectome(BRAIN.weights, 1.0, labels=[11, 12, 13, 14])
    vertex = int(CORTEX.vertices_in(0)[0])
    pulse = jd.stimuli.Pulse(1.0, 0.0, 1.0, nodes=["12", vertex, "14"], weights=[2.0, 3.0, 4.0])
    parts = jd.models.Linear(), jd.couplings.Linear(0.1)
    expected = np.append(2.0 * (CORTEX.regions == 1) + 3 * (np.arange(CORTEX.size) == vertex), 4)
    net = jd.Network.from_surface(brain, CORTEX, *parts, stimuli=pulse)
    np.testing.assert_array_equal(net.get("stimulus.weights"), expected)


def test_a_fit_that_starts_by_region_moves_each_region_as_one():
    net = jd.Network.from_surface(BRAIN, CORTEX, jd.models.Linear(), jd.couplings.Linear(0.1))
    goal, regions = np.random.default_rng(0).normal(size=43), np.append(CORTEX.regions, 3)
    free = {"gamma": jd.Unbounded(start=np.zeros(4))}
    result = jd.fit(lambda x: ((x.get("gamma") - goal) ** 2).sum(), net, free, steps=500)
    means = np.bincount(regions, goal) / np.bincount(regions)
    np.testing.assert_allclose(result.values["gamma"], means, atol=0.02)


def test_regions_of_one_name_are_never_merged():
    cortex = jd.Surface(CORTEX.vertices, CORTEX.triangles, CORTEX.regions, list("aab"))
    np.testing.assert_array_equal(cortex.in_order_of(list("aab")).regions, CORTEX.regions)
    with pytest.raises(ValueError, match="'a' twice"):
        cortex.in_order_of(list("aabT"))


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


def one_region(gamma=-1.0, **options):
    """A sphere that hears its own mean after 3 ms, and the single node that it amounts to."""
    brain, cortex = jd.Connectome([[1.0]], [[9.0]]), jd.Surface.sphere(0, regions=1)
    parts = jd.models.Linear(gamma=gamma), jd.couplings.Linear(0.5)
    surface = jd.Network.from_surface(brain, cortex, *parts, **options)
    return surface, jd.Network.from_connectome(brain, *parts, **options)


@pytest.mark.parametrize(
    "start",
    [
        lambda net, size: net.init(past={"x": np.tile(np.sin(np.arange(41.0))[:, None], size)}),
        lambda net, size: net.init(initial={"x": 0.2}).set(x=1.0),
    ],
    ids=["given", "set"],
)
def test_the_regions_take_their_past_from_that_of_the_nodes(start):
    surface, node = one_region()
    got = jd.simulate(surface, 5.0, state=start(surface, 12), engine="xla")["x"].values
    expected = jd.simulate(node, 5.0, state=start(node, 1), engine="xla")["x"].values
    np.testing.assert_allclose(got, np.tile(expected, 12), atol=1e-6)


def test_a_random_past_reaches_the_regions_and_a_short_one_is_refused(key):
    surface, _ = one_region()
    state = surface.init(key=key, past="random")
    means = jd.simulate(surface, 0.0, state=state, engine="xla").state.past["regions"]["mean_x"]
    np.testing.assert_allclose(means[:, 0], state.past["nodes"]["x"].mean(1), atol=1e-6)
    with pytest.raises(ValueError, match="reach back further"):
        jd.simulate(surface, 1.0, state=surface.init(past={"x": np.ones((10, 12))}))


@pytest.mark.slow
def test_values_by_region_have_gradients():
    def total(gamma):
        pulse = jd.stimuli.Pulse(1.0, 0.0, 10.0, weights=-gamma)
        parts = jd.models.Linear(gamma=gamma), jd.couplings.Linear(0.0)
        net = jd.Network.from_surface(BRAIN, CORTEX, *parts, stimuli=pulse)
        return jd.simulate(net, 1.0, state=net.init(initial={"x": 0.0}), engine="xla").state["x"]

    slopes = jax.grad(lambda gamma: total(gamma).sum())(-np.ones(4))
    sizes = np.append(np.bincount(CORTEX.regions), 1)
    np.testing.assert_allclose(slopes, -sizes / np.e, rtol=5e-3)  # x = 1 - exp(gamma t)


def test_a_silenced_region_still_hears_the_others():
    net = jd.Network.from_surface(BRAIN, CORTEX, jd.models.Linear(), jd.couplings.Linear(0.3))
    silenced = net.silence(["a"], population="regions")
    np.testing.assert_array_equal(silenced.get("down.weights"), 1)
    np.testing.assert_array_equal(silenced.get("edges.weights"), BRAIN.weights * [0, 1, 1, 1])


@pytest.mark.parametrize(
    ("model", "gain", "is_heard"),
    [
        (jd.models.Epileptor(Ks=-1.0), 0.5, True),
        (jd.models.MontbrioPazoRoxin(), 0.5, True),
        (jd.models.Epileptor(), 0.0, True),
        (jd.models.Epileptor(), 0.5, False),
    ],
)
def test_tracts_are_refused_only_if_the_nodes_ignore_all_their_signals(model, gain, is_heard):
    net = jd.Network.from_surface(BRAIN, CORTEX, model, jd.couplings.Difference(gain))
    if is_heard:
        assert lower(net, net.init()).links
    else:
        with pytest.raises(ValueError, match="would ignore what arrives at drive_x1 and drive_x2"):
            lower(net, net.init())


def test_values_by_vertex_have_gradients():
    counts = np.bincount(CORTEX.regions)
    np.testing.assert_allclose(jax.grad(lambda x: CORTEX.by_vertex(x).sum())(np.ones(3)), counts)
    slopes = jax.grad(lambda x, y: CORTEX.by_vertex({1: x}, default=y).sum(), (0, 1))(1.0, 2.0)
    np.testing.assert_allclose(slopes, [counts[1], counts[0] + counts[2]])
