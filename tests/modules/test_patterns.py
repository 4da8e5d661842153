import time

import numpy as np
import pytest
from systems import Leaky, Mixer, alone

import jaxdelay as jd
from jaxdelay.modules import Module, Pattern, connect, expand


@pytest.fixture(scope="module")
def modules():
    net = alone(jd.neurons.LIF(), 2)
    return {
        name: Module(
            net,
            inputs={f"/{name}/in[0:2]": "drive"},
            outputs={f"/{name}/out[0:2]": "v"},
            spike_inputs={f"/{name}/hit[0:2]": "v"},
            spike_outputs={f"/{name}/fire[1]": ("nodes", [1])},
        )
        for name in "abc"
    }


def test_each_way_to_build_gives_the_same_edges(modules):
    weights = np.array([[1.0, 2.0], [3.0, 4.0]])
    ends, values = ("/a/out[0:2]", "/b/in[0:2]"), (weights.ravel(), weights.ravel() / 2)
    for pattern in (
        Pattern.all_to_all(*ends, weights, weights / 2),
        Pattern.from_arrays(*ends, [0, 1, 0, 1], [0, 0, 1, 1], *values, fan_in=True),
        Pattern("/a/out[0,1,0,1]", expand("/b/in[0,0,1,1]"), *values, fan_in=True),
    ):
        system = connect(modules, {"ab": pattern})
        edges = system.projections["ab"].edges
        assert (edges.sources.tolist(), edges.targets.tolist()) == ([0, 1, 0, 1], [0, 0, 1, 1])
        assert system.get("ab.weights").tolist() == [1, 2, 3, 4]
        assert system.get("ab.delays").tolist() == [0.5, 1, 1.5, 2]


def test_one_pattern_can_hold_both_kinds_and_directions(modules):
    graded = Pattern(expand("/a/out/*", among=modules["a"]), "/b/in[1,0]")
    system = connect(modules, {"both": graded + Pattern("/b/fire[1]", "/a/hit[0]", delays=2.0)})
    assert system.get("both/0.delays").tolist() == [0.5, 0.5]
    spiking = system.projections["both/1"]
    assert (spiking.source, spiking.target) == ("b/nodes", "a/nodes.v")
    assert (spiking.edges.sources.tolist(), spiking.edges.delays.tolist()) == ([1], [2.0])


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ([("/a/out[0]", "/b/hit[1]")], "/a/out[0] -> /b/hit[1] joins a graded port to a spiking"),
        ([("/a/fire[1]", "/b/in[1]")], "/a/fire[1] -> /b/in[1] joins a spiking port to a graded"),
        ([("/a/out[0:2]", "/b/in[0,0]")], "/b/in[0] is fed by /a/out[0], /a/out[1]"),
        ([("/a/out[0,0]", "/b/in[0,0]")], "/a/out[0] -> /b/in[0] is given twice"),
        (
            [("/a/out[0]", "/c/in[1]"), ("/b/out[1]", "/c/in[1]")],
            "/a/out[0] -> /c/in[1] in 'p0' and /b/out[1] -> /c/in[1] in 'p1'",
        ),
        (
            [("/a/out[0]", "/b/in[0]"), ("/a/out[1]", "/b/in[1]")],
            "'p0' with /a/out[0] -> /b/in[0], and 'p1' with /a/out[1] -> /b/in[1]",
        ),
        ([("/a/out[0],/b/in[0]", "/b/in[0],/c/in[0]")], "/b/in[0] both sends and receives"),
        ([("/a/out[0]", "/a/in[0]")], "/a/out[0] -> /a/in[0] stays within 'a'"),
        ([("/a/in[0]", "/b/in[0]")], "/a/in[0] -> /b/in[0] starts at an input"),
        ([("/a/out[0]", "/b/out[0]")], "/a/out[0] -> /b/out[0] ends at an output"),
        ([("/a/out[2]", "/b/in[0]")], "/a/out[2], which no module has"),
        ([("/a/out[0:2]", "/b/in[0]")], "2 sources (/a/out[0], /a/out[1]) and 1 targets"),
        ([("/a/out[0]", "/b/in[0]", 1.0, 0.2)], "/a/out[0] -> /b/in[0] takes 0.2 ms"),
    ],
)
def test_a_wiring_fault_names_its_ports(modules, links, message):
    with pytest.raises(ValueError, match=r"/[abc]/") as error:
        connect(modules, {f"p{k}": Pattern(*link) for k, link in enumerate(links)})
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("ports", "message"),
    [
        ({"inputs": {"/m[0:3]": "drive"}}, "3 ports, for 2 nodes"),
        ({"inputs": {"/m[0]": ("drive", [2])}}, "integers from 0 to 1"),
        (
            {"inputs": {"/m[0:2]": "drive"}, "outputs": {"/m[1:3]": "x"}},
            r"/m\[1\] is declared twice",
        ),
        ({"outputs": {"/m[0:2]": "z"}}, "Choose from: nodes.x, nodes.square"),
        ({"spike_outputs": {"/m[0:2]": "nodes"}}, "does not spike"),
    ],
)
def test_bad_ports_are_refused(ports, message):
    with pytest.raises(ValueError, match=message):
        Module(alone(Leaky(), 2), **ports)


def test_modules_must_fit_together(modules):
    with pytest.raises(ValueError, match=r"/a/\w+\[\d\] belongs to 'a' and 'copy'"):
        connect({"a": modules["a"], "copy": modules["a"]})
    with pytest.raises(ValueError, match="differ in `dt`"):
        connect({"a": modules["a"], "fast": Module(alone(Mixer(), 2).set(dt=0.1))})


def test_csv_has_neurokernels_layout_and_keeps_weights_and_delays(tmp_path):
    path = tmp_path / "pattern.csv"
    assert Pattern("/lam[0]", "/med[3]").to_csv(path) == (2, 2)
    assert path.read_text() == "lam,0,med,3,1\n"
    pattern = Pattern("/a[0],/a/x[1]", "/b[0:2]", [0.1, -2.0], 1.5) + Pattern("/c", "/b[2]")
    copy = Pattern.from_csv(path, pattern.to_csv(path))
    assert (copy.sources, copy.targets) == (pattern.sources, pattern.targets)
    copy.to_csv(path)
    assert path.read_text() == "a,0,,b,0,1,0.1,1.5\na,x,1,b,1,1,-2.0,1.5\nc,,,b,2,1,1.0,\n"
    path.write_bytes(b'\xef\xbb\xbf"lam", 0, med, 3, 1,,\r\n,,,\r\n\r\nlam,1,med,4\r\n')
    assert Pattern.from_csv(path, 2).targets == [("med", 3), ("med", 4)]
    path.write_bytes("Wiring\n# by hand\nrétine;0;med;3.0;1;0,5;2,5\n".encode("cp1252"))
    assert Pattern.from_csv(path, 2).to_csv(path) == (2, 2)
    assert path.read_text(encoding="utf-8") == "rétine,0,med,3,1,0.5,2.5\n"
    for separator in ";\t":
        path.write_text(separator.join(["lam", "0", "med", "3", "1"]))
        assert Pattern.from_csv(path, 2).targets == [("med", 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lam,0,med,3,1\nlam,1,med,4,0\n", r"line 2: the link /lam\[1\] -> /med\[4\] is set to 0"),
        ("lam,0,med,3,1\nlam,1,med,3,1\n", r"/med\[3\] is fed by /lam\[0\], /lam\[1\]"),
        ("lam 0 med 3 1\n", "line 1.*commas"),
        ("lam;0;med;3;1;1,250\n", "'1,250' should be a number"),
        ("from,i,to,j\nlam,0,med,3\n", "line 2.*could be a header"),
        ("lam,0,med,3,1,2\nlam,1,med,4,1,\n", "line 2: only some rows have a weight"),
        ("", "has no links"),
        ("from,index,to,index,conn\n", "line 1.*header"),
        ("lam,-1,med,3,1\n", "'-1' is no level"),
        ("lam,0,med,3,1,nan\n", "'nan' should be a number"),
    ],
)
def test_csv_is_checked(tmp_path, text, message):
    (tmp_path / "pattern.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        Pattern.from_csv(tmp_path / "pattern.csv", 2)


@pytest.mark.slow
def test_a_million_links_take_about_a_second():
    net = alone(Leaky(), 10**6)
    out, into = "/a/col[0:1000][0:1000]", "/b[0:1000000]/in"
    modules = {"a": Module(net, outputs={out: "x"}), "b": Module(net, inputs={into: "drive"})}
    connect(modules, {"ab": Pattern("/a/col[0][0]", "/b[0]/in")})  # This imports SciPy.
    start = time.process_time()
    system = connect(modules, {"ab": Pattern(out, into)})
    assert time.process_time() - start < 2
    np.testing.assert_array_equal(system.projections["ab"].edges.targets, np.arange(10**6))
