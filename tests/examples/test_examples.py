import re

import numpy as np
import pytest

import jaxdelay as jd


def test_demo_maps_synchrony_and_recovers_the_gain(run_example):
    printed = run_example("demo")
    lowest, highest = printed.numbers("Sweep:")
    assert lowest < 0.5
    assert highest > 0.9
    true, guess, fitted = printed.numbers("Gain:")
    assert guess < true / 2
    assert fitted == pytest.approx(true, rel=0.05)
    assert re.search(r"Engine: (fused|xla), device: \w+", printed)


@pytest.mark.slow
def test_recovery_needs_the_delays_free(run_example):
    printed = run_example("recover")
    gain, speed, _ = printed.numbers("Fit of gain and speed")
    assert max(gain, speed) < 1
    weights, delays, unseen = printed.numbers("Fit of weights and delays")
    assert max(weights, delays) < 10
    assert unseen < 0.052 < printed.numbers("Fit of weights alone")[-1]


@pytest.mark.slow
def test_fc_fit_beats_the_weights_on_unseen_data(run_example):
    printed = run_example("fit_fc")
    baseline, whole, edges = map(printed.numbers, ("weights alone", "global", "per edge"))
    assert len(edges) == 4
    assert edges[0] > max(whole[0], 0.7)
    assert edges[1] > baseline[1] + 0.2
    # The mean of other people is not scored on those people.
    assert len(printed.numbers("mean of others")) == 2
    assert printed.numbers("the fitted half")[1] > edges[1]


@pytest.mark.slow
def test_linear_fc_fit_holds_when_simulated(run_example):
    printed = run_example("linear_fc")
    baseline, linear, full = map(printed.numbers, ("weights alone", "linear model", "simulated"))
    assert full[1] > baseline[1] + 0.2
    assert full == pytest.approx(linear, abs=0.08)


@pytest.mark.slow
def test_runs_decay_and_grow_on_either_side_of_the_border(run_example):
    printed = run_example("stability")
    below, above = printed.numbers("Below"), printed.numbers("Above")
    assert below[0] < 0 < above[0]
    for side in (below, above):
        assert side[2:] == pytest.approx(side[:2], abs=0.02)


@pytest.mark.slow
def test_the_epileptic_focus_is_found_with_calibrated_intervals(run_example):
    pytest.importorskip("flowjax")
    printed = run_example("epileptic_patient")
    assert printed.numbers("Hippocampus_L")[-1] > 0.9 > 0.1 > printed.numbers("Temporal_Inf_L")[-1]
    assert printed.numbers("Intervals") == pytest.approx([0.5, 0.8, 0.95], abs=0.1)
    assert printed.numbers("Posterior spread")[0] < 0.6


@pytest.mark.slow
def test_fc_fit_refuses_files_that_do_not_belong_together(run_example, tmp_path):
    connectome = jd.datasets.load_subject(0).connectome
    np.save(tmp_path / "weights.npy", connectome.weights)
    np.save(tmp_path / "lengths.npy", connectome.lengths)
    np.savetxt(tmp_path / "fc.txt", np.eye(3))
    files = "--weights", "weights.npy", "--lengths", "lengths.npy"
    assert "both --weights and --fc" in run_example("fit_fc", *files, fails=True)
    assert "94 regions" in run_example("fit_fc", *files, "--fc", "fc.txt", fails=True)


@pytest.mark.slow
def test_myelination_raises_speed_and_synchrony(run_example):
    printed = run_example("myelination")
    adaptive, fixed = printed.numbers("With adaptive"), printed.numbers("With fixed")
    assert adaptive[0] > fixed[0] + 0.1
    assert adaptive[1] > 2 * fixed[1]


@pytest.mark.slow
def test_posterior_covers_the_truth_and_matches_the_grid(run_example):
    pytest.importorskip("blackjax")
    printed = run_example("posterior")
    for name in ("gain:", "speed:"):
        true, mean, spread, grid_mean, grid_spread = printed.numbers(name)
        assert abs(mean - true) < 3 * spread
        assert abs(mean - grid_mean) < 0.3 * grid_spread
        assert spread == pytest.approx(grid_spread, rel=0.3)


@pytest.mark.slow
def test_strong_delayed_coupling_synchronises_at_a_lower_frequency(run_example):
    printed = run_example("cabral_2022")
    _, weak_synchrony, _, weak_peak, _ = printed.numbers("0.10")
    _, strong_synchrony, _, strong_peak, predicted = printed.numbers("50.00")
    assert weak_peak == pytest.approx(40, abs=2)
    assert strong_peak == pytest.approx(predicted, rel=0.3)
    assert strong_peak < 20
    assert strong_synchrony > weak_synchrony + 0.2
