"""Draws that depend on the key, population, variable, step and node, and on nothing else.

The generator is Threefry-2x32 (Salmon et al. 2011), written in `jax.numpy` so that both engines
run the same code. JAX's own primitive is also several times slower inside a loop on a CPU.
"""

import math
import zlib

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, UInt32

from jaxdelay._base import compiled

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_LANES = 32


def threefry(key: UInt32[Array, "2"], a: ArrayLike, b: ArrayLike) -> tuple[Array, Array]:
    """Two random words for the counter `(a, b)`."""
    words = (key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA))
    x = jnp.asarray(a).astype(jnp.uint32) + words[0]
    y = jnp.asarray(b).astype(jnp.uint32) + words[1]
    for index in range(20):
        turn = _ROTATIONS[index % 8]
        x = x + y
        y = (y << np.uint32(turn) | y >> np.uint32(32 - turn)) ^ x
        if index % 4 == 3:
            count = index // 4 + 1
            x, y = x + words[count % 3], y + (words[(count + 1) % 3] + np.uint32(count))
    return x, y


def stream_key(key: PRNGKeyArray, population: str, variable: str, epoch: int) -> UInt32[Array, "2"]:
    """The key of one variable's noise. It follows names, so other populations cannot shift it.

    `epoch` counts the changes of `dt`, after which step numbers may come round again.
    """
    salts = [epoch] * bool(epoch) + [_salt(population), _salt(variable)]
    return _words(key, np.array(salts, np.uint32), 2)


def uniform_array(key: PRNGKeyArray, purpose: str, shape: tuple[int, ...]) -> Array:
    """Numbers from 0 to below 1, which are the same whether or not float64 is switched on."""
    words = _words(key, np.array([_salt(purpose)], np.uint32), math.prod(shape)).reshape(shape)
    return (words >> np.uint32(9)).astype(float) * 2.0**-23


def _salt(name: str) -> int:
    return zlib.crc32(name.encode())


@compiled
def _words(key: PRNGKeyArray, salts: np.ndarray, count: int) -> UInt32[Array, " count"]:
    """`jax.random.bits` after a `fold_in` of each salt, in half the time to compile."""
    is_usual = getattr(jax.config, "jax_threefry_partitionable", True)
    if not is_usual or jax.random.key_impl(key) != "threefry2x32":
        for salt in salts:
            key = jax.random.fold_in(key, salt)
        return jax.random.bits(key, (count,), jnp.uint32)
    # LLVM writes the generator out again for each number that is left over from its vectors. The
    # loop keeps XLA from taking the padding off.
    is_key = count <= 2
    counters = jnp.arange(count if is_key else -(-count // _LANES) * _LANES, dtype=jnp.uint32)

    def turn(index: Array, words: Array) -> Array:
        """Folds in a salt or, after the last, counts."""
        salt = lax.dynamic_index_in_dim(salts, index, keepdims=False)
        numbers = jnp.where(index < len(salts), salt, counters)
        return jnp.stack(threefry(words[:, 0], np.uint32(0), numbers))

    first = jnp.broadcast_to(jax.random.key_data(key)[:, None], (2, len(counters)))
    x, y = lax.fori_loop(0, len(salts) + 1, turn, first, unroll=is_key)[:, :count]
    return x ^ y


def normal(key: UInt32[Array, "2"], step: ArrayLike, node: ArrayLike) -> Float[Array, "..."]:
    """A standard normal number, by Box and Muller's method."""
    a, b = ((word >> np.uint32(1)).astype(jnp.int32) for word in threefry(key, step, node))
    radius = jnp.sqrt(-2 * jnp.log((a.astype(float) + 0.5) * 2.0**-31))
    return radius * jnp.cos(b.astype(float) * (2 * math.pi * 2.0**-31))


def uniform(key: UInt32[Array, "2"], step: ArrayLike, node: ArrayLike) -> Float[Array, "..."]:
    """A number above 0 and below 1. Small ones are finely spaced, as rare events need."""
    word = (threefry(key, step, node)[0] >> np.uint32(1)).astype(jnp.int32)
    return jnp.minimum((word.astype(float) + 0.5) * 2.0**-31, 1 - 2.0**-24)
