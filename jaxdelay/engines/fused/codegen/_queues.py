"""Prints the spike queues of a program, for `kernels/*/spikes.h`."""

from jaxdelay.engines.fused.codegen._printer import Printer, print_visitor
from jaxdelay.engines.fused.program._program import Program
from jaxdelay.engines.fused.program._queues import QUEUE_BUFFERS


def print_queues(printer: Printer, program: Program) -> str:
    """A type for each queue, and `each_queue`. The types of the groups come before them."""
    text = ""
    for index, queue in enumerate(program.queues):
        earlier = sum(other.target == queue.target for other in program.queues[:index])
        constants = {"INDEX": index, "BUFFERS": printer.take_buffers(QUEUE_BUFFERS)}
        body = (
            f"  typedef Group{queue.source} Source;\n  typedef Group{queue.target} Target;\n"
            f"  static constexpr int DUE = Target::DUE + {earlier};\n"
        )
        constants["IS_EARLY"] = queue.is_early
        text += printer.struct(f"Queue{index}", constants, {"slots": queue.slots}, body)
    return text + print_visitor("each_queue", [f"Queue{k}" for k in range(len(program.queues))])
