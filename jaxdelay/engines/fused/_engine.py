"""Runs a block as one call of a generated kernel."""

import dataclasses
import functools
from typing import final

from jaxdelay._base import by_shape, replace
from jaxdelay.engines._block import REPLAYED, Block, example_block, past_depth
from jaxdelay.engines._carry import Carry, Example, Taken, Transit
from jaxdelay.engines._engine import Engine, Runnable
from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.program._forward import Forward
from jaxdelay.engines.fused.program._wiring import Wiring
from jaxdelay.engines.fused.runtime._backend import Backend
from jaxdelay.engines.fused.runtime._machine import Arguments, Machine
from jaxdelay.engines.xla import XlaEngine
from jaxdelay.lowering import Plan
from jaxdelay.neurons import AbstractStepper
from jaxdelay.stimuli import AbstractStimulus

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
@dataclasses.dataclass(frozen=True)
class FusedEngine:
    """See `Engine`."""

    platform: str

    name = "fused"
    reads_tables = False

    def supports(self, plan: Plan, example: Example) -> str | None:
        if any(issubclass(model.kind, AbstractStepper) for model in plan.parts.models.values()):
            return "it cannot run a step over whole arrays. Use 'xla'."
        if any(not issubclass(kind, AbstractStimulus) for kind, _ in plan.code.closures):
            return "a part closes over a traced value. Make that value a field of the part."
        if plan.parts.synapses:
            return "it has no kernel for synapses that read weights on arrival."
        if len(plan.spike_links) > _MOST_QUEUES:
            return f"it takes up to {_MOST_QUEUES} spiking projections. Merge some."
        built = _build(self.platform, replace(plan, tables={}), example)
        return built if isinstance(built, str) else None

    def gradient_engine(self, plan: Plan) -> Engine | None:
        # The reverse of a pairwise sum or a spike queue is no sum of the kind that the kernels do.
        is_reversible = not (plan.spiking or any(link.pairwise for link in plan.links.values()))
        return None if is_reversible else XlaEngine(self.platform, by_events=False)

    def seconds_per_step(self, plan: Plan) -> float:
        edges = sum(link.count * (16 if link.pairwise else 1) for link in plan.links.values())
        synapses = sum(link.count for link in plan.spike_links.values())
        work = edges + synapses / 50 + 100 * sum(map(plan.size, plan.parts.models))
        return 1e-6 + work * (5e-10 if self.platform == "cpu" else 5e-12)

    def prepare(self, plan: Plan, example: Example) -> Runnable:
        built = _build(self.platform, replace(plan, tables={}), example)
        if isinstance(built, str):
            raise UnavailableError(built)
        forward, program = built[0], built[0].program
        is_reversible = self.gradient_engine(plan) is None
        sums = (len(program.fractions) + 1) * program.lines * program.channels
        kept = program.carry + 4 * sums * is_reversible
        run = functools.partial(_run, *built, is_reversible, plan)
        return Runnable(run, program.dtype.itemsize * forward.nodes * kept)


@by_shape
def _build(platform: str, plan: Plan, example: Example) -> tuple[Forward, Machine] | str:
    """The compiled machine for plans of this shape, or the reason why there is none."""
    try:
        backend, (carry, transit, block) = backend_for(platform), example_block(plan, example)
        forward = Forward(plan, carry, transit, block)
        wiring = Wiring(plan, forward.lines, forward.nodes, past_depth(block.past))
        return forward, Machine(backend, forward.program, wiring)
    except UnavailableError as error:
        return str(error)


def _run(
    forward: Forward,
    machine: Machine,
    is_reversible: bool,
    plan: Plan,
    carry: Carry,
    transit: Transit,
    block: Block,
) -> tuple[Carry, Transit, Taken]:
    args = Arguments(
        *forward.arguments(plan.parts, carry, block),
        forward.schedule(block),
        machine.wiring.join(plan.taps, forward.program.taps),
        [
            (events.starts, events.places, events.amounts, transit[name].queue)
            for name in plan.spike_links
            for events in [plan.events[name]]
        ],
        machine.wiring.ends(plan.edges),
    )
    rows = forward.output_rows(block)
    call = machine.run_reversibly if is_reversible else machine.run
    last, outputs = call(args, rows, machine.wiring.depth - REPLAYED)
    carry, taken = forward.results(last, outputs[: len(rows)])
    queues = zip(plan.spike_links, outputs[len(rows) :], strict=True)
    return carry, {name: replace(transit[name], queue=queue) for name, queue in queues}, taken
