"""Arrays, checks, errors, progress and hardware. Nothing here knows of networks."""

from jaxdelay._base._compensated import add_compensated, advance_compensated, error_of
from jaxdelay._base._hardware import default_device, host_bytes, usable_cores
from jaxdelay._base._labels import Labels
from jaxdelay._base._memory import Need, check_fits, float_bytes, in_words
from jaxdelay._base._programs import by_shape, compiled
from jaxdelay._base._progress import progress_bar
from jaxdelay._base._settings import (
    check_between,
    check_scalars,
    flag_field,
    number_field,
    rechecked,
    time_field,
)
from jaxdelay._base._spreading import AXIS, check_mesh, devices_of, least, line_of, onto, spread
from jaxdelay._base._summary import Summary, counted, summarised, value_range
from jaxdelay._base._tracing import TracedConstantError, arguments_read, fingerprint
from jaxdelay._base._values import (
    Module,
    Numbers,
    PlainModule,
    array_module,
    as_count,
    as_node_values,
    as_numbers,
    as_time,
    assembled,
    is_traced,
    on_host,
    parameter_names,
    replace,
    unknown,
    whole_steps,
    with_node_parameters,
)

__all__ = [
    "AXIS",
    "Labels",
    "Module",
    "Need",
    "Numbers",
    "PlainModule",
    "Summary",
    "TracedConstantError",
    "add_compensated",
    "advance_compensated",
    "arguments_read",
    "array_module",
    "as_count",
    "as_node_values",
    "as_numbers",
    "as_time",
    "assembled",
    "by_shape",
    "check_between",
    "check_fits",
    "check_mesh",
    "check_scalars",
    "compiled",
    "counted",
    "default_device",
    "devices_of",
    "error_of",
    "fingerprint",
    "flag_field",
    "float_bytes",
    "host_bytes",
    "in_words",
    "is_traced",
    "least",
    "line_of",
    "number_field",
    "on_host",
    "onto",
    "parameter_names",
    "progress_bar",
    "rechecked",
    "replace",
    "spread",
    "summarised",
    "time_field",
    "unknown",
    "usable_cores",
    "value_range",
    "whole_steps",
    "with_node_parameters",
]
