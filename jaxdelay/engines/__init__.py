"""Runs plans. `_step` defines a step, an engine supplies its sums, and `_loop` takes blocks."""

from jaxdelay.engines._advance import EngineBlocks
from jaxdelay.engines._carry import Example, Feeds
from jaxdelay.engines._choice import EngineName
from jaxdelay.engines._engine import Engine
from jaxdelay.engines._fields import add_fields
from jaxdelay.engines._gradient_engine import (
    differentiated_as,
    differentiated_by,
    is_differentiated,
)
from jaxdelay.engines._job import Job, Prepared, as_opaque, engines_for, is_tracing, prepare
from jaxdelay.engines._loop import (
    Blocks,
    Records,
    Span,
    after_transient,
    even_length,
    rows_of,
    run_span,
)
from jaxdelay.engines._resting import with_resting_inputs
from jaxdelay.engines._signals import quantities
from jaxdelay.engines.fused import FusedEngine

__all__ = [
    "Blocks",
    "Engine",
    "EngineBlocks",
    "EngineName",
    "Example",
    "Feeds",
    "FusedEngine",
    "Job",
    "Prepared",
    "Records",
    "Span",
    "add_fields",
    "after_transient",
    "as_opaque",
    "differentiated_as",
    "differentiated_by",
    "engines_for",
    "even_length",
    "is_differentiated",
    "is_tracing",
    "prepare",
    "quantities",
    "rows_of",
    "run_span",
    "with_resting_inputs",
]
