"""A rate network as a delay differential equation, and its Jacobians."""

from collections.abc import Callable, Mapping
from typing import final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxdelay._base import Numbers, arguments_read, array_module, replace
from jaxdelay.couplings import AbstractCoupling, AbstractPairwiseCoupling, Wire, acting_on
from jaxdelay.linear._filters import mean_force
from jaxdelay.linear._matrix import DelayMatrix
from jaxdelay.lowering import Nodewise, split_delays
from jaxdelay.models import AbstractModel
from jaxdelay.network import Network, confine, longest_lag

Values = dict[str, Array]
Variables = dict[str, Values]
Vector = Float[Array, " state"]
# A function of one node's model, its variables, and all that is added into it.
Measure = Callable[[AbstractModel, Values, Values], Array]


def slopes(model: AbstractModel, state: Values, added: Values) -> Array:
    """The derivative of each variable. What is added onto a variable joins its derivative."""
    drift = model.drift(state, _inputs(model, added))
    return jnp.stack([drift[name] + added.get(name, 0.0) for name in model.variables])


def quantities(*names: str) -> Measure:
    """Reads some variables, inputs or derived quantities."""

    def read(model: AbstractModel, state: Values, added: Values) -> Array:
        known = state | (inputs := _inputs(model, added))
        if not set(names) <= set(known):
            known |= model.derived(state, inputs)
        return jnp.stack([known[name] for name in names])

    return read


def holding(jacobian: DelayMatrix, is_held: Bool[Array, " state"]) -> DelayMatrix:
    """The Jacobian in which a variable that is held at a bound just decays, and hears nothing."""
    decays = jnp.where(np.arange(len(jacobian.rows)) < len(is_held), -1.0, 0.0)
    return replace(jacobian, values=jnp.where(is_held[jacobian.rows], decays, jacobian.values))


def _inputs(model: AbstractModel, added: Values) -> Values:
    return {name: added.get(name, jnp.zeros(())) for name in model.inputs}


@final
class Equations:
    """The equations of a network whose past is constant, for one vector of all its variables.

    Attributes:
        places: For each population, where its variables lie in the vector, as [variable, node].
        nodes: For each entry of the vector, a number that the entries of one node share.
    """

    def __init__(self, net: Network) -> None:
        self.net, self.size = net, 0
        self.places: dict[str, np.ndarray] = {}
        for owner, population in sorted(net.populations.items()):
            count = len(population.model.variables) * population.size
            self.places[owner] = self.size + np.arange(count).reshape(-1, population.size)
            self.size += count
        self.nodes = np.concatenate([np.tile(at[0], len(at)) for at in self.places.values()])
        self._models = {o: Nodewise.of(p.model, p.size) for o, p in net.populations.items()}

    def vector(self, variables: Mapping[str, Mapping[str, Array]]) -> Vector:
        """The variables of a state, in one vector."""
        rows = [variables[owner][name] for owner in self.places for name in self.names(owner)]
        return jnp.concatenate(rows).astype(float)

    def variables(self, x: Vector) -> Variables:
        """The reverse of `vector`."""
        return {owner: self._named(owner, self._block(owner, x)) for owner in self.places}

    def names(self, owner: str) -> tuple[str, ...]:
        """The variables of a population."""
        return self.net.populations[owner].model.variables

    def noise(self, owner: str) -> list[tuple[str, Nodewise]]:
        """Each noise of a population, after the variable that it moves."""
        population = self.net.populations[owner]
        kinds = population._noise_by_variable().items()
        return [
            (name.partition(".")[0], Nodewise.of(kind, population.size)) for name, kind in kinds
        ]

    def confined(self, x: Vector, *, wrap: bool) -> Vector:
        """`x` within the models' bounds."""
        confined = self.variables(x)
        for owner, values in confined.items():
            model = self.net.populations[owner].model
            confined[owner] = {v: confine(model, v, values[v], wrap=wrap) for v in values}
        return self.vector(confined)

    def is_blocked(self, x: Vector, direction: Vector | float) -> Bool[Array, " state"]:
        """Whether a bound keeps each variable from moving in the sign of `direction`."""
        beyond = x + jnp.sign(direction) * (1 + abs(x))
        return (direction != 0) & (self.confined(beyond, wrap=False) == x)

    def drift(self, x: Vector) -> tuple[Vector, Bool[Array, " state"]]:
        """The derivative of each variable, and whether it pushes against a bound."""
        drift = jnp.concatenate([self.measure(slopes, owner, x).ravel() for owner in self.places])
        return drift, self.is_blocked(x, drift)

    def jacobian(self, x: Vector) -> DelayMatrix:
        """The Jacobian of `drift`. Its first entries are the diagonal's, with 0 for `holding`."""
        each, zeros = np.arange(self.size), np.zeros(self.size)
        blocks: list[tuple[Numbers, ...]] = [(each, each, zeros, zeros)]
        for owner, places in self.places.items():
            for rows, columns, values, delays in self._blocks(slopes, owner, x):
                blocks.append((rows + places[0, 0], columns, values, delays))
        return DelayMatrix.of(blocks, (self.size, self.size))

    def sensitivity(self, owner: str, quantity: str, x: Vector) -> tuple[DelayMatrix, bool]:
        """The Jacobian of one quantity of a population, and whether it reads any edge."""
        blocks = self._blocks(quantities(quantity), owner, x)
        return DelayMatrix.of(blocks, (self._models[owner].size, self.size)), len(blocks) > 1

    def measure(self, what: Measure, owner: str, x: Vector, added: Values | None = None) -> Array:
        """`what` for each node of a population, as [result, node]."""
        return self._measure(what, owner, *self._seen(owner, x), added or {})

    def _block(self, owner: str, x: Vector) -> Float[Array, "variable node"]:
        places = self.places[owner]
        return x[places[0, 0] : places[-1, -1] + 1].reshape(places.shape)

    def _named(self, owner: str, block: Array) -> Values:
        return dict(zip(self.names(owner), block, strict=True))

    def _heard(self, name: str) -> np.ndarray:
        """The places of what each edge of a projection reads, as [variable, edge]."""
        route = self.net._routes[name]
        read = [self.names(route.source).index(variable) for variable in route.remembers]
        return self.places[route.source][read][:, self.net.projections[name].edges.sources]

    def _seen(self, owner: str, x: Vector) -> tuple[Array, Values]:
        """A population's own variables, and those at the far end of each edge into it."""
        incoming = [name for name, route in self.net._routes.items() if route.target == owner]
        return self._block(owner, x), {name: x[self._heard(name)] for name in incoming}

    def _measure(self, what: Measure, owner: str, own: Array, far: Values, added: Values) -> Array:
        state = self._named(owner, own)
        terms = list(added.items())
        terms += [(name, kind.map(mean_force, state[name])) for name, kind in self.noise(owner)]
        for name, sources in far.items():
            feeds = self.net._routes[name].feeds
            terms += zip(feeds, self._coupled(name, state, sources), strict=True)
        totals: Values = {}
        for name, term in terms:
            totals[name] = totals.get(name, 0.0) + term
        return self._models[owner].map(what, state, totals).T

    def _coupled(self, name: str, state: Values, far: Array) -> list[Array]:
        """What a projection adds into each of the inputs that it feeds."""
        route, projection = self.net._routes[name], self.net.projections[name]
        edges, size = projection.edges, self._models[route.target].size
        unread = dict.fromkeys(self.names(route.source), jnp.zeros(far.shape[1]))
        sources = unread | dict(zip(route.remembers, far, strict=True))
        senders = self._models[route.source].pick(jnp.asarray(edges.sources))
        sent = senders.map(quantities(*route.reads), sources, {})
        own = self._models[route.target].map(quantities(*route.compares), state, {})
        acting = acting_on(projection.coupling, self.net.populations[route.target].model)
        coupling, inputs = Nodewise.of(acting, size), []
        for source, target in zip(sent.T, own.T, strict=True):
            terms = coupling.pick(jnp.asarray(edges.targets)).map(
                _term, source, target[edges.targets]
            )
            sums = jax.tree.map(
                lambda term: jax.ops.segment_sum(edges.weights * term, edges.targets, size), terms
            )
            inputs.append(coupling.map(_finish, sums, target))
        return inputs

    def _blocks(self, what: Measure, owner: str, x: Vector) -> list[list[Array]]:
        """The entries of the Jacobian of `what`: those within a node, then each projection's.

        A node's variables and an edge each act on a single node, so the gradient of the sum over
        nodes holds every entry apart.
        """

        def summed(own: Array, far: Values) -> Array:
            return self._measure(what, owner, own, far, {}).sum(axis=1)

        def block(values: Array, columns: Numbers, targets: Numbers, delays: Numbers) -> list:
            rows = size * np.arange(len(values))[:, None, None] + targets
            return [
                array_module(a).broadcast_to(a, values.shape)
                for a in (rows, columns, values, delays)
            ]

        seen, size = self._seen(owner, x), self._models[owner].size
        by_own, by_far = jax.jacrev(summed, (0, 1))(*seen)
        blocks = [block(by_own, self.places[owner], np.arange(size), jnp.zeros(()))]
        for name, is_read in arguments_read(summed, *seen)[1].items():
            projection = self.net.projections[name]
            delays = projection.edges.delays
            if projection.interpolation == "nearest":
                dt, most = self.net.dt, longest_lag(projection.max_delay, self.net.dt)
                delays = split_delays(delays, dt, "nearest", most).steps * dt
            if isinstance(projection.coupling, Wire):
                # It holds the value that is due at the end of a step through all of that step.
                delays = delays - self.net.dt / 2
            if is_read:
                blocks.append(
                    block(by_far[name], self._heard(name), projection.edges.targets, delays)
                )
        return blocks


def _term(coupling: AbstractCoupling | AbstractPairwiseCoupling, far: Array, own: Array) -> Array:
    return coupling.send(far) if isinstance(coupling, AbstractCoupling) else coupling.pre(far, own)


def _finish(
    coupling: AbstractCoupling | AbstractPairwiseCoupling, sums: Array, own: Array
) -> Array:
    if isinstance(coupling, AbstractCoupling):
        return coupling.receive(sums, own)
    return coupling.post(sums)
