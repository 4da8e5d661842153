"""Every operation that the fused engine prints, through a model that only derives quantities."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.ad_checkpoint
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxdelay as jd
from jaxdelay.engines.fused.codegen import _indexing, _translate


class Calculator(jd.models.AbstractModel):
    a: float
    b: float
    which: float
    functions: tuple[Callable, ...] = eqx.field(static=True)

    variables = ("x",)

    def drift(self, state, inputs):
        return {"x": 0.0}

    def derived(self, state, inputs):
        results = [jnp.asarray(function(self.a, self.b), float) for function in self.functions]
        return {"result": lax.select_n(self.which.astype(jnp.int32), *results)}


def calculate(functions, a, b):
    """Each function of each pair of `a` and `b`. Tracing them lets NaN and infinity in."""
    which = np.repeat(np.arange(len(functions)), len(a))
    nodes = jd.Population(Calculator(0.0, 0.0, which, tuple(functions.values())), len(which))
    monitors = {"result": jd.monitors.Sample("result")}
    net = jd.Network({"nodes": nodes}, {}, monitors, solver=jd.solvers.Euler())

    @jax.jit
    def run(a, b):
        tiled = net.set(a=jnp.tile(a, len(functions)), b=jnp.tile(b, len(functions)))
        return jd.simulate(tiled, 0.1, engine="fused")["result"].values.reshape(-1, len(a))

    return dict(zip(functions, run(a, b), strict=True))


def unary(function):
    return lambda a, b: function(a)


def whole(x, dtype=jnp.int32):
    return (8 * abs(x) if dtype == jnp.uint32 else 8 * x).astype(dtype)


def vector(a, b):
    return jnp.stack([a, b, a * b, a - b])


def matrix(a, b):
    return jnp.outer(vector(a, b), vector(b, a)[:3])


def digest(values):
    """A sum in which the place of each element matters."""
    return values.ravel() @ jnp.arange(1.0, values.size + 1)


@jax.custom_vjp
def doubled(x):
    return 2 * x


doubled.defvjp(lambda x: (2 * x, None), lambda _, cotangent: (2 * cotangent,))

EVERYWHERE = "abs asinh atan cbrt ceil cos cosh erf erfc exp exp2 expm1 floor logistic neg sign"
EVERYWHERE += " sin sinh square tan tanh"
SMOOTH = {
    **{name: unary(getattr(lax, name)) for name in EVERYWHERE.split()},
    **{n: lambda a, b, n=n: getattr(lax, n)(a / 4) for n in ("acos", "asin", "atanh", "log1p")},
    **{n: lambda a, b, n=n: getattr(lax, n)(2 + a * a) for n in ("acosh", "log", "rsqrt", "sqrt")},
    **{name: getattr(lax, name) for name in ("add", "sub", "mul", "atan2", "max", "min")},
    "div": lambda a, b: a / (1 + b * b),
    "mod": lambda a, b: a % (0.31 + b * b),
    "pow": lambda a, b: (1 + a * a) ** b,
    "integer_pow": lambda a, b: a**5 + a**0 + (1 + b * b) ** -3,
    "clamp": lambda a, b: lax.clamp(-1.0, a, 1 + b * b),
    "where": lambda a, b: jnp.where(a > b, a, b * b),
    "switch": lambda a, b: lax.switch(whole(a / 8), [jnp.sin, jnp.cos, jnp.exp], b),
    "cond": lambda a, b: lax.cond(a > 0, jnp.sin, jnp.cos, b),
    "softplus": lambda a, b: jax.nn.softplus(a) + jax.nn.relu(b) + jax.nn.gelu(b),
    "custom_vjp": lambda a, b: doubled(a),
    "checkpoint": lambda a, b: jax.checkpoint(jnp.sin)(a),
    "stop_gradient": lambda a, b: lax.stop_gradient(a) * jnp.copy(b),
    "name": lambda a, b: jax.ad_checkpoint.checkpoint_name(a, "a"),
    "barrier": lambda a, b: lax.mul(*lax.optimization_barrier((a, b))),
    "sum": lambda a, b: digest(matrix(a, b).sum(1)),
    "prod": lambda a, b: vector(a, b).prod(),
    "extremes": lambda a, b: digest(matrix(a, b).max(0)) + 3 * vector(a, b).min(),
    "batched_dot": lambda a, b: digest(jnp.einsum("ij,ij->j", matrix(a, b), matrix(b, a))),
    "matmul": lambda a, b: digest(matrix(a, b).T @ matrix(b, a)),
    "reverse": lambda a, b: digest(matrix(a, b)[::-1, ::2].reshape(2, 4).T),
    "pad": lambda a, b: digest(lax.pad(matrix(a, b), a, [(1, -1, 1), (-1, 2, 0)])),
    "split": lambda a, b: digest(jnp.concatenate(jnp.split(vector(a, b), [1])[::-1])),
    "unstack": lambda a, b: digest(jnp.stack(jnp.unstack(matrix(a, b), axis=1)[::-1])),
    "gather": lambda a, b: digest(vector(a, b)[np.array([3, 0, 3])]),
    "dynamic_slice": lambda a, b: digest(lax.dynamic_slice(vector(a, b), (1,), (2,))),
    "update_slice": lambda a, b: digest(lax.dynamic_update_slice(vector(a, b), b[None], (2,))),
    "scatter": lambda a, b: digest(matrix(a, b).at[1, 2].set(a)),
    "scatter_add": lambda a, b: digest(vector(a, b).at[np.array([1, 1, 9, 0])].add(vector(b, a))),
}
DISCRETE = {
    **{name: getattr(lax, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "rint": lambda a, b: jnp.rint(a),
    "round": lambda a, b: lax.round(a),
    "logic": lambda a, b: ((a > 0) & ~(b > 0)) ^ ((a > 1) | (b > 1)),
    "any_all": lambda a, b: 2 * (vector(a, b) > 2).any() + (vector(a, b) > 0).all(),
    "is_finite": lambda a, b: jnp.isfinite(a / b),
    "quotient": lambda a, b: lax.div(whole(a), whole(b)),
    "remainder": lambda a, b: lax.rem(whole(a), whole(b)),
    "integers": lambda a, b: abs(whole(a)) * jnp.sign(whole(b)) + jnp.maximum(~whole(a), whole(b)),
    "shifts": lambda a, b: (whole(a, jnp.uint32) << 5) >> 2,
}


def pairs():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-3, 3, (2, 40))
    return np.append(a, [0.5, 1.5, -2.5, 1.0, 2.0]), np.append(b, [0.5, 0.0, -0.125, 0.25, -1.0])


@pytest.mark.parametrize("precision", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_every_operation_gives_what_jax_gives(precision):
    with jax.enable_x64(precision == "float64"):
        functions, (a, b) = SMOOTH | DISCRETE, map(jnp.asarray, pairs())
        expected = jax.jit(jax.vmap(lambda *ab: {n: f(*ab) for n, f in functions.items()}))(a, b)
        results = calculate(functions, a, b)
    tolerance = 20 * np.finfo(precision).eps
    for name, values in results.items():
        assert values.dtype == precision
        wanted = np.asarray(expected[name], precision)
        np.testing.assert_allclose(values, wanted, 0, tolerance * abs(wanted).max(), err_msg=name)


@pytest.mark.usefixtures("x64")
def test_every_operation_has_the_gradient_that_jax_gives():
    def total(a, b):
        return sum(function(a, b) for function in SMOOTH.values())

    a, b = (values[:40] for values in pairs())
    results = jax.grad(lambda *ab: calculate({"total": total}, *ab)["total"].sum(), (0, 1))(a, b)
    expected = jax.jit(jax.vmap(jax.grad(total, (0, 1))))(a, b)
    np.testing.assert_allclose(results, expected, rtol=1e-10)


def test_the_tables_above_hold_every_operation():
    def operations(jaxpr):
        for equation in jaxpr.eqns:
            yield equation.primitive.name
            for inner in jax.extend.core.jaxprs_in_params(equation.params):
                yield from operations(inner)

    def everything(a, b):
        smooth = jax.grad(lambda a: sum(function(a, b) for function in SMOOTH.values()))
        return smooth(a), [function(a, b) for function in (SMOOTH | DISCRETE).values()]

    tested = set(operations(jax.make_jaxpr(everything)(jnp.ones(()), jnp.ones(())).jaxpr))
    printed = {*_translate._FORMS, *_translate._MOVES, *_translate._REDUCTIONS, *_indexing.INDEXING}
    only_in_some_versions_of_jax = {"one_minus_square", "stack", "unstack"}
    assert printed - tested <= only_in_some_versions_of_jax


POLYNOMIALS = {
    "sin": (jnp.sin, np.sin),
    "cos": (jnp.cos, np.cos),
    "exp": (jnp.exp, np.exp),
    "expm1": (jnp.expm1, np.expm1),
    "log": (jnp.log, np.log),
    "log1p": (jnp.log1p, np.log1p),
    "tanh": (jnp.tanh, np.tanh),
    "logistic": (lax.logistic, lambda x: 1 / (1 + np.exp(-x))),
}
EPS, TINY, HUGE = (float(getattr(np.finfo(np.float32), name)) for name in ("eps", "tiny", "max"))
SPECIAL = [np.nan, np.inf, 0.0, 1.0, 0.5, 2.0, 3.0, HUGE]


@pytest.fixture(scope="module")
def polynomials():
    sizes = np.concatenate(
        [np.geomspace(2 * TINY, HUGE / 2, 2000), np.linspace(0, 110, 4000), [88.72, 88.73, 0.35]]
    )
    special = np.array([*SPECIAL, *(-value for value in SPECIAL if value)])
    bases, exponents = (grid.ravel() for grid in np.meshgrid(special, special))
    a = np.concatenate([sizes, -sizes, bases]).astype(np.float32)
    b = np.random.default_rng(0).uniform(-4, 4, 2 * len(sizes))
    b = np.concatenate([np.where(np.arange(len(b)) % 2, b, b.round()), exponents]).astype(a.dtype)
    functions = {name: unary(function) for name, (function, _) in POLYNOMIALS.items()}
    results = calculate(functions | {"pow": lax.pow}, a, b)
    return a.astype(float), b.astype(float), jax.tree.map(np.asarray, results)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_float32_functions_are_right_to_a_few_ulp(polynomials, name):
    x, _, results = polynomials
    with np.errstate(all="ignore"):
        values, expected = results[name], POLYNOMIALS[name][1](x).astype(np.float32)
    floor = TINY
    if name in ("sin", "cos"):
        # Floats this large lie half a radian apart, and only have to give something bounded.
        is_coarse = np.isfinite(x) & (abs(x) > 6e6)
        assert (abs(values[is_coarse]) <= 1).all()
        values, expected, floor = values[~is_coarse], expected[~is_coarse], 1e-12
    np.testing.assert_allclose(values, expected, rtol=3 * EPS, atol=floor)


def test_float32_powers_lose_only_what_their_logarithm_does(polynomials):
    x, y, results = polynomials
    with np.errstate(all="ignore"):
        expected = np.power(x, y).astype(np.float32)
        is_plain = np.isfinite(expected) & (abs(expected) > TINY)
        # The largest float itself may be rounded up to infinity.
        values = np.where(abs(expected) == HUGE, results["pow"].clip(-HUGE, HUGE), results["pow"])
        errors = abs(values / expected - 1) / (2 + abs(np.log(abs(expected))))
    assert errors[is_plain].max() <= 2 * EPS
    np.testing.assert_allclose(results["pow"][~is_plain], expected[~is_plain], rtol=0, atol=TINY)
