"""Sends the values of wired ports between devices."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, final

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxdelay._base import AXIS
from jaxdelay.partition._crossing import Rows


class Channel(NamedTuple):
    """A projection between devices, and how many ports it sends."""

    name: str
    sender: int
    receiver: int
    ports: int


@final
class Exchange:
    """Moves `length` steps of values among `count` devices, in a permutation for each distance."""

    def __init__(self, channels: Sequence[Channel], count: int, length: int) -> None:
        self._count, self._length = count, length
        self._rounds: dict[int, dict[int, list[Channel]]] = {}
        for channel in channels:
            shift = (channel.receiver - channel.sender) % count
            self._rounds.setdefault(shift, {}).setdefault(channel.sender, []).append(channel)

    def pack(self, device: int, values: Mapping[str, Rows]) -> dict[int, Array]:
        """The messages that `device` sends. All messages of one round have the same size."""
        messages = {}
        for shift, senders in self._rounds.items():
            width = max(sum(channel.ports for channel in own) for own in senders.values())
            columns = [values[channel.name] for channel in senders.get(device, [])]
            spare = jnp.zeros((self._length, width - sum(part.shape[1] for part in columns)))
            messages[shift] = jnp.concatenate([*columns, spare], axis=1)
        return messages

    def send(self, messages: dict[int, Array]) -> dict[int, Array]:
        """The messages that arrive. Every device must call this, under `shard_map`."""
        return {
            shift: lax.ppermute(messages[shift], AXIS, [(s, (s + shift) % self._count) for s in by])
            for shift, by in self._rounds.items()
        }

    def unpack(self, device: int, messages: dict[int, Array]) -> dict[str, Rows]:
        """The values that `device` got, by projection."""
        values = {}
        for shift, senders in self._rounds.items():
            start = 0
            for channel in senders.get((device - shift) % self._count, []):
                values[channel.name] = messages[shift][:, start : start + channel.ports]
                start += channel.ports
        return values
