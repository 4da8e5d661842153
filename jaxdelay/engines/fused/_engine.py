"""Runs a block as one call of a generated kernel."""

import dataclasses
import functools
from typing import Any, final

import jax

from jaxdelay.engines._block import REPLAYED, Block, past_depth
from jaxdelay.engines._link import Taps
from jaxdelay.engines._plan import Parts, Plan
from jaxdelay.engines._step import Carry, Taken
from jaxdelay.engines.fused._backend import Backend
from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused._forward import Forward
from jaxdelay.engines.fused._machine import Arguments, Machine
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
        if plan.spike_links:
            raise UnavailableError("no spikes yet")
        backend = backend_for(platform)
        self._plan, self._forward = plan, Forward(plan, carry, block)
        wiring = Wiring(
            plan.links, self._forward.lines, self._forward.nodes, past_depth(block.past)
        )
        self._machine = Machine(backend, self._forward.program, wiring)

    def bytes_per_step(self) -> int:
        program = self._forward.program
        sums = (len(program.fractions) + 1) * program.lines * program.channels
        return program.dtype.itemsize * self._forward.nodes * (program.carry + 4 * sums)

    def run(self, carry: Carry, block: Block) -> tuple[Carry, Taken]:
        plan, machine = self._plan, self._machine
        if not machine.program.pair_terms:
            return self._run(machine.run_reversibly, plan.parts, plan.taps, carry, block)

        # The reverse of a pairwise sum is no sum of the same kind, so plain JAX differentiates it.
        def plainly(parts: Parts, taps: dict[str, Taps], *args: Any) -> tuple[Carry, Taken]:
            return XlaEngine(dataclasses.replace(plan, parts=parts, taps=taps)).run(*args)

        run = jax.custom_jvp(functools.partial(self._run, machine.run))
        run.defjvp(functools.partial(jax.jvp, plainly))
        return run(plan.parts, plan.taps, carry, block)

    def _run(
        self, call: Any, parts: Parts, taps: dict[str, Taps], carry: Carry, block: Block
    ) -> tuple[Carry, Taken]:
        forward, wiring = self._forward, self._machine.wiring
        joined = wiring.join(taps, forward.program.taps)
        args = Arguments(*forward.arguments(parts, carry, block), forward.schedule(block), joined)
        return forward.results(*call(args, forward.output_rows(block), wiring.depth - REPLAYED))
