"""A labelled column gives each node the value under its label, in whatever order it stands."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import jaxdelay as jd
from jaxdelay.monitors import Bold, LeadField

BRAIN = jd.Connectome(np.arange(1.0, 10).reshape(3, 3), 30.0, list("ABC"))
COLUMN = pd.Series({"C": 3.0, "A": 1.0, "B": 2.0})


def network(model=None, gain=1.0, brain=BRAIN, **options):
    model = model or jd.models.Linear()
    return jd.Network.from_connectome(brain, model, jd.couplings.Linear(gain), **options)


def pulse(weights, **options):
    return network(stimuli=jd.stimuli.Pulse(1.0, 0.0, 1.0, weights=weights, **options))


def row(column):
    return column.to_frame().T if isinstance(column, pd.Series) else column.expand_dims("time")


def watched(monitor):
    return network(monitors={"m": monitor})


def driven(rows):
    net = network(jd.models.Linear(gamma=0.0), gain=0.0)
    start = net.init(initial={"x": 0.0})
    return jd.simulate(net, 0.1, state=start, inputs={"drive": rows}, engine="xla").state["x"]


def normalised(total):
    brain = jd.Connectome(np.eye(3), labels=list("ABC"))
    net = jd.Network.from_connectome(brain, jd.neurons.LIF(), jd.synapses.STDP(), delays=1.0)
    return net.init().normalise(net, "edges", total=total)["edges.weight"]


WAYS = {
    "model": lambda x: network(jd.models.Linear(gamma=x)).get("gamma"),
    "coupling": lambda x: network(gain=x).get("gain"),
    "noise": lambda x: network(noise={"x": x}).get("noise.x"),
    "stimulus": lambda x: pulse(x).get("stimulus.weights"),
    "chosen nodes": lambda x: pulse(x, nodes=["B", "C", "A"]).get("stimulus.weights"),
    "set": lambda x: network().set(gamma=x).get("gamma"),
    "set gain": lambda x: network().set(gain=x).get("gain"),
    "set stimulus": lambda x: pulse(1.0).set({"stimulus.weights": x}).get("stimulus.weights"),
    "initial": lambda x: network().init(initial={"x": x})["x"],
    "past": lambda x: network().init(past={"x": row(x)})["x"],
    "inputs": lambda x: 10 * driven(row(x)),
    "monitor": lambda x: watched(Bold("x", 10.0, tau_s=x)).get("m.tau_s"),
    "set monitor": lambda x: watched(Bold("x", 10.0)).set({"m.tau_s": x}).get("m.tau_s"),
    "lead field": lambda x: watched(LeadField("x", 1.0, matrix=row(x))).get("m.matrix")[0],
    "total": normalised,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("column", [COLUMN, xr.DataArray(COLUMN)], ids=["pandas", "xarray"])
def test_values_go_by_label(way, column):
    np.testing.assert_allclose(WAYS[way](column), [1, 2, 3], 2e-7)


def test_values_by_region_go_by_label_on_a_surface():
    cortex, parts = (
        jd.Surface.sphere(0, regions=3),
        (jd.models.Linear(COLUMN), jd.couplings.Linear(1)),
    )
    net = jd.Network.from_surface(BRAIN, cortex, *parts)
    assert_array_equal(net.get("gamma"), cortex.regions + 1)


def test_a_matrix_goes_by_the_labels_of_both_axes():
    table = pd.DataFrame(2 * BRAIN.weights, list("ABC"), list("ABC")).iloc[[2, 0, 1], ::-1]
    assert_array_equal(network().set(weights=table).get("weights"), 2 * BRAIN.weights)


def test_the_numbers_of_rows_are_no_labels():
    column = pd.Series([3.0, 1.0, 2.0]).sort_values()
    assert_array_equal(WAYS["model"](column), [1, 2, 3])
    unlabelled = network(jd.models.Linear(gamma=COLUMN), brain=jd.Connectome(BRAIN.weights, 30.0))
    assert_array_equal(unlabelled.get("gamma"), [3, 1, 2])


def test_a_label_that_is_missing_is_named():
    with pytest.raises(ValueError, match="none for 'B'"):
        network().set(gamma=COLUMN.rename({"B": "b"}))


def test_labels_that_fit_no_node_are_not_taken_by_position():
    with pytest.raises(ValueError, match="as with 'c', but have none for 'A'"):
        network().set(gamma=COLUMN.rename(str.lower))
    ids = 720575940600000000 + np.arange(3)
    for others in ids / 1, ids + 3:
        with pytest.raises(ValueError, match="none for '720575940600000000'"):
            network(gain=COLUMN.set_axis(others), brain=jd.Connectome(np.eye(3), 1.0, ids))
    assert_array_equal(WAYS["model"](COLUMN.set_axis([2001, 2002, 2101])), [3, 1, 2])


def test_a_state_asks_for_labelled_values_to_be_put_in_order():
    state = network().init()
    with pytest.raises(ValueError, match=r"does not know.*to_numpy"):
        state.set(x=COLUMN)
    assert_array_equal(state.set(x=pd.Series([1.0, 2, 3]))["x"], [1, 2, 3])
