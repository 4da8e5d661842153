"""What goes into a step, and what comes out."""

from typing import Any, NamedTuple

from jaxtyping import Array, Float, PyTree

from jaxdelay.engines._fields import Fields

Signals = dict[str, Float[Array, "node channel"]]


class Transit(NamedTuple):
    """The memory of the spiking projections: the fields of `State` that have these names."""

    queues: dict[str, Float[Array, "slot column"]]
    synapses: Fields
    anchors: Fields


class Carry(NamedTuple):
    """What one step hands to the next.

    Attributes:
        delayed: The delayed part of each projection's sum at the start of the step.
        drive: What stimuli and data added during the last step, for monitors of inputs.
        neurons: Each neuron's `spikes` in the last step, and the steps `since` its latest.
    """

    variables: Fields
    noise: dict[str, dict[str, PyTree]]
    monitors: dict[str, PyTree]
    delayed: Signals
    drive: Fields
    neurons: Fields


class Feeds(NamedTuple):
    """What comes from outside for one step. A waveform has one value for all nodes."""

    inputs: Fields
    waveforms: dict[str, Float[Array, " 1"]]
    draws: Fields


class Flags(NamedTuple):
    """What a step does. Each flag is a traced scalar, or a plain bool that is known beforehand.

    Attributes:
        replaying: Send a row of the past instead of the variables.
        observing: Update the monitors.
        emitting: Take a sample, for each monitor.
        advancing: Move the variables on.
    """

    replaying: Any
    observing: Any
    emitting: dict[str, Any]
    advancing: Any


class Taken(NamedTuple):
    """What is kept of one step: the variables that become the past, and the monitors' samples."""

    variables: Fields
    samples: dict[str, PyTree]
