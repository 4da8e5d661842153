"""A neuron gives the change of its variables apart from their values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd


@pytest.mark.parametrize("method", ["Exact", "Euler", "ExponentialEuler", "RK4"])
def test_a_change_below_the_spacing_of_float32_keeps_its_digits(method):
    neuron = jd.neurons.CurrentLIF(v_rest=-70.0, method=getattr(jd.neurons, method)())
    with jax.enable_x64(False):
        state = {"v": jnp.array(-69.75), "i_exc": jnp.array(0.125), "i_inh": jnp.array(0.0)}
        change = neuron.change(state, {"drive": jnp.array(0.0)}, 1e-5, jnp.array(False))
    np.testing.assert_allclose(change["v"], 1e-5 * (-0.25 + 0.125) / 20, rtol=1e-4)
    np.testing.assert_allclose(change["i_exc"], 1e-5 * -0.125 / 5, rtol=1e-4)


def test_a_users_own_step_decides_the_change():
    class Halved(jd.neurons.AbstractNeuron):
        variables = ("v",)

        def drift(self, state, inputs):
            return {"v": 1.0}

        def threshold(self, state):
            return state["v"] - 10.0

        def step(self, state, inputs, dt, is_refractory):
            return {"v": super().step(state, inputs, dt, is_refractory)["v"] / 2}

    assert Halved().change({"v": jnp.array(3.0)}, {}, 1.0, jnp.array(False)) == {"v": -1.0}
