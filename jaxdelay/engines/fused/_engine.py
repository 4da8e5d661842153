"""Runs a block as one call of a generated kernel."""

import functools
from typing import final

from jaxdelay.engines._block import REPLAYED, Block, Engine, RunBlock, past_depth
from jaxdelay.engines._plan import Plan
from jaxdelay.engines._step import Carry, Taken, Transit
from jaxdelay.engines.fused._backend import Backend
from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused._forward import Forward, is_spiking
from jaxdelay.engines.fused._machine import Arguments, Machine
from jaxdelay.engines.fused._spike_machine import SpikeMachine, check_spike_links
from jaxdelay.engines.fused._wiring import Wiring
from jaxdelay.engines.xla import XlaEngine


def backend_for(platform: str) -> Backend:
    """The compilers for a JAX platform."""
    if platform == "cpu":
        from jaxdelay.engines.fused._cpu import CpuBackend

        return CpuBackend()
    if platform in ("gpu", "cuda"):
        from jaxdelay.engines.fused._gpu import GpuBackend

        return GpuBackend()
    raise UnavailableError(f"it has kernels for CPUs and NVIDIA GPUs, but not for {platform!r}.")


@final
class FusedEngine:
    """See `Engine`. It compiles for blocks like `block`, or raises `UnavailableError`."""

    name = "fused"

    def __init__(
        self, platform: str, plan: Plan, carry: Carry, transit: Transit, block: Block
    ) -> None:
        check_spike_links(plan)
        backend = backend_for(platform)
        self._forward = forward = Forward(plan, carry, block)
        self._machine: Machine | SpikeMachine
        if is_spiking(plan):
            self._machine = SpikeMachine(
                backend, forward.program, plan, transit.queues, forward.nodes
            )
        else:
            wiring = Wiring(plan.links, forward.lines, forward.nodes, past_depth(block.past))
            self._machine = Machine(backend, forward.program, wiring)
        # The reverse of a pairwise sum or a spike queue is no sum of the kind that the kernels do.
        is_reversible = not (is_spiking(plan) or forward.program.pair_terms)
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
        arguments = forward.arguments(plan.parts, carry, block)
        schedule, rows = forward.schedule(block), forward.output_rows(block)
        if isinstance(machine, SpikeMachine):
            last, outputs, queues = machine.run(
                arguments, schedule, rows, plan.events, transit.queues
            )
            transit = transit._replace(queues=queues)
        else:
            taps = machine.wiring.join(plan.taps, forward.program.taps)
            call = machine.run if self.twin else machine.run_reversibly
            recalled = machine.wiring.depth - REPLAYED
            last, outputs = call(Arguments(*arguments, schedule, taps), rows, recalled)
        carry, taken = forward.results(last, outputs)
        return carry, transit, taken
