"""Sends the values of wired ports between devices."""

from collections.abc import Mapping
from typing import final

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxdelay._base import AXIS
from jaxdelay.modules._crossing import Crossing, Rows


@final
class Post:
    """Moves a window of values between hosts, in one permutation for each distance between them."""

    def __init__(
        self, crossings: list[Crossing], hosts: Mapping[str, int], count: int, length: int
    ) -> None:
        self._count, self._length = count, length
        self._rounds: dict[int, dict[int, list[Crossing]]] = {}
        for crossing in crossings:
            sender = hosts[crossing.sender]
            if shift := (hosts[crossing.receiver] - sender) % count:
                self._rounds.setdefault(shift, {}).setdefault(sender, []).append(crossing)

    def pack(self, host: int, values: Mapping[str, Rows]) -> dict[int, Array]:
        """The parcels that `host` sends. All parcels of one round have the same size."""
        parcels = {}
        for shift, senders in self._rounds.items():
            width = max(sum(len(c.wired) for c in bundle) for bundle in senders.values())
            columns = [values[crossing.name] for crossing in senders.get(host, [])]
            spare = jnp.zeros((self._length, width - sum(part.shape[1] for part in columns)))
            parcels[shift] = jnp.concatenate([*columns, spare], axis=1)
        return parcels

    def exchange(self, parcels: dict[int, Array]) -> dict[int, Array]:
        """The parcels that arrive. Every device must call this, under `shard_map`."""
        return {
            shift: lax.ppermute(parcels[shift], AXIS, [(s, (s + shift) % self._count) for s in by])
            for shift, by in self._rounds.items()
        }

    def unpack(self, host: int, parcels: dict[int, Array]) -> dict[str, Rows]:
        """The values that `host` got, by projection."""
        values = {}
        for shift, senders in self._rounds.items():
            start = 0
            for crossing in senders.get((host - shift) % self._count, []):
                values[crossing.name] = parcels[shift][:, start : start + len(crossing.wired)]
                start += len(crossing.wired)
        return values
