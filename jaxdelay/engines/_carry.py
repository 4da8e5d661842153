"""What goes into a step, and what comes out."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree

from jaxdelay._base import Numbers, replace
from jaxdelay.network import CouplingMemory, Fields, PopulationMemory, SpikeMemory, State

Signals = dict[str, Float[Array, "node channel"]]
# The memory of each projection that carries spikes.
Transit = dict[str, SpikeMemory]
Flag = Numbers | bool


class Carry(NamedTuple):
    """What one step hands to the next.

    Attributes:
        monitors: What each monitor keeps for each node.
        delayed: The delayed part of each projection's sum at the start of the step.
        drive: What stimuli and data added during the last step, for monitors of inputs.
        learnt: The memory of each plastic coupling.
    """

    variables: Fields
    memory: dict[str, PopulationMemory]
    monitors: dict[str, PyTree]
    delayed: Signals
    drive: Fields
    learnt: dict[str, CouplingMemory]


class Feeds(NamedTuple):
    """What comes from outside for one step. A waveform has one value for all nodes."""

    inputs: Fields
    waveforms: dict[str, Float[Array, " 1"]]
    draws: Fields


class Example(NamedTuple):
    """A state and one step of feeds, with the structure that all blocks of a run will have."""

    state: State
    feeds: Feeds

    @classmethod
    def of(cls, state: State, feeds: Feeds) -> "Example":
        blank = jax.tree.map(lambda rows: np.zeros((1, *rows.shape[1:]), np.float32), feeds)
        return cls(replace(state, step=np.int32(0)), blank)


class Flags(NamedTuple):
    """What a step does. Each flag is a traced scalar, or a plain bool that is known beforehand.

    Attributes:
        replaying: Send a row of the past instead of the variables.
        observing: Update the monitors.
        emitting: Take a sample, for each monitor.
        advancing: Move the variables on.
    """

    replaying: Flag
    observing: Flag
    emitting: Mapping[str, Flag]
    advancing: Flag


class Taken(NamedTuple):
    """What is kept of one step: the variables that become the past, and the monitors' samples."""

    variables: Fields
    samples: dict[str, PyTree]
