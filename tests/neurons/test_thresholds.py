import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd


class Wave(jd.neurons.AbstractNeuron):
    """Its `v` is sin(t), which no spike resets."""

    variables = ("t",)

    def drift(self, state, inputs):
        return {"t": 1.0}

    def threshold(self, state):
        return jnp.sin(state["t"]) - 0.5

    def stays_refractory(self, state):
        return jnp.sin(state["t"]) > -0.5


def fired(neuron, size, duration, **options):
    net = jd.Network({"c": jd.Population(neuron, size)}, {}, {"s": jd.monitors.Spikes("c")})
    return jd.simulate(net, duration, **options)["s"]


def test_refractory_while_a_condition_holds(engine):
    """The condition holds again before the next crossing, and must then be ignored."""
    times = [0.0, 0.5, 6.0, 7.0]
    spikes = fired(Wave(refractory=np.array(times)), 4, 30.0, engine=engine)
    for neuron, refractory in enumerate(times):
        expected, is_held, last = [], False, -1000
        for step in range(300):
            is_waiting = step - last < round(refractory / 0.1)
            is_held = is_held and (is_waiting or np.sin(step * 0.1) > -0.5)
            if not is_held and np.sin((step + 1) * 0.1) > 0.5:
                expected, is_held, last = [*expected, step], True, step
        np.testing.assert_array_equal(spikes.steps[spikes.indices == neuron], expected)


def test_a_threshold_may_be_a_constant_but_must_be_a_number():
    class Passive(Wave):
        def threshold(self, state):
            return -1.0

    class Forgotten(Wave):
        def threshold(self, state):
            pass

    assert fired(Passive(), 2, 1.0).counts.sum() == 0
    with pytest.raises(ValueError, match=r"Forgotten\.threshold"):
        jd.Population(Forgotten(), 1)


def test_adex_without_a_slope_has_a_hard_threshold():
    neuron = jd.neurons.AdEx(slope=np.array([0.0, 1e-3]), a=0.0, b=0.0, current=700.0)
    spikes = fired(neuron, 2, 200.0)
    interval = 281 / 30 * np.log(1 / (1 - 20.2 * 30 / 700))
    for index in range(2):
        np.testing.assert_allclose(np.diff(spikes.times[spikes.indices == index]), interval, 0.02)


@pytest.mark.parametrize(
    ("refractory", "change"), [(0.0, {"dt": 0.05}), (0.0, {"dt": 0.5}), (1.0, {"refractory": 0.0})]
)
@pytest.mark.parametrize("split", [0.6, 1.0])
def test_a_change_between_runs_lets_no_held_neuron_fire(refractory, change, split):
    """It fires in the step that ends at 0.6 ms, and is above its threshold until 2.6 ms."""
    cells = {"c": jd.Population(Wave(refractory=refractory), 1)}
    net = jd.Network(cells, {}, {"s": jd.monitors.Spikes("c")})
    first = jd.simulate(net, split, engine="xla")
    second = jd.simulate(net.set(change), 4.0, state=first.state, engine="xla")
    assert (first["s"].counts, second["s"].counts) == (1, 0)
