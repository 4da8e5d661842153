"""The plain scan over a block's turns, with the work on the rings kept apart from the nodes'."""

from typing import NamedTuple

import jax
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay._base import Numbers
from jaxdelay.engines.xla._batching import Function
from jaxdelay.engines.xla._lines import Reads, Ring


class Body(NamedTuple):
    """What is done for each `turn` of the turns, and `now` of each ring's clock:

        sent = speak(loop, turn)
        for name, relay in relays(reads, places, rings, is_batch).items():
            rings[name], sums[name] = relay(rings[name], now[name], sent[name])
        loop = listen(loop, turn, sums)

    Attributes:
        relays: Is called once, closes over nothing traced, and serves a batch that is folded into
            the nodes or the channels. Those are the axes of what is sent and of the sums.
        policy: If given, a gradient keeps of a turn only its carry and what this saves.
        is_batch: Whether it runs a batch on one device. It is then never differentiated.
    """

    speak: Function
    relays: Function
    listen: Function
    policy: Function | None
    is_batch: bool = False


class Scanned(NamedTuple):
    """The arrays that a `Body` is given. The last two are for `scan_in_lanes` to fill in."""

    loop: PyTree
    turns: PyTree
    rings: dict[str, Ring]
    reads: dict[str, list[Reads]]
    places: dict[str, Numbers | None]
    clock: dict[str, Array]
    for_speak: PyTree = ()
    for_listen: PyTree = ()


def scan_turns(body: Body, arrays: Scanned) -> tuple[PyTree, PyTree]:
    """The last `loop` and the last rings."""
    relays = body.relays(arrays.reads, arrays.places, arrays.rings, body.is_batch)

    def take_turn(carry: PyTree, scanned: PyTree) -> tuple[PyTree, None]:
        (loop, rings), (turn, now) = carry, scanned
        # On a GPU the barrier gives this a kernel of its own. XLA puts a turn into a CUDA graph
        # only from five kernels on, and launching four one by one takes twice as long.
        sent = lax.optimization_barrier(body.speak(arrays.for_speak, loop, turn))
        rings, sums = dict(rings), {}
        for name, relay in relays.items():
            rings[name], sums[name] = relay(rings[name], now[name], sent[name])
        return (body.listen(arrays.for_listen, loop, turn, sums), rings), None

    if body.policy:
        take_turn = jax.checkpoint(take_turn, policy=body.policy, prevent_cse=False)
    return lax.scan(take_turn, (arrays.loop, arrays.rings), (arrays.turns, arrays.clock))[0]
