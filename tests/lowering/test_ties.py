import jax
import numpy as np
import pytest

from jaxdelay.delays._events import round_delays
from jaxdelay.delays._lags import split_delays

TIES = np.round(np.arange(0.05, 30, 0.1), 2)


@pytest.mark.usefixtures("x64")
def test_traced_float64_delays_break_decimal_ties_as_numpy_does():
    continuous = jax.jit(lambda delays: split_delays(delays, 0.1, "nearest").steps)(TIES)
    np.testing.assert_array_equal(continuous, np.rint(TIES / 0.1))
    spiking = jax.jit(lambda delays: round_delays(delays, 0.1))(TIES)
    np.testing.assert_array_equal(spiking, np.floor(TIES / 0.1 + 0.5))
