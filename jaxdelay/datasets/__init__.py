"""Human connectomes with resting-state fMRI, shipped with the library."""

from jaxdelay.datasets._subjects import SUBJECTS, Subject, load_subject

__all__ = ["SUBJECTS", "Subject", "load_subject"]
