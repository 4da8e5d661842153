"""The compiled parts of a fit: one step of the optimizer, and the validation loss."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxdelay._base import spread
from jaxdelay.fitting._problem import Member, Offsets, Problem
from jaxdelay.fitting._sharing import Sharing
from jaxdelay.tuning import noise_key

# No step has this number, so validation never sees the noise of training.
_VALIDATION = np.uint32(2**32 - 1)


class Noise(NamedTuple):
    """Where the keys of each step come from."""

    key: PRNGKeyArray | None
    repeats: int | None
    is_shared: bool

    def keys(self, step: Array | None) -> PRNGKeyArray | None:
        """One key, or one for each repeat. Shared noise ignores the step."""
        step = None if self.is_shared else step
        if self.key is None or self.repeats is None:
            return noise_key(self.key, step, None)
        return jax.vmap(lambda repeat: noise_key(self.key, step, repeat))(jnp.arange(self.repeats))


class Validation(NamedTuple):
    """A loss on held-out data, and the number of steps from one use of it to the next."""

    loss: Callable[..., Any]
    data: PyTree
    every: int


class Outcome(NamedTuple):
    """What a step found at its offsets, and where the optimizer would go from there.

    `is_legal` and `longest` are what `Problem.reach` says of `after`.
    """

    loss: Any
    metrics: dict[str, Any]
    gradient: Offsets
    after: Offsets
    is_legal: Any
    longest: dict[str, Any]


@final
class Descent:
    """Functions of arrays whose first axis runs over the networks.

    A mesh shares out the outermost batch that fills it: the networks, the repeats, or else the runs
    that the loss makes under `vmap`.
    """

    def __init__(
        self,
        problem: Problem,
        loss: Callable[..., Any],
        validation: Validation | None,
        optimizer: Any,
        noise: Noise,
        mesh: jax.sharding.Mesh | None,
    ) -> None:
        self._problem, self._loss, self.validation, self._noise = problem, loss, validation, noise
        self._for_networks = self._for_repeats = self.sharing = None
        if mesh is not None and len(problem.first) >= mesh.size:
            self._for_networks = mesh
        elif mesh is not None and (noise.repeats or 1) >= mesh.size:
            self._for_repeats = mesh
        elif mesh is not None:
            self.sharing = Sharing(mesh)
        self._optimizer = _as_optimizer(optimizer, list(problem.origin))
        self.retrace()

    def retrace(self) -> None:
        """Forgets what was compiled, since `max_delay` has changed."""
        self._step = jax.jit(functools.partial(self._for_each, self._step_one))
        self._validate = jax.jit(functools.partial(self._for_each, self._validate_one))

    def start(self, offsets: Offsets) -> PyTree:
        """The optimizer's first state."""
        return _strongly_typed(jax.vmap(self._optimizer.init)(offsets))

    def step(self, index: int, offsets: Offsets, state: PyTree, data: Any) -> tuple[Outcome, Any]:
        """The outcome on the host, and the optimizer's next state."""
        outcome, state = self._step(np.uint32(index), self._problem.members, offsets, state, data)
        return jax.device_get(outcome), state

    def validate(self, offsets: Offsets, data: Any) -> np.ndarray:
        """The validation loss, always with the same noise."""
        return np.asarray(self._validate(_VALIDATION, self._problem.members, offsets, data))

    def _for_each(self, function: Callable[..., Any], index: Array, *args: Any) -> Any:
        if len(self._problem.first) > 1:
            each = jax.vmap(function, (None, *[0] * len(args)))
            return spread(each, self._for_networks)(index, *args)
        function = functools.partial(function, index)
        # Under `vmap` even a batch of one would make each condition evaluate both its branches.
        return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], args)))

    def _step_one(
        self, index: Array, member: Member, offsets: Offsets, state: PyTree, data: Any
    ) -> tuple[Outcome, PyTree]:
        def evaluate(offsets: Offsets) -> tuple[Array, dict[str, Array]]:
            return self._evaluate(self._loss, offsets, member, self._noise.keys(index), data)

        (loss, metrics), gradient = jax.value_and_grad(evaluate, has_aux=True)(offsets)
        updates, state = self._optimizer.update(
            gradient, state, offsets, value=loss, grad=gradient, value_fn=lambda x: evaluate(x)[0]
        )
        after = jax.tree.map(lambda x, update: (x + update).astype(x.dtype), offsets, updates)
        outcome = Outcome(loss, metrics, gradient, after, *self._problem.reach(after, member))
        return outcome, _strongly_typed(state)

    def _validate_one(self, index: Array, member: Member, offsets: Offsets, data: Any) -> Array:
        assert self.validation is not None
        keys = self._noise._replace(is_shared=False).keys(index)
        return self._evaluate(self.validation.loss, offsets, member, keys, data)[0]

    def _evaluate(self, loss: Callable[..., Any], *args: Any) -> tuple[Array, dict[str, Array]]:
        def called(net: Any, *rest: Any) -> Any:
            return loss(net if self.sharing is None else self.sharing.placed(net), *rest)

        return self._problem.evaluate(called, *args, mesh=self._for_repeats)


def _strongly_typed(tree: PyTree) -> PyTree:
    """A state whose weak types turned strong in the first step would be compiled for twice."""
    return jax.tree.map(lambda x: x.astype(x.dtype) if getattr(x, "weak_type", False) else x, tree)


def _as_optimizer(optimizer: Any, names: list[str]) -> Any:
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
        raise TypeError(f"`optimizer` is {optimizer!r}. Pass one such as `optax.adam(0.05)`.")
    return optax.with_extra_args_support(optimizer)
