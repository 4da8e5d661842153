"""The three subjects in `gw/`, whose README gives their source and licence."""

import dataclasses
from importlib import resources

import numpy as np

from jaxdelay.connectome import Connectome

SUBJECTS = ("NAP_001", "NAP_002", "NAP_007")


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    """One person's structural connectome and resting-state recording.

    Attributes:
        name: One of `SUBJECTS`.
        connectome: Streamline counts and tract lengths between the 94 regions of the AAL2 atlas.
            The counts run into the millions, so `normalise()` them before simulating.
        bold: The BOLD signal, [time, node], in scanner units and with its mean.
        repetition_time: The time between two rows of `bold`, in ms.
    """

    name: str
    connectome: Connectome
    bold: np.ndarray = dataclasses.field(repr=False)
    repetition_time: float


def load_subject(subject: str | int = 0) -> Subject:
    """Loads a subject by its name or its index in `SUBJECTS`.

    The data are the `gw` set of neurolib, under the MIT licence. Please cite Cakan, Jajcay and
    Obermayer (2021), doi:10.1007/s12559-021-09931-9. Neurolib states neither where they come
    from nor their repetition time; 2000 ms is the period at which it compares them with models.
    """
    if isinstance(subject, int | np.integer) and -len(SUBJECTS) <= subject < len(SUBJECTS):
        subject = SUBJECTS[subject]
    if subject not in SUBJECTS:
        raise ValueError(
            f"`subject` is {subject!r}. Pass one of {SUBJECTS}, or an index below {len(SUBJECTS)}."
        )
    folder = resources.files("jaxdelay.datasets") / "gw"
    labels = (folder / "labels.txt").read_text(encoding="utf-8").split()
    with (folder / f"{subject}.npz").open("rb") as file, np.load(file) as arrays:
        return Subject(
            name=str(subject),
            connectome=Connectome(arrays["weights"], arrays["lengths"], labels),
            bold=arrays["bold"].astype(np.float64),
            repetition_time=2000.0,
        )
