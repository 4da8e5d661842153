"""Rates and spikes in one network, and continuous pasts under a change of dt."""

import jax
import numpy as np
import pytest

import jaxdelay as jd


class Integrator(jd.models.AbstractModel):
    slope: float = 0.0

    variables = ("x",)
    inputs = ("drive",)
    outputs = ("x",)

    def drift(self, state, inputs):
        return {"x": self.slope + inputs["drive"]}


def test_rates_drive_spikes_and_spikes_drive_rates_after_their_delays(engine):
    def link(source, target, delay, how):
        return jd.Projection(source, target, jd.Edges([0], [0], 1.0, delay), how)

    net = jd.Network(
        {
            "rate": jd.Population(Integrator(), 1),
            "poisson": jd.Population(jd.neurons.Poisson(), 1),
            "cell": jd.Population(jd.neurons.LIF(tau=5.0, v_threshold=1e3), 1),
            "sum": jd.Population(Integrator(), 1),
        },
        {
            "to rate": link("rate", "poisson", 3.0, jd.couplings.Linear(1000.0)),
            "to current": link("rate", "cell", 2.0, jd.couplings.Linear(10.0)),
            "back": link("poisson", "sum", 4.0, jd.synapses.Static()),
        },
        {"v": jd.monitors.Sample("cell.v"), "sum": jd.monitors.Sample("sum.x")},
        dt=1.0,
    )
    # From time 0 the rate is 1, which makes the source fire in every step once it hears of it.
    state = net.init(key=jax.random.key(0)).set({"rate.x": 1.0})
    run = jd.simulate(net, 12.0, state=state, engine=engine)
    times = run["v"].times
    charging = -10 * np.expm1(-np.maximum(times - 2, 0) / 5)
    np.testing.assert_allclose(run["v"].values[:, 0], charging, rtol=1e-5)
    np.testing.assert_array_equal(run["sum"].values[:, 0], np.maximum(times - 7, 0))


@pytest.mark.slow
@pytest.mark.parametrize("dt", [0.04, 0.25, 0.3])
def test_a_continuous_past_is_resampled_for_another_dt(dt, engine):
    """x = t sent over 1.03 ms arrives as t - 1.03, also if the new dt does not divide the time."""
    edge = jd.Projection("nodes", "nodes", jd.Edges([0], [1], 1.0, 1.03), jd.couplings.Linear(1.0))
    net = jd.Network(
        {"nodes": jd.Population(Integrator([1.0, 0.0]), 2)},
        {"edge": edge},
        {"heard": jd.monitors.Sample("drive", nodes=[1])},
    )
    state = jd.simulate(net, 2.0, engine=engine).state
    heard = jd.simulate(net.set(dt=dt), 3.0, state=state, engine=engine)["heard"]
    np.testing.assert_allclose(heard.times, 2 + dt * np.arange(1, round(3 / dt) + 1))
    np.testing.assert_allclose(heard.values[:, 0], heard.times - 1.03, atol=2e-5)


@pytest.mark.slow
def test_a_past_of_phases_is_resampled_across_their_wrap():
    edge = jd.Projection("nodes", "nodes", jd.Edges([0], [1], 1.0, 4.0), jd.couplings.Sine(0.5))
    net = jd.Network({"nodes": jd.Population(jd.models.Kuramoto(omega=3.0), 2)}, {"edge": edge})
    state = jd.simulate(net, 5.0, state=net.init(initial={"theta": 0.0}), engine="xla").state
    past = jd.simulate(net.set(dt=0.025), 0.0, state=state, engine="xla").state.past
    phases = np.asarray(past["nodes"]["theta"])[-160:, 0]
    expected = 3 * (5 - 0.025 * np.arange(160, 0, -1))
    np.testing.assert_allclose(np.exp(1j * phases), np.exp(1j * expected), atol=1e-4)
