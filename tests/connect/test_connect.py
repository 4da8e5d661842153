import itertools
import tracemalloc

import jax
import numpy as np
import pytest
from scipy import stats

from jaxdelay import connect

KEY = jax.random.key(0)
RANDOM = {
    "probability": lambda *ends, **more: connect.with_probability(*ends, 0.3, **more),
    "in-degree": lambda *ends, **more: connect.fixed_in_degree(*ends, 20, **more),
    "distinct": lambda *ends, **more: connect.fixed_in_degree(*ends, 20, duplicates=False, **more),
    "total": lambda *ends, **more: connect.fixed_total(*ends, 1500, **more),
}


def pairs(edges):
    return list(zip(edges.sources.tolist(), edges.targets.tolist(), strict=True))


def test_all_to_all_and_one_to_one():
    assert pairs(connect.all_to_all(2, 3)) == list(itertools.product(range(2), range(3)))
    without = connect.all_to_all(3, 3, self_connections=False)
    assert pairs(without) == list(itertools.permutations(range(3), 2))
    edges = connect.one_to_one(range(2, 4), 2, weights=[1, -1], delays=0.5)
    assert pairs(edges) == [(2, 0), (3, 1)]
    np.testing.assert_array_equal([edges.weights, edges.delays], [[1, -1], [0.5, 0.5]])


@pytest.mark.parametrize("self_connections", [True, False])
@pytest.mark.parametrize("rule", RANDOM)
def test_random_rules_are_sorted_and_treat_all_allowed_pairs_alike(rule, self_connections):
    counts = np.zeros((90, 60))
    for key in jax.random.split(KEY, 40):
        edges = RANDOM[rule](range(30, 90), 60, key=key, self_connections=self_connections)
        assert (np.diff(edges.sources) >= 0).all()
        has_duplicates = len(set(pairs(edges))) < len(edges.sources)
        assert has_duplicates == (rule in ("in-degree", "total"))
        np.add.at(counts, (edges.sources, edges.targets), 1)
    source, target = np.indices(counts.shape)
    is_allowed = (source >= 30) & (self_connections | (source != target))
    np.testing.assert_array_equal(counts > 0, is_allowed)
    assert stats.chisquare(counts[is_allowed]).pvalue > 1e-3


def test_rules_give_the_numbers_asked_for():
    for rule in ("in-degree", "distinct"):
        np.testing.assert_array_equal(np.bincount(RANDOM[rule](30, 7, key=KEY).targets), [20] * 7)
    assert len(connect.fixed_total(5, 5, 3_000_001, key=KEY).sources) == 3_000_001
    degrees = np.bincount(connect.with_probability(2000, 3000, 0.4, key=KEY).targets)
    assert degrees.mean() == pytest.approx(800, abs=4 * np.sqrt(480 / 3000))
    assert degrees.var() == pytest.approx(480, rel=0.1)
    assert pairs(connect.with_probability(3, 4, 1.0, key=KEY)) == pairs(connect.all_to_all(3, 4))
    for empty in (
        connect.with_probability(3, 4, 0.0, key=KEY),
        connect.with_probability(3, 4, 1e-300, key=KEY),
        connect.fixed_in_degree(3, 4, 0, key=KEY),
        connect.fixed_total(3, 4, 0, key=KEY),
    ):
        assert pairs(empty) == []


@pytest.mark.parametrize("rule", RANDOM)
def test_a_key_fixes_edges_weights_and_delays_each_on_their_own(rule):
    def uniform(rng, count):
        return rng.uniform(1, 2, count)

    both = RANDOM[rule](60, 60, key=KEY, weights=uniform, delays=uniform)
    one = RANDOM[rule](60, 60, key=KEY, delays=uniform)
    assert pairs(both) == pairs(one) != pairs(RANDOM[rule](60, 60, key=jax.random.key(1)))
    np.testing.assert_array_equal(both.delays, one.delays)
    assert stats.kstest(both.weights, "uniform", (1, 1)).pvalue > 1e-3
    assert abs(np.corrcoef(both.weights, both.delays)[0, 1]) < 0.15


def test_memory_follows_the_edges_and_not_the_pairs():
    tracemalloc.start()
    edges = connect.with_probability(10**5, 10**5, 1e-5, key=KEY)
    connect.fixed_total(10**5, 10**5, 10**5, key=KEY, self_connections=False)
    connect.fixed_in_degree(10**5, 10**3, 100, key=KEY, duplicates=False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(edges.sources) == pytest.approx(1e5, rel=0.02)
    assert peak < 20e6
