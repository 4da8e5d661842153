"""Bad input gets an error that names the cause and the remedy, before a run is traced."""

import jax
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.engines import _job

LINEAR, ONES = jd.couplings.Linear(1.0), np.ones((5, 5))


@pytest.fixture(autouse=True)
def _nothing_runs(monkeypatch):
    monkeypatch.setattr(_job, "_run", lambda *_: pytest.fail("The run was started."))


def sample(*args, **options):
    return {"m": jd.monitors.Sample(*args, **options)}


PARAMETERS = [
    ({"speed": 0.0}, "`speed` goes down to 0.*above 0"),
    ({"speed": -1.0}, "`speed` goes down to -1.*above 0"),
    ({"speed": np.inf}, "`speed` holds NaN or infinity.*finite"),
    ({"speed": np.ones(3)}, r"`speed` has shape \(3,\).*each edge: \(19,\)"),
    ({"speed": "fast"}, "`speed` is 'fast'.*real number"),
    ({"dt": 0}, "`dt` is 0.*above 0"),
    ({"dt": np.nan}, "`dt` holds NaN.*finite"),
    ({"dt": 0.3}, r"period` is 2 ms.*not a multiple of dt = 0\.3.*Use 1\.8 or 2\.1"),
    ({"noise": -0.1}, "`noise` goes down to -0.1.*0 or more"),
    ({"noise": np.ones(4)}, r"`noise` has shape \(4,\).*\(5,\)"),
    ({"noise": {"thetta": 0.1}}, "`noise`.*Did you mean 'theta'"),
    ({"max_delay": 1.0}, "`max_delay` is 1 ms.*longest delay is 3 ms.*Raise"),
]


@pytest.mark.parametrize(("values", "message"), PARAMETERS)
def test_building_and_setting_refuse_the_same_values(build, net, values, message):
    for function in (build, net.set):
        with pytest.raises((TypeError, ValueError), match=message):
            function(**values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"gian": 0.1}, r"'gian'.*Did you mean 'gain'.*edges\.gain"),
        ({"nodes.gain": 0.1}, r"'nodes\.gain'.*edges\.gain"),
        ({"gain": 0.1, "edges.gain": 0.2}, "set twice.*Keep one"),
        ({"gain": None}, "`gain` is None.*real number"),
        ({"omega": np.ones(4)}, r"`Kuramoto\.omega` has shape \(4,\).*\(5,\)"),
        ({"omega": np.ones((5, 1))}, r"`Kuramoto\.omega` has shape \(5, 1\).*\(5,\)"),
        ({"omega": 1j}, "`omega` is 1j.*real number"),
        ({"weights": np.nan * ONES}, "`weights` holds NaN.*finite"),
        ({"weights": np.ones((4, 4))}, r"`weights` has shape \(4, 4\).*\(5, 5\)"),
        ({"weights": ONES}, "non-zero where the network has no edge.*dense=True"),
        ({"lengths": -ONES}, "`lengths` goes down to -1.*0 or more"),
        ({"delays": -1.0}, "`delays` goes down to -1.*0 or more"),
        ({"delays": 1.0, "lengths": 1.0}, "Set only one"),
    ],
)
def test_set(net, values, message):
    with pytest.raises((TypeError, ValueError), match=message):
        net.set(values)


@pytest.mark.parametrize("name", ["dt", "max_delay"])
def test_what_decides_a_shape_cannot_be_traced(net, name):
    with pytest.raises(TypeError, match=f"`{name}` is traced.*plain number"):
        jax.eval_shape(lambda value: net.set({name: value}), 5.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": jd.models.Kuramoto}, "`model` is.*an instance"),
        ({"model": jd.models.Kuramoto(np.ones(4))}, r"`Kuramoto\.omega` has shape \(4,\).*\(5,\)"),
        ({"coupling": jd.couplings.Sine}, "`coupling` is.*an instance"),
        ({"coupling": jd.couplings.Sine(np.nan)}, r"`Sine\.gain` holds NaN"),
        ({"solver": "heun"}, r"`solver` is 'heun'.*solvers\.Heun\(\)"),
        ({"interpolation": "cubic"}, "`interpolation` is 'cubic'.*'linear' or 'nearest'"),
        ({"monitors": sample("theta", 0.25)}, r"`m\.period` is 0\.25 ms.*Use 0\.2 or 0\.3"),
        ({"monitors": sample("theta", 0.01)}, r"`m\.period` is 0\.01 ms.*Use 0\.1,"),
        ({"monitors": sample("x")}, r"'x'.*nodes\.theta"),
        ({"monitors": [jd.monitors.Sample("theta")]}, "`monitors` needs a name.*dict"),
        ({"stimuli": jd.stimuli.Pulse(1, 0, 1, onto="x")}, "`onto`.*drive, theta"),
        ({"stimuli": {"edges": jd.stimuli.Pulse(1, 0, 1)}}, "named 'edges'. Rename"),
    ],
)
def test_from_connectome(build, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build(**options)


@pytest.mark.parametrize(
    ("weights", "lengths", "message"),
    [
        (np.ones((5, 4)), np.ones((5, 4)), "`weights`.*square"),
        (ONES, np.ones((4, 4)), r"`lengths`.*\(4, 4\)"),
        (np.nan * ONES, ONES, "`weights` holds nan.*finite"),
        (ONES, -ONES, "`lengths`.*negative"),
    ],
)
def test_connectome(weights, lengths, message):
    with pytest.raises(ValueError, match=message):
        jd.Connectome(weights, lengths)


def joined(edges, source="a", target="b", name="ab"):
    model = jd.models.Linear()
    populations = {"a": jd.Population(model, 2), "b": jd.Population(model, 3)}
    return jd.Network(populations, {name: jd.Projection(source, target, edges, LINEAR)})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jd.Edges([0, 1], [0]), "2 `sources` and 1 `targets`.*one of each"),
        (lambda: jd.Edges([0.5], [0]), "`sources`.*integers"),
        (lambda: jd.Edges([0], [-1]), "`targets`.*from 0"),
        (lambda: jd.Edges([0], [0], weights=[1, 2]), r"`weights` has shape \(2,\).*\(1,\)"),
        (lambda: jd.Edges([0], [0], lengths=1.0), "both `lengths` and `speed`"),
        (lambda: jd.Population(jd.models.Linear(), 0), "`size` is 0.*1 or more"),
        (lambda: jd.Population(jd.models.Linear(), 2, labels=["a"]), "1 `labels`.*2"),
        (lambda: jd.Network({}), "`populations` is empty"),
        (lambda: joined(jd.Edges([2], [0])), "`sources` of 'ab'.*'a' has 2 nodes"),
        (lambda: joined(jd.Edges.from_matrix(np.eye(2, 3))), r"\[target, source\]: \(3, 2\)"),
        (lambda: joined(jd.Edges([0], [0]), source="c"), "source of 'ab'.*'c'.*a, b"),
        (lambda: joined(jd.Edges([0], [0]), target="b.y"), "target of 'ab'.*'y'.*drive, x"),
        (lambda: joined(jd.Edges([0], [0]), name="a.b"), "has a dot.*Remove"),
        (lambda: joined(jd.Edges([0], [0])).get("gamma"), r"ambiguous.*a\.gamma, b\.gamma"),
        (lambda: joined(jd.Edges([0], [0], delays=1e12)).init(), "`max_delay`.*too many.*in ms"),
    ],
)
def test_general_form(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initial": {"theta": np.zeros(4)}}, r"`initial\['theta'\]` has shape \(4,\).*\(5,\)"),
        ({"initial": {"x": 0.0}}, r"'x'.*nodes\.theta"),
        ({"initial": np.zeros(5)}, "`initial` needs the variables' names"),
        ({"past": "random"}, "needs a key"),
        ({"past": ONES}, "`past` must be 'constant', 'random' or a dict"),
        ({"past": {"theta": np.zeros(5)}}, r"`past\['theta'\]`.*\[time, node\]"),
        ({"past": {"theta": ONES}, "initial": {"theta": 0.0}}, "both `initial` and `past`"),
    ],
)
def test_init(net, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        net.init(**options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": None}, r"has `noise`, but there is no `key`.*jax\.random\.key\(0\)"),
        ({"key": 0}, r"`key` is 0.*jax\.random\.key\(0\)"),
        ({"duration": -1.0}, "`duration` is -1.0.*0 or more"),
        ({"duration": 0.55}, r"`duration` is 0\.55 ms.*Use 0\.5 or 0\.6"),
        ({"duration": 1e12}, "clock overflows.*shorter `duration`"),
        ({"transient": 0.55}, r"`transient` is 0\.55 ms.*Use 0\.5 or 0\.6"),
        ({"engine": "gpu"}, "`engine` is 'gpu'.*'auto', 'xla' or 'fused'"),
        ({"state": np.zeros(5)}, r"`state` is a ndarray.*run\.state"),
        ({"inputs": ONES}, "`inputs` needs names"),
        ({"inputs": {"drive": ONES[:4]}}, r"`inputs\['drive'\]` has shape \(4, 5\).*\(5, 5\)"),
        ({"inputs": {"drive": ONES}, "transient": 0.1}, r"has shape \(5, 5\).*\(6, 5\)"),
        ({"inputs": {"drive": ONES, "nodes.drive": ONES}}, "two names. Keep one"),
        ({"inputs": {"driv": ONES}}, "Did you mean 'drive'"),
        ({"draws": {"theta": np.nan * ONES}}, r"`draws\['theta'\]` holds NaN"),
    ],
)
def test_simulate(net, key, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jd.simulate(net, **{"duration": 0.5, "key": key} | options)


def test_a_state_of_another_network(net, key):
    with pytest.raises(ValueError, match=r"needs \{'nodes\.theta'.*state of this network"):
        jd.simulate(net, 1.0, state=joined(jd.Edges([0], [0])).init(key=key))


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"variables": "x"}, "is a string. Write a tuple"),
        ({"drift": lambda *_: 0.0}, "must return a dict"),
        ({"drift": lambda *_: {"x": np.zeros(3)}}, r"shape \(3,\).*for one node"),
        ({"inputs": ("x",)}, "uses a name twice"),
        ({"outputs": ("y",)}, r"`Mine\.outputs`.*'y'"),
        ({"bounds": {"y": (0, 1)}}, r"`Mine\.bounds`.*'y'"),
    ],
)
def test_mistakes_in_a_model(declared, message):
    sound = {"variables": ("x",), "drift": lambda *_: {"x": 0.0}}
    model = type(jd.models.AbstractModel)("Mine", (jd.models.AbstractModel,), sound | declared)
    with pytest.raises((TypeError, ValueError), match=message):
        jd.Population(model(), 2)
