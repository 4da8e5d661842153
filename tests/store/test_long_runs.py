"""Progress, streaming, interrupts, divergence and requests that cannot fit."""

import functools

import jax
import numpy as np
import pytest
import tqdm
import xarray as xr

import jaxdelay as jd
from jaxdelay.simulation import _pieces

simulate = functools.partial(jd.simulate, engine="xla")
KEY = jax.random.key(0)


@pytest.fixture
def interrupt_at(monkeypatch):
    """Cuts runs into pieces of 16 steps, interrupts one, and lists where each piece ended."""
    monkeypatch.setattr(_pieces, "_LEAST_STEPS", 16)

    def arrange(step):
        def update(self, count):
            self.n += count
            ends.append(self.n)
            if self.n == step:
                raise KeyboardInterrupt

        ends = []
        monkeypatch.setattr(tqdm.tqdm, "update", update)
        return ends

    return arrange


@pytest.mark.slow
def test_a_streamed_run_goes_on_and_equals_a_plain_one(jobs, tmp_path, interrupt_at, assert_same):
    net, inputs = jobs.mixed(), {"mass.x": np.random.default_rng(0).random((83, 3))}
    call = functools.partial(simulate, net, 25.5, key=KEY, transient=16.0, inputs=inputs)
    whole, ends = call(), interrupt_at(48)
    with pytest.raises(KeyboardInterrupt):
        call(store=tmp_path / "run.nc")
    for _ in range(2):
        assert_same(call(store=tmp_path / "run.nc"), whole)
        assert ends == [16, 32, 48, 64, 80, 83]
    with xr.open_dataset(tmp_path / "run.nc") as opened:
        np.testing.assert_array_equal(opened["cov"], whole["cov"].values)
        np.testing.assert_array_equal(opened["spikes"], whole["spikes"].indices)
        np.testing.assert_array_equal(opened["spikes"]["spikes_spike_time"], whole["spikes"].times)


def test_a_store_has_the_labels_and_refuses_another_run(jobs, tmp_path, interrupt_at, assert_same):
    net, path = jobs.small(monitors={"a/x": jd.monitors.Sample("x")}), tmp_path / "run.nc"
    ends = interrupt_at(16)
    with pytest.raises(KeyboardInterrupt):
        simulate(net, 16.0, key=KEY, store=path)
    run = simulate(net, 16.0, key=KEY, store=path)
    assert ends == [16, 32]
    assert_same(run, simulate(net, 16.0, key=KEY))
    with xr.open_dataset(path) as opened:
        found = opened["a.x"].rename({"a.x_time": "time", "a.x_node": "node"})
        xr.testing.assert_identical(found.rename("a/x"), run["a/x"].to_xarray())
    with pytest.raises(ValueError, match="differs in `duration`"):
        simulate(net, 8.0, key=KEY, store=path)
    with pytest.raises(TypeError, match="traced run cannot write"):
        jax.jit(lambda: simulate(net, 8.0, key=KEY, store=path))()


@pytest.mark.slow
def test_an_interrupt_returns_the_run_so_far(jobs, interrupt_at, assert_same, capsys):
    net = jobs.small(monitors={"a/x": jd.monitors.Sample("x")})
    interrupt_at(32)
    with pytest.warns(RuntimeWarning, match="interrupted at 16 ms"):
        run = simulate(net, 96.0, key=KEY, progress=True)
    assert "32/192" in capsys.readouterr().err
    assert_same(run, simulate(net, 16.0, key=KEY))


def test_divergence_is_located_to_the_step_and_the_node(jobs):
    net = jobs.small(noise=None).set(gain=0.0, gamma=[-1.0, 1e3])
    start = net.init(initial={"x": 1.0})
    with pytest.warns(RuntimeWarning, match="diverged") as caught:
        run = simulate(net, 20.0, state=start)
    first = int(np.isfinite(run["x"].values).all(axis=1).argmin())
    assert 0 < first < 39
    assert len(caught) == 1
    assert caught[0].filename == __file__
    words = f"at {run['x'].times[first]:g} ms (step {first + 1}), in nodes.x at node 1 (right)."
    assert words in str(caught[0].message)
    with pytest.warns(RuntimeWarning, match="starts from NaN or infinity in nodes.x"):
        simulate(net, 20.0, state=run.state)


def test_records_that_cannot_fit_are_refused():
    net = jd.Network({"nodes": jd.Population(jd.models.Linear(), 50_000)}, dt=1.0)
    message = r"1000000000 records of the monitor 'x' would take 200 TB.*`period`.*`store="
    for call in (simulate, functools.partial(simulate, progress=True)):
        with pytest.raises(MemoryError, match=message):
            call(net, 1e9)
    with pytest.raises(MemoryError, match=message):
        jax.jit(lambda: simulate(net, 1e9))()


@pytest.mark.parametrize(
    ("model", "coupling", "what"),
    [
        (jd.models.Linear(), jd.couplings.Linear(1.0), "past of 'nodes.x'"),
        (jd.neurons.LIF(), jd.synapses.Static(), "queue of spikes"),
    ],
)
def test_a_past_or_a_queue_that_cannot_fit_is_refused(model, coupling, what):
    projection = jd.Projection("nodes", "nodes", jd.Edges([0], [1], delays=1.0), coupling)
    net = jd.Network({"nodes": jd.Population(model, 50_000)}, {"far": projection}, {}, dt=1.0)
    state, far = net.init(), net.set(max_delay=1e9)
    message = f"{what} would take {400 if 'queue' in what else 200} TB.*`max_delay` of 'far'"
    with pytest.raises(MemoryError, match=message):
        far.init()
    with pytest.raises(MemoryError, match=message):
        simulate(far, 1.0, state=state if "queue" in what else None)
