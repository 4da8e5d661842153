"""What is freed, and within which range. Most losses read parameters, so nothing is simulated."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxdelay as jd

KEY = jax.random.key(0)


def towards(name, target):
    return lambda net: jnp.sum((net.get(name) - target) ** 2)


def test_steps_follow_gradient_descent_by_hand(net):
    fit = jd.fit(towards("gain", 2.0), net, ["gain"], optimizer=optax.sgd(0.25), steps=4)
    np.testing.assert_allclose(fit.losses, (1.5 / 2 ** np.arange(4)) ** 2)
    assert fit.network.get("gain") == fit.values["gain"] == 2 - 1.5 / 16
    assert isinstance(fit.network.get("gain"), np.ndarray)
    assert repr(fit) == "Fit(finished after 4 steps, loss 2.25 -> 0.03516, gain=1.90625)"


@pytest.mark.parametrize(
    ("constraint", "target", "low", "high"),
    [
        (jd.Unbounded(), -1.0, -1.001, -0.999),
        (jd.Positive(), 2.0, 1.999, 2.001),
        (jd.Positive(), -1.0, 0.0, 0.01),
        (jd.Interval(0.2, 1.0), 0.8, 0.799, 0.801),
        (jd.Interval(0.2, 1.0), 5.0, 0.99, 1.0),
        (jd.Interval(0.5, 1.0), 0.8, 0.799, 0.801),
    ],
)
def test_a_value_goes_as_far_as_its_constraint_lets_it(net, constraint, target, low, high):
    fit = jd.fit(towards("gain", target), net, {"gain": constraint}, optimizer=optax.adam(0.2))
    assert low < fit.network.get("gain") < high


def test_a_start_for_each_node_fits_each_node(net):
    fit = jd.fit(towards("gamma", np.arange(3.0)), net, {"gamma": jd.Unbounded(start=[0, 0, 0])})
    np.testing.assert_allclose(fit.network.get("gamma"), [0, 1, 2], atol=1e-3)


def test_a_mask_keeps_the_other_entries_exactly_even_outside_the_range(net):
    mask = np.array([[0, 1, 1], [0, 0, 1], [0, 0, 0]], bool)
    net = net.set(weights=[1.0, 3.1, 2.0, 4.1])
    fit = jd.fit(towards("weights", 1.5), net, {"weights": jd.Interval(0, 2.5, mask=mask)})
    weights = fit.network.get("weights")
    np.testing.assert_array_equal(weights[~mask], net.get("weights")[~mask])
    np.testing.assert_allclose(weights[mask], [1.5, 0, 1.5], atol=1e-3)
    assert fit.values["weights"].shape == (4,)


def test_symmetric_weights_settle_between_their_two_targets(net):
    target = np.array([[0, 1, 0], [2, 0, 3], [0, 5, 0]])
    fit = jd.fit(towards("weights", target), net, {"weights": jd.Positive(symmetric=True)})
    weights = fit.network.get("weights")
    np.testing.assert_array_equal(weights, weights.T)
    np.testing.assert_allclose(weights, (target + target.T) / 2, atol=1e-3)


def test_edges_are_fitted_without_a_matrix():
    size = 200_000
    edges = jd.Edges([0, size - 1], [size - 1, 0], weights=[1.0, 3.0])
    net = jd.Network(
        {"all": jd.Population(jd.models.Linear(), size)},
        {"far": jd.Projection("all", "all", edges, jd.couplings.Linear(1.0))},
    )
    fit = jd.fit(towards("weights", 1.0), net, {"weights": jd.Positive(symmetric=True)})
    np.testing.assert_allclose(fit.values["weights"], [1, 1], atol=1e-3)


def test_own_quantities_start_where_told_and_come_back_by_name(net):
    def apply(net, values):
        return net.set(gamma=values["by_type"][np.array([0, 1, 0])], offset=values["scale"])

    def loss(net):
        return towards("gamma", np.array([1, 2, 3]))(net) + towards("offset", 3.0)(net)

    free = {"by_type": jd.Unbounded(start=[1, 1]), "scale": jd.Positive()}
    fit = jd.fit(loss, net, free, apply=apply)
    assert fit.losses[0] == 5 + 4
    np.testing.assert_allclose(fit.values["by_type"], [2, 2], atol=1e-3)
    np.testing.assert_allclose(fit.network.get("offset"), 3, atol=1e-3)


def test_apply_sees_weights_as_a_matrix(net):
    def apply(net, values):
        return net.set(gamma=values["weights"].sum(axis=1))

    fit = jd.fit(towards("gamma", 2.0), net, {"weights": jd.Positive()}, apply=apply)
    np.testing.assert_allclose(fit.network.get("weights").sum(axis=1), 2, atol=1e-2)


def test_a_decoder_is_fitted_beside_the_network(net):
    def loss(both):
        net, decoder = both
        return jnp.sum((decoder(jnp.full(1, net.get("gain"))) - 1) ** 2)

    free = {"decoder": eqx.nn.MLP(1, 2, 4, 1, key=KEY), "gain": jd.Positive()}
    fit = jd.fit(loss, net, free, apply=lambda net, values: (net, values["decoder"]))
    assert loss((fit.network, fit.values["decoder"])) < 1e-6 < fit.losses[0]


def test_each_parameter_may_have_its_own_optimizer(net):
    optimizer = {"gain": optax.sgd(1.0), "offset": optax.sgd(0.25)}
    fit = jd.fit(
        lambda net: net.get("gain") + net.get("offset"), net, list(optimizer), optimizer=optimizer
    )
    assert fit.values == {"gain": 0.5 - 200, "offset": -50}


def test_zeros_that_positive_cannot_move_are_reported(net):
    with pytest.warns(UserWarning, match="1 entries of 'weights' start at 0"):
        fit = jd.fit(towards("weights", 1.0), net, {"weights": jd.Positive(start=[0, 2, 2, 2])})
    np.testing.assert_allclose(fit.values["weights"], [0, 1, 1, 1], atol=1e-3)


@pytest.mark.parametrize(
    ("free", "message"),
    [
        ({}, "one or more names"),
        ([{"gain": jd.Positive()}], "one or more names"),
        ({"gain": True}, r"is True. Pass `Positive\(\)`"),
        ({"gian": jd.Positive()}, "Did you mean 'gain'"),
        ({"dt": jd.Positive()}, "decides the shape"),
        ({"gain": jd.Positive}, r"Pass `Positive\(\)`"),
        ({"gain": (0, 1)}, r"Interval\(low, high\)"),
        ({"gamma": jd.Positive()}, "starts at -1, which is not positive"),
        ({"offset": jd.Positive()}, "starts at 0, which is not positive"),
        ({"speed": jd.Interval(5, 9)}, "starts at 3, outside"),
        ({"gamma": jd.Unbounded(start=[1, 2])}, "one for each node"),
        ({"gamma": jd.Unbounded(mask=[True, False])}, "one for each node"),
        ({"gamma": jd.Unbounded(mask=[0, 2, 1])}, "only True and False"),
        ({"gamma": jd.Unbounded(symmetric=True)}, "edges and square"),
        ({"weights": jd.Positive(mask=[True])}, r"each of its values: \(4,\)"),
        ({"weights": jd.Positive(mask=np.eye(3))}, "frees nothing"),
        ({"weights": jd.Positive(mask=[1, 0, 0, 0], symmetric=True)}, "not symmetric"),
    ],
)
def test_a_bad_constraint_is_refused(net, free, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jd.fit(lambda net: pytest.fail("traced"), net, free)


def test_symmetry_needs_every_reverse_edge(pair):
    with pytest.raises(ValueError, match="no reverse"):
        jd.fit(towards("weights", 0), pair, {"weights": jd.Positive(symmetric=True)})


def test_a_name_that_apply_ignores_is_refused(net):
    with pytest.raises(ValueError, match=r"does not use 'gian'.*Did you mean 'gain'"):
        jd.fit(towards("gain", 0), net, ["gian"], apply=lambda net, values: net)


@pytest.mark.parametrize(("low", "high"), [(2, 1), (1, 1), (0, np.inf), ("a", 1), ([0, 1], 2)])
def test_an_interval_needs_two_ordered_numbers(low, high):
    with pytest.raises(ValueError, match=r"`low`|`high`"):
        jd.Interval(low, high)
