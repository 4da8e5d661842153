"""Runs a block as one call of a generated kernel."""

from collections.abc import Callable
from typing import Any, final

import equinox as eqx
import jax
from jax.custom_derivatives import SymbolicZero

from jaxdelay.engines._block import REPLAYED, Block, past_depth
from jaxdelay.engines._plan import Plan
from jaxdelay.engines._step import Carry, Taken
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

    def __init__(self, platform: str, plan: Plan, carry: Carry, block: Block) -> None:
        check_spike_links(plan)
        backend = backend_for(platform)
        self._plan = plan
        self._forward = forward = Forward(plan, carry._replace(queues={}), block)
        self._machine: Machine | SpikeMachine
        if is_spiking(plan):
            self._machine = SpikeMachine(
                backend, forward.program, plan, carry.queues, forward.nodes
            )
        else:
            wiring = Wiring(plan.links, forward.lines, forward.nodes, past_depth(block.past))
            self._machine = Machine(backend, forward.program, wiring)
        # The reverse of a pairwise sum or a spike queue is no sum of the kind that the kernels do.
        self._is_reversible = not (is_spiking(plan) or forward.program.pair_terms)

    def bytes_per_step(self) -> int:
        program = self._forward.program
        if program.pair_terms:
            return XlaEngine(self._plan).bytes_per_step()
        if is_spiking(self._plan):
            return program.dtype.itemsize * self._forward.nodes * program.carry
        sums = (len(program.fractions) + 1) * program.lines * program.channels
        return program.dtype.itemsize * self._forward.nodes * (program.carry + 4 * sums)

    def run(self, carry: Carry, block: Block) -> tuple[Carry, Taken]:
        if self._is_reversible:
            return self._run(self._plan, carry, block)

        def fused(arrays: Any, carry: Carry, block: Block) -> tuple[Carry, Taken]:
            return self._run(self._plan.with_arrays(arrays), carry, block)

        def plainly(arrays: Any, carry: Carry, block: Block) -> tuple[Carry, Taken]:
            return XlaEngine(self._plan.with_arrays(arrays)).run(carry, block)

        return _differentiated_as(fused, plainly)(self._plan.arrays, carry, block)

    def _run(self, plan: Plan, carry: Carry, block: Block) -> tuple[Carry, Taken]:
        forward, machine = self._forward, self._machine
        arguments = forward.arguments(plan.parts, carry._replace(queues={}), block)
        schedule, rows = forward.schedule(block), forward.output_rows(block)
        if isinstance(machine, SpikeMachine):
            last, outputs, queues = machine.run(
                arguments, schedule, rows, plan.events, carry.queues
            )
            carry, taken = forward.results(last, outputs)
            return carry._replace(queues=queues), taken
        args = Arguments(*arguments, schedule, machine.wiring.join(plan.taps, forward.program.taps))
        call = machine.run_reversibly if self._is_reversible else machine.run
        return forward.results(*call(args, rows, machine.wiring.depth - REPLAYED))


def _differentiated_as(function: Callable[..., Any], twin: Callable[..., Any]) -> Any:
    """`function`, which under differentiation runs as `twin`, for only the arguments that vary."""

    def rule(primals: Any, tangents: Any) -> Any:
        def is_zero(tangent: Any) -> bool:
            return isinstance(tangent, SymbolicZero)

        varies = jax.tree.map(lambda tangent: not is_zero(tangent), tangents, is_leaf=is_zero)
        varying, fixed = eqx.partition(primals, varies)
        tangents = eqx.filter(tangents, varies, is_leaf=is_zero)
        return jax.jvp(lambda args: twin(*eqx.combine(args, fixed)), (varying,), (tangents,))

    differentiable = jax.custom_jvp(function)
    differentiable.defjvp(rule, symbolic_zeros=True)
    return differentiable
