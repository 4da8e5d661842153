"""Steps along the gradient, with an Optax optimizer."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxdelay._base import Numbers
from jaxdelay.fitting._faults import Fault, find_fault, norm, probe_for
from jaxdelay.fitting._history import History, offsets_of, running
from jaxdelay.fitting._objective import Evaluation, Objective
from jaxdelay.fitting._problem import Member, Offsets
from jaxdelay.simulation import Study
from jaxdelay.store import Program
from jaxdelay.tuning import stack, take

if TYPE_CHECKING:
    import optax


class _Move(NamedTuple):
    """Where the optimizer would go, and what `Problem.reach` says of that place."""

    gradient: Offsets
    after: Offsets
    is_legal: Array
    longest: dict[str, Array]


@final
class Descent:
    """See `Search`. Its state is the optimizer's, with a first axis for the networks."""

    def __init__(self, objective: Objective, optimizer: object) -> None:
        self._objective, self._problem = objective, objective.problem
        self._problem.check_gradients_exist()
        self._optimizer = _as_optimizer(optimizer, list(self._problem.origin))
        self._step = objective.compiled(self._step_one)

    def start(self, offsets: Offsets) -> PyTree:
        return _strongly_typed(jax.jit(jax.vmap(self._optimizer.init))(offsets))

    def step(self, step: int, data: PyTree, state: PyTree, histories: list[History]) -> PyTree:
        found, moves, next_state = self._step(step, offsets_of(histories), state, data)
        found, moves = jax.device_get((found, moves))
        outcomes = {index: (found.of(index), take(moves, index)) for index in running(histories)}
        moved = np.zeros(len(histories), bool)
        for index, fault in self._faults(step, data, state, histories, outcomes).items():
            history, (evaluation, move) = histories[index], outcomes[index]
            if fault is not None:
                history.skip(evaluation, fault)
                continue
            history.record(evaluation, history.offsets)
            history.without_gradient -= {
                name for name, part in move.gradient.items() if norm(part) or not evaluation.loss
            }
            if reason := self._problem.refusal(move.after, index, move.is_legal, move.longest):
                words = f"Step {step} leads to values that cannot be simulated. {reason}"
                history.fail(("out-of-range", words))
                continue
            history.offsets, moved[index] = move.after, True
            self._problem.budget.grow(move.longest)
        if moved.all():
            return next_state
        return jax.tree.map(
            lambda new, old: jnp.where(moved.reshape(-1, *[1] * (new.ndim - 1)), new, old),
            next_state,
            state,
        )

    def arrays(self, state: PyTree) -> list[Array]:
        return list(map(jnp.asarray, jax.tree.leaves(state)))

    def restored(self, state: PyTree, arrays: list[Array]) -> PyTree:
        return jax.tree.unflatten(jax.tree.structure(state), arrays)

    def programs(self, study: Study, member: Member, data: PyTree) -> dict[str, Program]:
        def update(gradient: Offsets, state: PyTree, offsets: Offsets, value: Array) -> PyTree:
            def stand_in(offsets: Offsets) -> Array:
                return jnp.asarray(sum(map(jnp.sum, jax.tree.leaves(offsets))))

            extra = {"value": value, "grad": gradient, "value_fn": stand_in}
            moved = self._optimizer.update(gradient, state, offsets, **extra)
            return self._optimizer.init(offsets), moved

        origin = self._problem.origin
        state = jax.eval_shape(self._optimizer.init, origin)
        return {
            "loss": study.trace(self._gradient, np.uint32(0), member, origin, data),
            "optimizer": study.trace(update, origin, state, origin, np.zeros(())),
        }

    def _gradient(
        self, step: Array, member: Member, offsets: Offsets, data: PyTree
    ) -> tuple[Offsets, Evaluation]:
        def evaluate(offsets: Offsets) -> tuple[Numbers, Evaluation]:
            found = self._objective.training(step, member, offsets, data)
            return found.loss, found

        return jax.grad(evaluate, has_aux=True)(offsets)

    def _step_one(
        self, step: Array, member: Member, offsets: Offsets, state: PyTree, data: PyTree
    ) -> tuple[Evaluation, _Move, PyTree]:
        def loss(offsets: Offsets) -> Numbers:
            return self._objective.training(step, member, offsets, data).loss

        gradient, found = self._gradient(step, member, offsets, data)
        updates, state = self._optimizer.update(
            gradient, state, offsets, value=found.loss, grad=gradient, value_fn=loss
        )
        after = jax.tree.map(lambda x, update: (x + update).astype(x.dtype), offsets, updates)
        move = _Move(gradient, after, *self._problem.reach(after, member))
        return found, move, _strongly_typed(state)

    def _faults(
        self,
        step: int,
        data: PyTree,
        state: PyTree,
        histories: list[History],
        outcomes: dict[int, tuple[Evaluation, _Move]],
    ) -> dict[int, Fault | None]:
        """Judges the outcomes. Gradients in doubt cost two more evaluations of the step."""
        probes = {}
        # With spikes the loss is a staircase, on which a short move proves nothing.
        if not any(item._is_spiking for item in self._problem.first[0].populations.values()):
            for index, (found, move) in outcomes.items():
                history = histories[index]
                length = norm(jax.tree.map(np.subtract, move.after, history.offsets))
                largest = max(history.largest, abs(float(found.loss)))
                if probe := probe_for(move.gradient, length, largest):
                    probes[index] = probe
        nearby = []
        if probes:
            shifts = stack([probes.get(i, self._problem.origin) for i in range(len(histories))])
            ends = (jax.tree.map(op, offsets_of(histories), shifts) for op in (np.add, np.subtract))
            nearby = [np.asarray(self._step(step, end, state, data)[0].loss) for end in ends]
        return {
            i: find_fault(step, found, move.gradient, probes.get(i), [side[i] for side in nearby])
            for i, (found, move) in outcomes.items()
        }


def _strongly_typed(tree: PyTree) -> PyTree:
    """A state whose weak types turned strong in the first step would be compiled for twice."""
    return jax.tree.map(lambda x: x.astype(x.dtype) if getattr(x, "weak_type", False) else x, tree)


def _as_optimizer(optimizer: object, names: list[str]) -> "optax.GradientTransformationExtraArgs":
    import optax

    if isinstance(optimizer, Mapping):
        if set(optimizer) != set(names):
            raise ValueError(
                f"`optimizer` has entries for {list(optimizer)}. Give one for each name in `free`: "
                f"{names}."
            )
        parts = {name: _as_optimizer(item, []) for name, item in optimizer.items()}
        return optax.partition(parts, {name: name for name in names})
    if optimizer is None:
        optimizer = optax.adam(0.05)
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise TypeError(
            f"`optimizer` is {optimizer!r}. Pass one such as `optax.adam(0.05)`, or one `CMAES()` "
            "for all of `free`."
        )
    return optax.with_extra_args_support(optimizer)
