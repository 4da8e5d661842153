import pytest


@pytest.mark.slow
def test_tracts_speed_up_the_spread_and_the_eeg_follows_the_pulse(run_example):
    printed = run_example("cortex")
    alone, joined = printed.numbers("Without tracts"), printed.numbers("With tracts")
    assert min(alone[0], joined[0]) > 0.9
    assert joined[1] < 0.9 * alone[1]
    assert max(alone[2], joined[2]) < 0.01
