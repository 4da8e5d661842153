"""Going on from a state loses nothing, and ignores nothing, in silence."""

import equinox as eqx
import jax
import numpy as np
import pytest
import scipy

import jaxdelay as jd


class Growing(jd.synapses.AbstractPlasticSynapse):
    learns = True

    def on_pre(self, state):
        return {}, state["weight"]

    def drift(self, state):
        return {"weight": 1.0}


@pytest.fixture
def relay(counting):
    def relay(name="feed", synapse=None, weight=0.25, onto="cells"):
        net = counting(jd.Edges([0], [0], weight, 6.0), synapse=synapse)
        populations = net.populations | {"others": net.populations["cells"]}
        feed = net.projections["feed"]
        links = {name: jd.Projection("input", onto, feed.edges, feed.coupling)} if name else {}
        return jd.Network(populations, links, {})

    return relay


def test_spikes_in_flight_are_never_dropped(relay):
    flying = jd.simulate(relay(), 4.0).state
    for other in (relay("axon"), relay(None), relay(onto="others")):
        with pytest.raises(ValueError, match=r"spikes in flight.*'feed'.*weights=0"):
            jd.simulate(other, 4.0, state=flying)
    arrived = jd.simulate(relay(), 4.0, state=flying).state
    assert arrived["cells.v"][0] == 0.25
    assert jd.simulate(relay("axon"), 4.0, state=arrived).state["cells.v"][0] == 0.25


def test_weights_that_learn_are_neither_ignored_nor_overwritten(relay):
    net = relay(synapse=jd.synapses.STDP())
    state = net.init()
    with pytest.raises(ValueError, match=r"state\.set\(\{'feed\.weight'"):
        jd.simulate(net.set(weights=0.75), 7.0, state=state)
    with pytest.raises(ValueError, match="has learnt"):
        jd.simulate(relay("axon", jd.synapses.STDP()), 7.0, state=state)
    run = jd.simulate(
        net.set(weights=0.75), 7.0, state=state.set({"feed.weight": 0.75}), engine="xla"
    )
    assert run.state["cells.v"][0] == pytest.approx(0.75)


def test_a_network_that_was_given_the_learnt_weights_goes_on_learning(relay):
    net = relay(synapse=Growing())
    state = jd.simulate(net, 7.0, engine="xla").state
    net = net.set(weights=state["weight"])
    state = jd.simulate(net, 7.0, state=state, engine="xla").state
    assert jd.simulate(net, 7.0, state=state, engine="xla").state["weight"] == pytest.approx(
        21.25, 1e-5
    )


def test_a_queue_of_edges_is_never_taken_for_one_of_targets(relay):
    plastic = relay(synapse=jd.synapses.TsodyksMarkram())
    for first, second in (plastic, relay()), (relay(), plastic):
        flying = jd.simulate(first, 4.0).state
        with pytest.raises(ValueError, match=r"spikes in flight.*at_arrival=True"):
            jd.simulate(second, 4.0, state=flying)
    flying = jd.simulate(relay(synapse=jd.synapses.STDP()), 4.0).state
    frozen = relay(synapse=jd.synapses.Static(at_arrival=True))
    assert jd.simulate(frozen, 4.0, state=flying).state["cells.v"][0] == 0.25


class Hebb(jd.couplings.AbstractPlasticCoupling):
    def drift(self, state):
        return {"weight": state["source"] * state["target"]}


def wired(order, coupling):
    source = jd.models.Linear() if isinstance(coupling, Hebb) else jd.neurons.SpikeTimes([1.0], [0])
    populations = {"input": jd.Population(source, 2), "cells": jd.Population(jd.models.Linear(), 2)}
    feed = jd.Projection("input", "cells", jd.Edges(order, order, 0.5, 2.0), coupling)
    return jd.Network(populations, {"feed": feed}, {})


@pytest.mark.filterwarnings("ignore:.*xla")
@pytest.mark.parametrize("coupling", [jd.synapses.STDP(), Hebb()], ids=["spikes", "continuous"])
def test_what_is_kept_by_edge_never_passes_to_other_edges(coupling, tmp_path):
    first, second = wired([0, 1], coupling), wired([1, 0], coupling)
    state = jd.simulate(first, 2.0, engine="xla").state
    jd.save(tmp_path / "net.h5", first, state)
    for kept in state, jd.load(tmp_path / "net.h5", parts=[Hebb])[1]:
        with pytest.raises(ValueError, match="another order"):
            jd.simulate(second, 2.0, state=kept, engine="xla")
    assert jd.simulate(wired([0, 1], coupling), 2.0, state=state, engine="xla").state.time == 4
    assert jd.simulate(second, 2.0, state=first.init(), engine="xla").state.time == 2


def test_edges_that_keep_only_spikes_may_change_once_those_have_arrived():
    first, second = (wired(x, jd.synapses.Static(at_arrival=True)) for x in ([0, 1], [1, 0]))
    flying = jd.simulate(first, 2.0, engine="xla").state
    with pytest.raises(ValueError, match="another order"):
        jd.simulate(second, 2.0, state=flying, engine="xla")
    arrived = jd.simulate(first, 2.0, state=flying, engine="xla").state
    assert jd.simulate(second, 2.0, state=arrived, engine="xla").state.time == 6


def test_masked_entries_are_refused():
    hidden = np.ma.masked_equal([1.0, -9999.0], -9999.0)
    net = jd.Network({"cells": jd.Population(jd.models.Linear(), 2)})
    for attempt in (
        lambda: jd.Edges([0, 1], [1, 0], hidden),
        lambda: jd.Edges(np.ma.masked_equal([0, 1], 1), [1, 0]),
        lambda: jd.simulate(net, 0.1, inputs={"drive": hidden[None]}),
        lambda: jd.simulate(net, 0.1, inputs={"drive": [hidden]}),
        lambda: net.init(initial={"x": hidden}),
        lambda: net.set(gamma=hidden),
    ):
        with pytest.raises(ValueError, match="masked"):
            attempt()


def test_a_network_takes_the_finest_step_that_its_models_ask_for():
    class Fast(jd.models.AbstractModel):
        variables, default_dt = ("x",), 0.025

        def drift(self, state, inputs):
            return {"x": -state["x"]}

    slow, fast = jd.Population(jd.models.Linear(), 1), jd.Population(Fast(), 1)
    assert jd.Network({"slow": slow}).dt == 0.1
    assert jd.Network({"slow": slow, "fast": fast}).dt == 0.025
    assert jd.Network({"slow": slow, "fast": fast}, dt=0.5).dt == 0.5


def test_a_million_nodes_cost_neither_labels_nor_a_matrix():
    size = 10**6
    weights = scipy.sparse.csr_array(([2.0, 3.0], ([5, 7], [1, size - 1])), (size, size))
    edges = jd.Edges.from_matrix(weights, 1.0)
    loop = jd.Projection("cells", "cells", edges, jd.couplings.Linear(1.0))
    net = jd.Network({"cells": jd.Population(jd.models.Linear(), size)}, {"loop": loop})
    assert isinstance(net.populations["cells"]._labels._names, range)
    assert (net.get("weights") != weights).nnz == 0
    assert net.set(weights=2 * net.get("weights")).get("weights")[7, size - 1] == 6
    traced = jax.eval_shape(lambda w: net.set(weights=w).get("weights"), np.ones(2))
    assert traced.shape == (2,)


def test_sizes_that_cannot_fit_are_refused_before_anything_is_allocated():
    with pytest.raises(ValueError, match=r"10,000,000,000.*under 2\*\*31"):
        jd.Population(jd.models.SupHopf(), size=10**10)
    billion = jd.Population(jd.models.SupHopf(), 2**30)
    huge = jd.Network({f"p{k}": billion for k in range(500)}, monitors={})
    for attempt in (huge.init, lambda: jd.simulate(huge, 0.0)):
        with pytest.raises(ValueError, match=r"1,073,741,824 nodes.*Lower its `size`"):
            attempt()


class Power(jd.monitors.AbstractMonitor):
    order: int = eqx.field(default=1, static=True)

    def start(self, signal):
        return 0.0

    def update(self, memory, value, signal):
        return memory + value**self.order

    def emit(self, memory, signal):
        return 0.0, memory


def steady(monitor, dt=0.1):
    nodes = jd.Population(jd.models.Linear(gamma=0.0), 1)
    net = jd.Network({"p": nodes}, {}, {"m": monitor}, dt=dt)
    return net, net.init(initial={"x": 0.5})


@pytest.mark.parametrize("kind", [jd.monitors.Average, jd.monitors.Bold])
def test_a_new_dt_within_a_period_keeps_the_weight_of_what_went_before(kind):
    net, state = steady(kind("x", 1000.0))
    state = jd.simulate(net, 509.0, state=state, engine="xla").state.set(x=0.1)
    fine, coarse = (
        jd.simulate(net.set(dt=dt), 491.0, state=state, engine="xla")["m"].values for dt in (0.1, 1)
    )
    np.testing.assert_allclose(coarse, fine, rtol=1e-4)


def test_a_monitor_of_your_own_lets_dt_change_only_between_periods():
    net, state = steady(Power("x", 2.0))
    within, between = (jd.simulate(net, t, state=state, engine="xla").state for t in (1.0, 2.0))
    with pytest.raises(ValueError, match="within a period"):
        jd.simulate(net.set(dt=0.5), 1.0, state=within)
    assert jd.simulate(net.set(dt=0.5), 2.0, state=between, engine="xla")["m"].values == 2.0


def test_a_monitor_with_another_setting_starts_afresh():
    net, state = steady(Power("x", 2.0, 3))
    state = jd.simulate(net, 1.0, state=state, engine="xla").state
    assert jd.simulate(steady(Power("x", 2.0))[0], 1.0, state=state, engine="xla")["m"].values == 5


def test_new_weights_of_the_network_are_refused_in_a_loop_of_trials_too(relay):
    net = relay(synapse=jd.synapses.STDP())
    normalised = net.init().normalise(net, "feed", total=0.5)
    after_set = jd.simulate(net, 7.0, state=net.init().set(weight=0.5)).state
    for state in normalised, after_set, after_set.set(weight=0.5):
        assert jd.simulate(net, 7.0, state=state).state["weight"] == 0.5
        with pytest.raises(ValueError, match="have changed since"):
            jd.simulate(net.set(weights=0.0), 7.0, state=state)


def test_a_projection_that_stops_learning_needs_the_learnt_weights(relay):
    net = relay(synapse=jd.synapses.STDP())
    learnt = net.init().normalise(net, "feed", total=0.5)
    for state in learnt, net.init().set(weight=0.5):
        with pytest.raises(ValueError, match=r"no longer learns.*state\['feed.weight'\]"):
            jd.simulate(relay(), 7.0, state=state)
    frozen = relay().set(weights=learnt["weight"])
    assert jd.simulate(frozen, 7.0, state=learnt).state["cells.v"][0] == 0.5
