"""Each module here is a `Peer`, and raises `ImportError` if its simulator is not installed."""

import importlib
import pkgutil
from collections.abc import Iterable
from typing import Protocol

from benchmarks.workload import Contender, Setting, Workload


class Peer(Protocol):
    VERSION: str

    def contenders(self, workload: Workload, setting: Setting) -> Iterable[Contender]:
        """A contender for each variant worth trying, or none for a workload that it cannot do."""


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def load(name: str) -> Peer:
    return importlib.import_module(f"{__name__}.{name}")
