import importlib
import multiprocessing
from pathlib import Path

import jax
import numpy as np
import pytest


@pytest.fixture
def jobs(monkeypatch):
    """The module of jobs, under a name by which child processes find it too."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module("store_jobs")


@pytest.fixture(scope="session")
def processes():
    """Makes processes that have already imported the library, and have not touched a device."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jaxdelay", "h5py", "optax", "xarray"])
    return context


@pytest.fixture
def assert_same():
    """Compares pytrees bit for bit, with their classes and static fields."""

    def plain(leaf):
        is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(
            leaf.dtype, jax.dtypes.prng_key
        )
        return np.asarray(jax.random.key_data(leaf) if is_key else leaf)

    def compare(found, expected):
        assert jax.tree.structure(found) == jax.tree.structure(expected)
        for left, right in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
            np.testing.assert_array_equal(plain(left), plain(right), strict=True)

    return compare
