"""`from_tvb` against stored runs of The Virtual Brain, and against TVB where installed."""

import contextlib
import importlib.util
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.importers import from_tvb, tvb_draws
from jaxdelay.importers._tvb_nodes import population_of
from tests.importers.tvb_simulators import CASES, MODELS, STEPS, build, outcome, stored, widened

QUICK = ("monitors",)
needs_tvb = pytest.mark.skipif(not importlib.util.find_spec("tvb"), reason="needs tvb-library")


def carry_on(sim, engine):
    net, state = from_tvb(sim)
    duration = STEPS * net.dt
    run = jd.simulate(net, duration, state=state, draws=tvb_draws(sim, duration), engine=engine)
    assert run.engine == engine
    return net, run


def assert_follows(sim, net, run, expected, tolerance):
    def assert_close(found, wanted, name):
        assert found.shape == wanted.shape, name
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance, err_msg=name)

    model, counts = sim.model, Counter()
    modes = [f"_{mode}" for mode in range(3)] if model.number_of_modes > 1 else [""]
    end = [[run.state[name + mode] for mode in modes] for name in model.state_variables]
    assert_close(np.swapaxes(np.array(end), 1, 2), expected["end"], "state")
    for n, monitor in enumerate(sim.monitors):
        counts[kind := type(monitor).__name__] += 1
        prefix = f"{kind}{counts[kind] if counts[kind] > 1 else ''}_"
        columns = [run[name].values for name in net.monitors if name.startswith(prefix)]
        if (wanted := expected[f"monitor {n}"]).size:
            wanted = wanted.transpose(1, 3, 0, 2)
            assert_close(np.array(columns), wanted.reshape(-1, *wanted.shape[2:]), prefix)
        else:
            assert not np.size(columns)


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=() if case in QUICK else pytest.mark.slow) for case in CASES]
)
def test_a_stored_simulator_goes_on_as_in_tvb(case, engine, x64):
    sim, expected = stored(case)
    assert_follows(sim, *carry_on(sim, engine), expected, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["monitors", "coloured", "ZerlautAdaptationSecondOrder"])
def test_float32_follows_too(case, engine):
    sim, expected = stored(case)
    assert_follows(sim, *carry_on(sim, engine), expected, 1e-4 if "Zerlaut" in case else 1e-5)


@pytest.mark.slow
@needs_tvb
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("is_wide", [True, False])
def test_tvb_itself(case, is_wide, engine, x64):
    with widened() if is_wide else contextlib.nullcontext():
        sim = build(case)
        net, run = carry_on(sim, engine)
        assert_follows(sim, net, run, outcome(sim), 1e-9 if is_wide else 1e-5)


@needs_tvb
def test_every_model_of_tvb_itself_is_here_with_its_defaults():
    from tvb.simulator import models

    kinds = models.ModelsEnum.get_base_model_subclasses()
    assert sorted(kind.__name__ for kind in kinds) == MODELS
    for kind in kinds:
        theirs, ours = kind(), getattr(jd.models, kind.__name__)()
        for name in vars(ours).keys() - {"allow_uncoupled", "wrap", "cubic"}:
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-15)


@pytest.mark.parametrize("case", [case for case in CASES if "flags" in CASES[case]] + MODELS)
def test_derivatives_across_tvbs_range_of_states(case, x64):
    sim, expected = stored(case)
    model = population_of(sim).model
    states, inputs, slopes = (
        expected[name].transpose(1, 3, 0, 2).reshape(-1, 6, 4)
        for name in ("states", "inputs", "slopes")
    )
    given = dict.fromkeys(model.inputs, np.zeros((6, 4)))
    given |= dict(zip(model.inputs[: len(model.outputs)], inputs, strict=False))
    with jax.numpy_rank_promotion("allow"):
        drift = model.drift(dict(zip(model.variables, states, strict=True)), given)
    for name, slope in zip(model.variables, slopes, strict=True):
        found = np.broadcast_to(drift[name], slope.shape)
        np.testing.assert_allclose(found, slope, rtol=1e-9, atol=1e-11, err_msg=name)


def renamed(part, name, module="tvb"):
    part.__class__ = type(name, (), {"__module__": module})


SPOILED = {
    r"configure\(\)": lambda sim: setattr(sim, "history", None),
    "integrator `Dopri5`": lambda sim: renamed(sim.integrator, "Dopri5"),
    "model `mine.Linear`": lambda sim: renamed(sim.model, "Linear", "mine"),
    "PreSigmoidal": lambda sim: renamed(sim.coupling, "PreSigmoidal"),
    "coupling `mine.Linear`": lambda sim: renamed(sim.coupling, "Linear", "mine"),
    "several values of `Linear.a`": lambda sim: setattr(sim.coupling, "a", np.arange(4.0)),
    "Generic2dOscillator.a` of shape": lambda sim: setattr(sim.model, "a", np.ones(3)),
    "clamped": lambda sim: setattr(sim.integrator, "clamped_state_variable_values", np.ones(1)),
    "boundaries": lambda sim: vars(sim.integrator).update(
        state_variable_boundaries=np.array([[0.0, 1.0]]), bounded_state_variable_indices=[0]
    ),
    "equation `Gamma`": lambda sim: renamed(sim.stimulus.temporal, "Gamma"),
    "monitor `BoldRegionROI`": lambda sim: renamed(sim.monitors[0], "BoldRegionROI"),
    "kernel `Gamma`": lambda sim: renamed(sim.monitors[6].hrf_kernel, "Gamma"),
    "multiple of 4 ms": lambda sim: setattr(sim.monitors[6], "istep", 50),
    "obsnoise": lambda sim: setattr(sim.monitors[-1], "obsnoise", object()),
    "`dfun` was replaced": lambda sim: setattr(sim.model, "dfun", max),
    "variables_of_interest": lambda sim: setattr(sim.model, "observe", SimpleNamespace(code="[W]")),
    "another `dt`": lambda sim: setattr(sim.integrator.noise, "dt", 1.0),
    "newest row": lambda sim: sim.current_state.fill(0.5),
    "NaN": lambda sim: sim.current_state.fill(np.nan),
}


@pytest.mark.parametrize("message", SPOILED)
def test_what_cannot_be_carried_is_named(message):
    sim, _ = stored("monitors")
    SPOILED[message](sim)
    with pytest.raises(ValueError, match=message):
        from_tvb(sim)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [("LarterBreakspear", "C", 0.0), ("ZerlautAdaptationSecondOrder", "S_i", 0.5)],
)
def test_so_is_a_local_coupling_that_no_input_can_take(name, parameter, value):
    sim, _ = stored(f"surface of {name}")
    setattr(sim.model, parameter, np.array([value]))
    with pytest.raises(ValueError, match=f"local coupling of.*{name}"):
        from_tvb(sim)


def test_so_are_the_stages_that_tvbs_kuramoto_mixes_up():
    sim, _ = stored("surface of Kuramoto")
    renamed(sim.integrator, "HeunDeterministic")
    with pytest.raises(ValueError, match="overwrite"):
        from_tvb(sim)


@pytest.mark.parametrize(
    ("case", "parameters"),
    [
        ("surface at random", ("d", "tau")),
        pytest.param("surface of LarterBreakspear", ("C",), marks=pytest.mark.slow),
        pytest.param("surface of EpileptorRestingState", ("tt", "d_rs"), marks=pytest.mark.slow),
        pytest.param("surface of ReducedSetFitzHughNagumo", ("tau",), marks=pytest.mark.slow),
    ],
)
def test_the_local_coupling_follows_parameters_that_are_set_later(case, parameters, x64):
    sim, expected = stored(case)
    right = from_tvb(sim)[0]
    for name in parameters:
        setattr(sim.model, name, getattr(sim.model, name) / 2)
    net, state = from_tvb(sim)
    net = net.set({name: right.get(name) for name in parameters})
    run = jd.simulate(net, STEPS * net.dt, state=state, draws=tvb_draws(sim, STEPS * net.dt))
    assert_follows(sim, net, run, expected, 1e-9)


@needs_tvb
@pytest.mark.slow
def test_parameters_that_tvb_itself_has_not_yet_heeded_are_refused(x64):
    sim = build("ReducedSetFitzHughNagumo")
    sim.model.mu = np.array([0.9])
    with pytest.raises(ValueError, match="update_derived_parameters"):
        from_tvb(sim)
    sim.model.update_derived_parameters()
    assert_follows(sim, *carry_on(sim, "fused"), outcome(sim), 1e-5)


def test_only_a_simulator_is_taken():
    with pytest.raises(TypeError, match=r"dict.*Simulator"):
        from_tvb({})


def test_a_connectivity_that_changed_after_configure_has_no_effect_as_in_tvb(x64):
    sim, _ = stored("monitors")
    before = from_tvb(sim)[0]
    sim.connectivity.weights, sim.connectivity.speed = np.ones((4, 4)), np.array([0.1])
    after = from_tvb(sim)[0]
    np.testing.assert_array_equal(after.get("weights"), before.get("weights"))
    np.testing.assert_allclose(after.get("delays"), before.get("delays"), atol=0.05)


@pytest.mark.slow
def test_it_is_saved_and_differentiated_like_any_network(tmp_path):
    net, state = from_tvb(stored("coloured")[0])

    def end(net, state):
        return jd.simulate(net, 8.0, state=state).state["V"].sum()

    jd.save(tmp_path / "net.h5", net, state)
    assert end(*jd.load(tmp_path / "net.h5")) == end(net, state)

    def pushed(scale):
        return end(net.set({"stimulus_V.scale": scale}), state)

    np.testing.assert_allclose(jax.grad(pushed)(1.0), pushed(1.5) - pushed(0.5), rtol=1e-2)


@pytest.mark.slow
@needs_tvb
def test_the_manuals_script_in_tvb_itself():
    page = (Path(__file__).parents[2] / "docs" / "from-tvb.md").read_text(encoding="utf-8")
    # Importing TVB's `lab` changes the logging, which fails beside pytest's handlers.
    script = page.split("```python3\n")[1].split("```")[0]
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "(200, 4)" in done.stdout


@pytest.mark.parametrize(("onset", "T", "tau"), [(0.3, 1.1, 0.4), (5.0, 7.3, 2.1)])
def test_pulses_on_the_grid_round_as_in_plain_float64(onset, T, tau):
    constants = (("T", T), ("amp", 1.0), ("onset", onset), ("tau", tau))
    train, steps = jd.stimuli.TvbWaveform("PulseTrain", constants), np.arange(100_000)
    found = jax.jit(jax.vmap(lambda n: train._value(jd.stimuli.Step(n, 0.1, True))))(steps)
    since = steps * 0.1 - onset
    np.testing.assert_array_equal(found, (since > 0) & (since - np.floor(since / T) * T < tau))
