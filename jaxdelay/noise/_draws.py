"""Draws that depend on the key, population, variable, step and node, and on nothing else.

The generator is Threefry-2x32 (Salmon et al. 2011), written in `jax.numpy` so that both engines
run the same code. JAX's own primitive is also several times slower inside a loop on a CPU.
"""

import math
import zlib

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, UInt32

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)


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
    key = jax.random.fold_in(key, epoch) if epoch else key
    for name in (population, variable):
        key = jax.random.fold_in(key, np.uint32(zlib.crc32(name.encode())))
    return jax.random.bits(key, (2,), jnp.uint32)


def normal(key: UInt32[Array, "2"], step: ArrayLike, node: ArrayLike) -> Float[Array, "..."]:
    """A standard normal number, by Box and Muller's method."""
    a, b = ((word >> np.uint32(1)).astype(jnp.int32) for word in threefry(key, step, node))
    radius = jnp.sqrt(-2 * jnp.log((a.astype(float) + 0.5) * 2.0**-31))
    return radius * jnp.cos(b.astype(float) * (2 * math.pi * 2.0**-31))


def uniform(key: UInt32[Array, "2"], step: ArrayLike, node: ArrayLike) -> Float[Array, "..."]:
    """A number above 0 and below 1. Small ones are finely spaced, as rare events need."""
    word = (threefry(key, step, node)[0] >> np.uint32(1)).astype(jnp.int32)
    return jnp.minimum((word.astype(float) + 0.5) * 2.0**-31, 1 - 2.0**-24)
