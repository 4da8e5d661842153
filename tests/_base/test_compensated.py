import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdelay._base import advance_compensated, error_of

STEPS, RATE = 200_000, 2e-8


def decayed(start, rate):
    def step(pair, _):
        return advance_compensated(*pair, -rate * pair[0]), None

    return jax.lax.scan(step, (start, error_of(start, jnp.zeros(()))), length=STEPS)[0][0]


def test_changes_below_the_last_digit_add_up_forwards_and_backwards():
    left = np.exp(-STEPS * RATE)
    end, (by_start, by_rate) = jax.value_and_grad(decayed, (0, 1))(1.5, RATE)
    assert end == pytest.approx(1.5 * left, rel=1e-6)
    assert by_start == pytest.approx(left, rel=1e-6)
    assert by_rate == pytest.approx(-1.5 * STEPS * left, rel=5e-3)


def test_forward_mode_agrees():
    assert jax.jacfwd(decayed)(1.5, 1e-5) == pytest.approx(np.exp(-2), rel=1e-3)
