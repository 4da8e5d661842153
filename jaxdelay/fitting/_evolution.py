"""A search that needs no gradient."""

import dataclasses
import math
import numbers
from typing import final

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import Need, as_count, check_fits
from jaxdelay.fitting._history import History, running
from jaxdelay.fitting._objective import Evaluation, Objective
from jaxdelay.fitting._problem import Member, Offsets, Problem
from jaxdelay.simulation import Study
from jaxdelay.store import Program
from jaxdelay.tuning import take

# The search keeps about so many matrices with a row and a column for each number that it moves.
_MATRICES = 8
# Offsets that are closer than this have converged, and the covariance would soon underflow.
_CONVERGED = 1e-12
# Offsets beyond this have run away, and the covariance would soon overflow.
_RUNAWAY = 1e30


@final
@dataclasses.dataclass(frozen=True)
class CMAES:
    """An `optimizer` for `fit` that needs no gradient: the covariance matrix adaptation evolution
    strategy (Hansen and Ostermeier 2001, Evolutionary Computation 9:159).

    It suits chaotic runs and losses that count or round, with up to a few hundred free numbers.
    Each step draws a generation from a normal distribution of offsets, runs it as one batch with
    the same noise, and moves the distribution towards the members with the lowest losses. Members
    that diverge, or whose values cannot be simulated, rank last.

    Attributes:
        population: The members of a generation, 4 or more. By default 4 + 3 ln(n) for n free
            numbers, and at least 16. More find their way better on a rough or noisy loss.
        sigma: The standard deviation of the first generation's offsets. 0.5 is a factor of 1.6
            under `Positive`, an eighth of the range amid an `Interval`, and 0.5 in the quantity's
            own units under `Unbounded`.
    """

    population: int | None = None
    sigma: float = 0.5

    def __post_init__(self) -> None:
        if self.population is not None:
            as_count("population", self.population, minimum=4)
        if not isinstance(self.sigma, numbers.Real) or not 0 < self.sigma < math.inf:
            raise ValueError(f"`sigma` is {self.sigma!r}. Pass one number above 0, such as 0.5.")

    def _population(self, problem: Problem) -> int:
        return int(self.population or max(4 + 3 * math.log(problem.is_free.sum()), 16))


@final
class _Distribution:
    """One network's search. It keeps what it was told, from which a store builds it again."""

    def __init__(self, mean: np.ndarray, sigma: float, population: int) -> None:
        import cmaes

        self.cma = cmaes.CMA(mean, sigma, population_size=population)
        # For each generation and member, its free numbers and then its loss.
        self.told = np.zeros((0, population, len(mean) + 1))

    def ask(self, random: np.random.Generator) -> np.ndarray:
        self.cma.reseed_rng(int(random.integers(2**32)))
        return np.array([self.cma.ask() for _ in range(self.cma.population_size)])

    def tell(self, generations: np.ndarray) -> None:
        for rows in generations:
            self.cma.tell([(row[:-1], row[-1]) for row in rows])
        self.told = np.concatenate([self.told, generations])


@final
class Evolution:
    """See `Search`. Its state is a distribution for each network."""

    def __init__(self, objective: Objective, settings: CMAES) -> None:
        self._objective, self._problem = objective, (problem := objective.problem)
        self._sigma, self._population = float(settings.sigma), settings._population(problem)
        count = int(problem.is_free.sum())
        size = _MATRICES * 8 * count**2 * len(problem.first)
        remedy = "Free fewer, or fit by gradient descent."
        check_fits([Need(size, f"CMA-ES on {count} numbers", remedy)], on_host=True)
        self._evaluate = objective.compiled(objective.of_population)
        self._reach = objective.compiled(
            lambda _, member, offsets: jax.vmap(problem.reach, (0, None))(offsets, member)
        )

    def start(self, offsets: Offsets) -> list[_Distribution]:
        means = [
            self._problem.free_numbers(take(offsets, i)) for i in range(len(self._problem.first))
        ]
        return [_Distribution(mean, self._sigma, self._population) for mean in means]

    def step(
        self, step: int, data: PyTree, state: list[_Distribution], histories: list[History]
    ) -> list[_Distribution]:
        # The shuffling of mini-batches draws with one number, so these draws take two.
        drawn = np.array([item.ask(self._objective.noise.random(step, 1)) for item in state])
        offsets = self._problem.offsets(drawn)
        usable = self._usable(offsets, histories, self._population)
        found = jax.device_get(self._evaluate(step, offsets, data))
        losses = np.where(usable & np.isfinite(found.loss), found.loss, np.inf)
        moving = []
        for index, history in running(histories).items():
            best, generation = int(losses[index].argmin()), take(found, index)
            if abs(drawn[index]).max() > _RUNAWAY:
                history.fail(("out-of-range", f"The search has run away by step {step}."))
            elif losses[index, best] == np.inf:
                self._skip(step, history, generation.of(best), generation.diverged.any())
            else:
                history.record(generation.of(best), member := take(take(offsets, index), best))
                history.offsets, history.without_gradient = member, set()
                if np.ptp(drawn[index], axis=0).max() > _CONVERGED:
                    state[index].tell(np.column_stack([drawn[index], losses[index]])[None])
                # The mean is made of the better half, and is of use only if they all were.
                if np.isfinite(losses[index]).sum() >= self._population // 2:
                    moving.append(index)
        means = np.array([[item.cma.mean] * self._population for item in state])
        usable = self._usable(offsets := self._problem.offsets(means), histories, 1)
        for index in moving:
            if usable[index, 0]:
                histories[index].offsets = take(take(offsets, index), 0)
        return state

    def arrays(self, state: list[_Distribution]) -> list[np.ndarray]:
        return [item.told for item in state]

    def restored(self, state: list[_Distribution], arrays: list[np.ndarray]) -> list[_Distribution]:
        for item, generations in zip(state, arrays, strict=True):
            item.tell(generations)
        return state

    def programs(self, study: Study, member: Member, data: PyTree) -> dict[str, Program]:
        return {
            "optimizer": study.trace(lambda: (self._sigma, self._population)),
            "loss": study.trace(
                self._objective.training, np.uint32(0), member, self._problem.origin, data
            ),
        }

    def _usable(self, offsets: Offsets, histories: list[History], count: int) -> np.ndarray:
        """Which of the first `count` members can be simulated. The delay budget grows for them."""
        is_legal, longest = jax.device_get(self._reach(0, offsets))
        usable = np.zeros(is_legal.shape, bool)
        for index in running(histories):
            for member in range(count):
                at, delays = take(take((offsets, longest), index), member)
                if not self._problem.refusal(at, index, is_legal[index, member], delays):
                    self._problem.budget.grow(delays)
                    usable[index, member] = True
        return usable

    def _skip(self, step: int, history: History, found: Evaluation, diverged: bool) -> None:
        cause = ", and some diverged" if diverged else ""
        words = f"No member has usable values and a finite loss at step {step}{cause}."
        loss = np.inf if np.isfinite(found.loss) else found.loss
        history.skip(found._replace(loss=np.asarray(loss)), ("non-finite", words))
