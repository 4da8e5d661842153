"""Tells one job from another, by digests of its data and of its traced programs."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import final

import equinox as eqx
import jax
import numpy as np
from jax.extend.core import ClosedJaxpr
from jaxtyping import PyTree

from jaxdelay._base import callbacks, fingerprint, usable_cores
from jaxdelay.models import Epileptor
from jaxdelay.monitors import Bold
from jaxdelay.network import Network

# For each argument of a job its digest, and the setting within which that digest is repeatable.
Digests = dict[str, list[str]]
# A traced function, and the shapes of its results.
Program = tuple[ClosedJaxpr, PyTree]

_LEFT = "It is left as it is. Pass another `store`, or delete this one to start afresh."


@final
@dataclasses.dataclass(frozen=True)
class Job:
    """What a store belongs to.

    Attributes:
        nets: Its networks.
        settings: Numbers, strings and arrays in dicts, lists and tuples, by the argument's name.
            Their digests are the same in every release.
        arrays: Pytrees, such as a state, whose layout may change between releases.
        programs: The user's functions. What they compute counts, with all constants, but neither
            their names nor their wording. Each version of JAX traces them in its own way.
    """

    nets: Sequence[Network]
    settings: Mapping[str, PyTree]
    arrays: Mapping[str, PyTree]
    programs: Mapping[str, Program]

    @functools.cached_property
    def digests(self) -> Digests:
        """What a store keeps of the job."""
        precision = {"precision": jax.dtypes.canonicalize_dtype(float).name}
        found = {name: [_digest(x), ""] for name, x in {**precision, **self.settings}.items()}
        for name, tree in {"net": self.nets, **self.arrays}.items():
            found[name] = [_digest(_by_path(eqx.filter(tree, eqx.is_array_like))), _release()]
        for name, (program, shapes) in self.programs.items():
            found[name] = [_digest([fingerprint(program), list(_by_path(shapes))]), _tracer()]
        return found

    def recognises(self, path: Path, stored: Digests) -> bool:
        """Whether the store is surely this job's. If it is surely another's, that is an error.

        Where the digests cannot tell, the caller runs some of the stored work again.
        """
        is_sure = not any(any(callbacks(program)) for program, _ in self.programs.values())
        earlier = _from_version_1(stored) if _is_version_1(stored) else stored
        for name, (digest, setting) in self.digests.items():
            old_digest, old_setting = earlier.get(name, (None, None))
            if digest != old_digest and setting == old_setting:
                raise ValueError(
                    f"{path} belongs to another job, which differs in `{name}`. "
                    f"{self.old_defaults(stored)}{_LEFT}"
                )
            is_sure &= digest == old_digest
        return is_sure

    def mismatch(self, path: Path, stored: Digests) -> ValueError:
        """The error for a store whose work came out otherwise when it was done again."""
        return ValueError(
            f"{path} belongs to another job: some of its work was done again, and gave other "
            f"results. {self.old_defaults(stored)}{_LEFT}"
        )

    def old_defaults(self, stored: Digests) -> str:
        """What to pass for the defaults that have changed since the store was written, if any."""
        old = sorted({advice for net in self.nets for advice in _defaults_of_version_1(net)})
        if not old or not _is_version_1(stored):
            return ""
        return f"Release 0.1.0 wrote it, with other defaults. To go on, pass {' and '.join(old)}. "


def _defaults_of_version_1(net: Network) -> Iterator[str]:
    """The old values of the defaults that `net` has, and that have changed since."""
    parts = jax.tree.leaves(net.monitors, is_leaf=lambda x: isinstance(x, Bold))
    for monitor in parts:
        if isinstance(monitor, Bold) and np.allclose(monitor.tau_f, 1 / 0.41, rtol=1e-2):
            yield "`Bold(tau_f=1.44)`"
    for population in net.populations.values():
        ontos = [stimulus.onto for stimulus in population.stimuli.values()]
        if isinstance(population.model, Epileptor) and "x1" in ontos:
            yield "`onto='drive_x1'` for the stimulus"
    steps = [population.model.default_dt for population in net.populations.values()]
    if net.dt < 0.1 and math.isclose(net.dt, min(steps)):
        yield "`dt=0.1`"


def _is_version_1(stored: Digests) -> bool:
    return len(stored["precision"]) == 3


def _from_version_1(stored: Digests) -> Digests:
    """Version 1 has the same digests for settings, and others that follow Python's bytecode."""
    found = {name: [digests[0], ""] for name, digests in stored.items() if name != "data"}
    return found | {"precision": [_digest(stored["precision"][0]), ""]}


def _by_path(tree: PyTree) -> dict[str, PyTree]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _digest(value: PyTree) -> str:
    digest = hashlib.sha256()

    def add(value: PyTree) -> None:
        parts = []
        if eqx.is_array(value):
            is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
            array = np.asarray(jax.random.key_data(value) if is_key else value)
            digest.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
            label = f"{array.dtype}{array.shape}"
        elif isinstance(value, Mapping):
            label, parts = "mapping", sorted(value.items(), key=lambda pair: str(pair[0]))
        elif isinstance(value, list | tuple):
            label, parts = "sequence", list(value)
        else:
            label = repr(value)
        digest.update(f"{label}({len(parts)})".encode())
        for part in parts:
            add(part)

    add(value)
    return digest.hexdigest()


@functools.cache
def _release() -> str:
    """A digest of the library's source, since a checkout changes without a new version number."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return f"jaxdelay {hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()[:16]}"


@functools.cache
def _tracer() -> str:
    """All that shapes a traced program. The xla engine groups a batch by the number of cores."""
    versions = [f"{name} {metadata.version(name)}" for name in ("jax", "equinox", "optax", "numpy")]
    return ", ".join([_release(), *versions, f"{usable_cores()} cores"])
