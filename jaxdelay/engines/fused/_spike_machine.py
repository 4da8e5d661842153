"""Calls the kernel of a program whose lines are spike queues."""

from collections.abc import Mapping
from typing import final

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.delays._events import Events
from jaxdelay.engines._plan import Plan
from jaxdelay.engines.fused._backend import Backend
from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused._program import Program
from jaxdelay.engines.fused._source import print_program, skeleton

_MOST_QUEUES = 20


def check_spike_links(plan: Plan) -> None:
    """Raises unless the fused engine has a kernel for the plan's synapses."""
    if plan.spike_links and plan.links:
        raise UnavailableError("it takes spiking or continuous projections, but not both at once.")
    if plan.parts.synapses:
        raise UnavailableError("it has no kernel for synapses that read their weight on arrival.")
    if len(plan.spike_links) > _MOST_QUEUES:
        raise UnavailableError(f"it takes up to {_MOST_QUEUES} spiking projections. Merge some.")


@final
class SpikeMachine:
    """A spiking program on a device. It has no reverse pass."""

    def __init__(
        self,
        backend: Backend,
        program: Program,
        plan: Plan,
        queues: Mapping[str, Array],
        nodes: int,
    ) -> None:
        self._program, self._names, self._nodes = program, tuple(plan.spike_links), nodes
        shapes = [
            (plan.size(link.route.source), *queues[name].shape[::-1], int(link.is_early))
            for name, link in plan.spike_links.items()
        ]
        listed = "".join(f"{{{', '.join(map(str, shape))}}}, " for shape in shapes)
        source = print_program(program, len(shapes))
        source += f"constexpr int QUEUES = {len(shapes)};\n#define SHAPES {listed}\n"
        edges = sum(len(link.topology) for link in plan.spike_links.values())
        self._kernel = backend.spike_machine(program, source + skeleton("queue.h"), nodes, edges)

    def run(
        self,
        arguments: tuple[Array, list[Array], list[Array], Array],
        schedule: Array,
        rows: tuple[int, ...],
        events: Mapping[str, Events],
        queues: Mapping[str, Array],
    ) -> tuple[Array, list[Array], dict[str, Array]]:
        """The last carry, the output streams and the queues."""
        (carry, fixed, inputs, keys), dtype = arguments, self._program.dtype
        fixed_rows = jnp.concatenate([jnp.zeros((0, self._nodes), dtype), *fixed])
        lines = [array for name in self._names for array in (*events[name][:3], queues[name])]
        streams = zip(rows, self._program.outputs, strict=True)
        shapes = [carry.shape, *((count, stream.width, self._nodes) for count, stream in streams)]
        shapes += [queues[name].shape for name in self._names]
        carry, *results = self._kernel(
            [carry, fixed_rows, schedule, keys, *lines, *inputs],
            [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes],
            [len(schedule), 0, self._nodes],
        )
        return (
            carry,
            results[: len(rows)],
            dict(zip(self._names, results[len(rows) :], strict=True)),
        )
