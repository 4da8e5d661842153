"""Traces the user's function for each network of a sweep, and evaluates it in batches."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, final

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxdelay import tuning
from jaxdelay._base import AXIS, inputs_read, plain_refusals
from jaxdelay.lowering import draws_of
from jaxdelay.network import Network
from jaxdelay.simulation import Study
from jaxdelay.store import Job, nudged
from jaxdelay.sweeping._batches import compile_batch
from jaxdelay.sweeping._compiler import Compiler
from jaxdelay.sweeping._measures import Layout, Scoring, split
from jaxdelay.sweeping._space import Space
from jaxdelay.sweeping._ties import Sides, Ties, off_ties


class Batch(NamedTuple):
    """What `fn` returned, as [run, ...] arrays, and which of the runs diverged."""

    arrays: list[np.ndarray]
    diverged: np.ndarray


@final
class Runs:
    """`fn` is traced once for each network, here, and never again for another size of batch.

    Attributes:
        layouts: The labels of what one run gives.
        outputs: Its shapes and types.
    """

    def __init__(
        self,
        fn: Callable[..., PyTree],
        space: Space,
        max_delays: Mapping[str, float],
        key: PRNGKeyArray | None,
        share_noise: bool,
        scoring: Scoring | None,
        mesh: Mesh | None,
    ) -> None:
        self._fn, self._space, self._max_delays = fn, space, max_delays
        self._key, self._share_noise, self._scoring = key, share_noise, scoring
        self._mesh = mesh
        self._compiler = Compiler(is_shared=len(space.nets) > 1)
        self._example = jax.tree.map(lambda x: x[0], self._arguments(np.zeros(1, int)))
        self.layouts: list[Layout] = []
        self.outputs: list[jax.ShapeDtypeStruct] = []
        study = Study()
        self._compiled: dict[int, tuple[Callable[..., Batch], int]] = {}
        self._traced = [self._trace(study, index) for index in range(len(space.nets))]

    def job(self) -> Job:
        """What a store of the results belongs to."""
        space, study = self._space, Study(is_reference=True)

        def applied(values: tuning.Values) -> PyTree:
            results = [tuning.tuned(net, values, space.apply) for net in space.nets]
            return [x for x in jax.tree.leaves(results) if isinstance(x, jax.core.Tracer)]

        def measured(*args: PyTree) -> PyTree:
            # The sides of ties follow from the values, and so tell no jobs apart.
            args = *args, {}
            results = [self._measure(index, *args) for index in range(len(space.nets))]
            return [[{str(x.name): a} for a, x in zip(*pair, strict=True)] for pair in results]

        settings: dict[str, PyTree] = {
            "grid": [pair for pair in space.axes.items() if pair[0] != "point"],
            "points": space.axes.get("point"),
            "repeats": space.repeats,
            "key": self._key,
            "share_noise": self._share_noise,
        }
        settings |= {} if space.names is None else {"net's names": list(map(str, space.names))}
        settings |= {} if self._scoring is None else {"data": self._scoring.identity}
        programs = {} if space.apply is None else {"apply": study.trace(applied, space.at(0))}
        programs["fn"] = study.trace(measured, self._key, *self._example)
        return Job(space.nets, settings, {}, programs)

    def compile(
        self, network: int, size: int | None, usual: int | None
    ) -> tuple[Callable[..., Batch], int]:
        """A function from the numbers of a network's runs to their batch, and how many it takes.

        The sizes are those of `compile_batch`.
        """
        if network not in self._compiled:
            self._compiled = {network: self._compile(network, size, usual)}
        return self._compiled[network]

    def _compile(
        self, network: int, size: int | None, usual: int | None
    ) -> tuple[Callable[..., Batch], int]:
        constants: list[Array] = []
        mesh, traced = self._mesh, self._traced[network]
        ties = Ties(self._space.nets[network], self._space)

        def one_run(*args: PyTree) -> list[Array]:
            return jax.core.eval_jaxpr(traced.jaxpr, traced.consts, *jax.tree.leaves(args))

        def lower(size: int) -> jax.stages.Lowered:
            args = self._key, *self._arguments(np.zeros(size, int)), ties.blank(size)
            lowered, constants[:] = self._compiler.lower(tuning.batched(one_run, mesh), *args)
            return lowered

        program, size = compile_batch(lower, self._space.runs_per_network, size, usual, mesh)

        def evaluate(runs: np.ndarray, nudge: float = 0.0) -> Batch:
            args = self._arguments(np.pad(runs, (0, size - len(runs)), "edge"))
            with plain_refusals():
                results = program(constants, self._key, *nudged(args, nudge), ties.sides(args[0]))
                *arrays, diverged = (np.asarray(x)[: len(runs)] for x in results)
            return Batch(arrays, diverged)

        return evaluate, size

    def _arguments(self, runs: np.ndarray) -> tuple[tuning.Values, np.ndarray, np.ndarray]:
        point, repeat = np.divmod(runs, self._space.repeats or 1)
        return self._space.at(point), point.astype(np.uint32), repeat.astype(np.uint32)

    def _measure(
        self,
        index: int,
        key: PRNGKeyArray | None,
        values: tuning.Values,
        point: Array,
        repeat: Array,
        sides: Sides,
    ) -> tuple[list[Array], list[Layout]]:
        space = self._space
        key = tuning.noise_key(
            key, None if self._share_noise else point, repeat if space.repeats else None
        )
        tuned = tuning.tuned(space.nets[index], values, space.apply, self._max_delays)
        result = self._fn(off_ties(tuned, sides), key)
        taken = {*space.sizes, *values}
        return split(result, taken) if self._scoring is None else self._scoring.split(result, taken)

    def _trace(self, study: Study, index: int) -> ClosedJaxpr:
        layouts: list[Layout] = []

        def arrays(*args: PyTree) -> list[Array]:
            found, layouts[:] = self._measure(index, *args)
            return found

        def one_run(*args: PyTree) -> tuple[list[Array], Array]:
            return tuning.with_divergence(study, functools.partial(arrays, *args))

        axes = [] if self._mesh is None else [(AXIS, self._mesh.size)]
        trace = jax.make_jaxpr(one_run, axis_env=axes, return_shape=True)
        sides = Ties(self._space.nets[index], self._space).blank()
        traced, (shapes, _) = trace(*(args := (self._key, *self._example, sides)))
        is_repeated = (self._space.repeats or 1) > 1 and _is_random(self._space.nets[index])
        if is_repeated and not inputs_read(traced.jaxpr, args)[0]:
            raise ValueError(
                "`fn` does not use its key, so all `repeats` would have one noise. Pass the key "
                "on, also beside a state, as in `simulate(net, duration, state=state, key=key)`."
            )
        if index == 0:
            self.layouts, self.outputs = layouts, shapes
        elif _types(shapes) != _types(self.outputs) or not all(
            map(Layout.equals, layouts, self.layouts)
        ):
            assert self._space.names is not None
            raise ValueError(
                f"`fn` returns other names, shapes or labels for the network "
                f"{self._space.names[index]!r} than for {self._space.names[0]!r}. Have it return "
                "plain arrays of one shape, or sweep those networks one by one."
            )
        return traced


def _is_random(net: Network) -> bool:
    nodes, edges = net.populations.values(), net.projections.values()
    has_noise = any(x._noise_by_variable() or getattr(x.model, "is_random", False) for x in nodes)
    return has_noise or any(draws_of(type(x.coupling)) for x in edges)


def _types(shapes: Sequence[jax.ShapeDtypeStruct]) -> list[tuple[tuple[int, ...], np.dtype]]:
    return [(item.shape, item.dtype) for item in shapes]
