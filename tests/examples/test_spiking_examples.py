import pytest

pytestmark = pytest.mark.slow


def test_brunel_network_fires_near_its_mean_field_rate(run_example):
    printed = run_example("brunel_2000")
    for regime in ("synchronous regular", "asynchronous irregular"):
        rate, theory, *_ = printed.numbers(regime)
        assert rate == pytest.approx(theory, rel=0.1)


def test_learned_delays_beat_fixed_ones_on_unseen_patterns(run_example):
    printed = run_example("learn_delays")
    (learned,), (fixed,) = printed.numbers("With learned"), printed.numbers("With fixed")
    assert learned > max(fixed, 80)


def test_pulses_pass_between_rates_and_spikes_in_both_directions(run_example):
    printed = run_example("spiking_region")
    for line in ("Pulse into the partner", "Pulse into the neurons"):
        before, after = printed.numbers(line)
        assert after > 1.5 * before > 0


def test_every_population_of_a_small_microcircuit_fires_at_a_cortical_rate(run_example):
    printed = run_example("microcircuit")
    for layer in ("L2/3", "L4", "L5", "L6"):
        for kind in "EI":
            assert 0.1 < printed.numbers(f"{layer} {kind}:")[0] < 60
