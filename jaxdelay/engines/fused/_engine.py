"""Runs a block as one call of a generated kernel."""

import functools
from typing import final

from jaxdelay.engines._block import REPLAYED, Block, Engine, RunBlock, past_depth
from jaxdelay.engines._carry import Carry, Taken, Transit
from jaxdelay.engines._plan import Plan
from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.program._forward import Forward
from jaxdelay.engines.fused.program._wiring import Wiring
from jaxdelay.engines.fused.runtime._backend import Backend
from jaxdelay.engines.fused.runtime._machine import Arguments, Machine
from jaxdelay.engines.xla import XlaEngine

_MOST_QUEUES = 20


def backend_for(platform: str) -> Backend:
    """The compilers for a JAX platform."""
    if platform == "cpu":
        from jaxdelay.engines.fused.runtime._cpu import CpuBackend

        return CpuBackend()
    if platform in ("gpu", "cuda"):
        from jaxdelay.engines.fused.runtime._gpu import GpuBackend

        return GpuBackend()
    raise UnavailableError(f"it has kernels for CPUs and NVIDIA GPUs, but not for {platform!r}.")


@final
class FusedEngine:
    """See `Engine`. It compiles for blocks like `block`, or raises `UnavailableError`."""

    name = "fused"

    def __init__(
        self, platform: str, plan: Plan, carry: Carry, transit: Transit, block: Block
    ) -> None:
        if plan.parts.synapses:
            raise UnavailableError("it has no kernel for synapses that read weights on arrival.")
        if len(plan.spike_links) > _MOST_QUEUES:
            raise UnavailableError(
                f"it takes up to {_MOST_QUEUES} spiking projections. Merge some."
            )
        backend = backend_for(platform)
        self._forward = forward = Forward(plan, carry, transit, block)
        wiring = Wiring(plan, forward.lines, forward.nodes, past_depth(block.past))
        self._machine = Machine(backend, forward.program, wiring)
        # The reverse of a pairwise sum or a spike queue is no sum of the kind that the kernels do.
        is_reversible = not (plan.spiking or forward.program.pair_terms)
        self.twin: Engine | None = None if is_reversible else XlaEngine(plan)

    def bytes_per_step(self) -> int:
        program = self._forward.program
        sums = (len(program.fractions) + 1) * program.lines * program.channels
        kept = program.carry + (0 if self.twin else 4 * sums)
        return program.dtype.itemsize * self._forward.nodes * kept

    def prepare(self, plan: Plan) -> RunBlock:
        return functools.partial(self._run, plan)

    def _run(
        self, plan: Plan, carry: Carry, transit: Transit, block: Block
    ) -> tuple[Carry, Transit, Taken]:
        forward, machine = self._forward, self._machine
        args = Arguments(
            *forward.arguments(plan.parts, carry, block),
            forward.schedule(block),
            machine.wiring.join(plan.taps, forward.program.taps),
            [
                (events.starts, events.places, events.amounts, transit.queues[name])
                for name in plan.spike_links
                for events in [plan.events[name]]
            ],
        )
        rows = forward.output_rows(block)
        call = machine.run if self.twin else machine.run_reversibly
        last, outputs = call(args, rows, machine.wiring.depth - REPLAYED)
        carry, taken = forward.results(last, outputs[: len(rows)])
        queues = dict(zip(plan.spike_links, outputs[len(rows) :], strict=True))
        return carry, transit._replace(queues=queues), taken
