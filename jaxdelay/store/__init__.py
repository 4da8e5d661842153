"""Files that hold networks, states and the progress of long jobs."""

from jaxdelay.store._checkpoint import Checkpoint
from jaxdelay.store._job import Job, Program
from jaxdelay.store._journal import Journal, check_disk, check_one_writer
from jaxdelay.store._netcdf import Coordinates, Variable, check_variables
from jaxdelay.store._replay import nudged
from jaxdelay.store._saving import load, save
from jaxdelay.store._states import state_as_data, state_from_data
from jaxdelay.store._version_1 import state_of_a_run

__all__ = [
    "Checkpoint",
    "Coordinates",
    "Job",
    "Journal",
    "Program",
    "Variable",
    "check_disk",
    "check_one_writer",
    "check_variables",
    "load",
    "nudged",
    "save",
    "state_as_data",
    "state_from_data",
    "state_of_a_run",
]
