import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.lowering import round_delays, split_delays


@pytest.mark.parametrize("is_double", [False, True])
@pytest.mark.parametrize("dt", [0.1, 0.025, 0.3, 1.0])
def test_traced_delays_break_decimal_ties_as_numpy_does(dt, is_double):
    ties = np.round((np.arange(3000) + 0.5) * dt, 4)
    delays = np.concatenate([ties, ties - dt / 50, ties + dt / 50])
    with jax.enable_x64(is_double):
        continuous = jax.jit(lambda delays: split_delays(delays, dt, "nearest", 3001).steps)(delays)
        spiking = jax.jit(lambda delays: round_delays(delays, dt, 3001))(delays)
    np.testing.assert_array_equal(continuous, np.rint(delays / dt))
    np.testing.assert_array_equal(spiking, np.floor(delays / dt + 0.5))


def test_a_sweep_delivers_a_tied_spike_in_the_step_that_simulate_does(counting):
    delays = np.round(0.05 + 0.1 * np.arange(30), 2)
    net = counting(jd.Edges([0], [0], 1.0, 3.0), size=1)

    def waited(net):
        return jnp.sum(jd.simulate(net, 4.0)["v"].values == 0)

    swept = jd.sweep(waited, net, {"delays": delays}, progress=False).values
    np.testing.assert_array_equal(swept, [waited(net.set(delays=delay)) for delay in delays])
