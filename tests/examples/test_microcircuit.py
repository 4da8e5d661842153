import pytest


@pytest.mark.slow
def test_every_population_of_a_small_microcircuit_fires_at_a_cortical_rate(run_example):
    printed = run_example("microcircuit")
    for layer in ("L2/3", "L4", "L5", "L6"):
        for kind in "EI":
            assert 0.1 < printed.numbers(f"{layer} {kind}:")[0] < 60
