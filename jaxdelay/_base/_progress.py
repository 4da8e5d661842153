"""The progress bar of long runs, sweeps and fits."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_bar(name: str, total: int, unit: str, *, shown: bool, done: int = 0) -> "tqdm":
    """A bar on standard error, to use in a `with` statement."""
    from tqdm import tqdm

    return tqdm(desc=name, total=total, unit=unit, initial=done, disable=not shown)
