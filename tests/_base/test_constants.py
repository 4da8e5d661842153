import jax
import numpy as np

from jaxdelay._base._constants import on_device


def test_a_copy_follows_the_value_the_type_and_the_precision():
    values = np.array([[0.1, 2.0]])
    (first,) = on_device([values])
    assert on_device([values.copy()])[0] is first
    values[0, 1] = 3.0
    np.testing.assert_array_equal(on_device([values.T])[0], np.float32([[0.1], [3.0]]))
    np.testing.assert_array_equal(first, np.float32([[0.1, 2.0]]))
    with jax.enable_x64(True):
        assert on_device([values.T])[0].tolist() == [[0.1], [3.0]]
    assert [x.dtype for x in on_device([np.int32(0), np.float32(0)])] == [np.int32, np.float32]
