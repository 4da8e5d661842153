"""Every operation that the fused engine prints, through a model that only derives quantities."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.ad_checkpoint
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from jax import lax

import jaxdelay as jd
from jaxdelay.engines.fused.codegen import _elementwise, _indexing, _moves, _translate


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


# These are made anew each time, since JAX remembers an array's precision from its first use.
def knots():
    return np.sort(np.random.default_rng(1).uniform(-2.5, 2.5, 40))


def grid():
    return np.random.default_rng(2).normal(size=(350, 64))


EDGES = [np.nan, 1.0, knots()[7]], [1.0, np.nan, knots()[8]]


def scattered(method, **options):
    def function(a, b):
        at = jnp.stack([whole(a / 4), whole(b / 4)])
        return digest(getattr(vector(a, b).at[at], method)(jnp.stack([b, a * a]), **options))

    return function


def rows_of(a, b):
    """A gather with a batch axis, in which each row has an index of its own."""
    return digest(jax.vmap(jnp.take)(matrix(a, b), whole(vector(b, a)) % 3))


LOOK_UPS = {
    "interp": lambda a, b: b * jnp.interp(a, knots(), np.sin(knots()), left=5.0),
    "interp_of_few": lambda a, b: jnp.interp(a, jnp.array([-1, 0.3, 2]), jnp.array([1.0, -2, 4])),
    "interp_of_made_table": lambda a, b: jnp.interp(a, x := jnp.linspace(-2, 2, 300), jnp.tanh(x)),
    "interp_of_varying": lambda a, b: jnp.interp(a, jnp.arange(4.0) - 2.1, vector(b, a)),
    "bilinear": lambda a, b: jax.scipy.ndimage.map_coordinates(
        grid(), [170.1 + 64 * a, 30.1 + 16 * b], order=1, mode="nearest"
    ),
    "clamped": lambda a, b: a * jnp.asarray(grid())[whole(16 * a), whole(4 * b)],
    "filled": lambda a, b: a * jnp.take(knots(), whole(4 * b), fill_value=7.0),
    "row": lambda a, b: a * digest(jnp.asarray(grid()[:, :3])[whole(b)]),
    "flags": lambda a, b: a * (jnp.arange(40) % 2 == 0)[whole(b)],
    "searched": lambda a, b: b * jnp.searchsorted(knots(), a) + a * jnp.digitize(b, knots()[::8]),
    "of_the_state": lambda a, b: matrix(a, b)[whole(a / 4), whole(b / 8)],
    "batched": rows_of,
    "window": lambda a, b: digest(
        lax.dynamic_slice(matrix(a, b), (whole(a / 8), np.int32(1)), (2, 2))
    ),
    "update": lambda a, b: digest(lax.dynamic_update_slice(vector(a, b), a[None], [whole(b / 8)])),
    "set": lambda a, b: digest(matrix(a, b).at[whole(b / 4)].set(vector(b, a)[:3])),
    **{method: scattered(method) for method in ("add", "subtract", "min", "max")},
    "add_clipped": scattered("add", mode="clip"),
    "multiply": lambda a, b: digest(vector(a, b).at[whole(b / 4)].multiply(a)),
    "extremes": lambda a, b: vector(b, a)[vector(a, b).argmax()] + a * matrix(a, b).argmin(0)[1],
    "loop": lambda a, b: lax.fori_loop(0, 3, lambda k, x: jnp.sin(k + b * x), a),
    "scan": lambda a, b: digest(
        lax.scan(lambda x, y: (jnp.sin(x + y * a), x * y), b, vector(a, b), reverse=True)[1]
    ),
}

# Comparisons that C++ may decide without looking, on the grounds that nothing overflows.
WHOLE = {
    **{name: getattr(lax, name) for name in ("add", "sub", "mul", "div", "rem", "max")},
    **{
        name: getattr(lax, name)
        for name in ("shift_left", "shift_right_logical", "shift_right_arithmetic")
    },
    "neg": lambda m, n: -m,
    "abs": lambda m, n: abs(m),
    "power": lambda m, n: m**3,
    "floor_divide": lambda m, n: m // n,
    "sum": lambda m, n: jnp.stack([m, n, m]).sum(dtype=m.dtype),
    "dot": lambda m, n: jnp.stack([m, n]) @ jnp.stack([m, m]),
    "square_is_positive": lambda m, n: m**2 > 0,
    "next_is_greater": lambda m, n: m + jnp.minimum(n | 1, 1) > m,
    "negative_is_negative": lambda m, n: (m < 0) & (-m < 0),
    "double_halves": lambda m, n: lax.div(m * 2, jnp.full_like(m, 2)) == m,
    "narrowed": lambda m, n: m.astype(jnp.int32),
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


@pytest.mark.parametrize("precision", ["float32", pytest.param("float64", marks=pytest.mark.slow)])
def test_look_ups_give_what_jax_gives(precision):
    with jax.enable_x64(precision == "float64"):
        a, b = (jnp.append(x, jnp.array(more)) for x, more in zip(pairs(), EDGES, strict=True))
        expected = jax.jit(jax.vmap(lambda *ab: {n: f(*ab) for n, f in LOOK_UPS.items()}))(a, b)
        results = calculate(LOOK_UPS, a, b)
    for name, values in results.items():
        wanted = np.asarray(expected[name], precision)
        tolerance = 100 * np.finfo(precision).eps * abs(wanted[:-3]).max()
        np.testing.assert_allclose(values, wanted, 0, tolerance, err_msg=name)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "names",
    [["interp", "bilinear", "of_the_state"], list(LOOK_UPS)],
    ids=["some", "all"],
)
@pytest.mark.slow
def test_look_ups_have_the_gradient_that_jax_gives(names):
    def total(a, b):
        # JAX has no derivative for a scattered product.
        return sum(LOOK_UPS[name](a, b) for name in names if name != "multiply")

    a, b = (values[:40] for values in pairs())
    results = jax.grad(lambda *ab: calculate({"total": total}, *ab)["total"].sum(), (0, 1))(a, b)
    expected = jax.jit(jax.vmap(jax.grad(total, (0, 1))))(a, b)
    np.testing.assert_allclose(results, expected, rtol=1e-10)


@pytest.mark.parametrize(
    "kind", ["int32", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("uint32", "int64"))]
)
def test_whole_numbers_overflow_and_saturate_as_in_xla(kind):
    """A result crosses as two halves, since a float cannot hold every whole number."""
    bits = np.iinfo(kind).bits
    sizes = [1, 1.9, 31, 32, 33, 63, 64, 6e4, 2.0**30, 2.0**31, 2.0**32, 2.0**63, 1e30, np.inf]
    values = np.array([0, np.nan, *sizes, *np.negative(sizes)])

    def half(function, shift):
        def result(a, b):
            number = function(a.astype(kind), b.astype(kind)).astype(kind)
            return (number >> shift) & (2 ** (bits // 2) - 1)

        return result

    everything = WHOLE | {"converted": lambda m, n: m}
    functions = {(n, s): half(f, s) for n, f in everything.items() for s in (0, bits // 2)}
    with jax.enable_x64(kind == "int64"):
        a, b = (jnp.asarray(x.ravel()) for x in np.meshgrid(values, values))
        expected = jax.jit(jax.vmap(lambda *ab: {n: f(*ab) for n, f in functions.items()}))(a, b)
        results = calculate(functions, a, b)
    for name, result in results.items():
        np.testing.assert_array_equal(result, np.asarray(expected[name]), err_msg=str(name))


class Curves(eqx.Module):
    heights: jax.Array


class Tabulated(jd.models.AbstractModel):
    curves: Curves

    variables = ("x",)

    def drift(self, state, inputs):
        heights, knots = self.curves.heights, np.linspace(-2, 2, len(self.curves.heights))
        column = jnp.interp(state["x"], knots, heights[:, 1])
        return {"x": column + state["x"] * heights[whole(state["x"]), 0]}


def tabulated(heights):
    population = jd.Population(Tabulated(Curves(heights)), 5)
    return jd.Network({"nodes": population}, solver=jd.solvers.Euler(), dt=0.1)


@pytest.mark.usefixtures("x64")
def test_a_table_that_is_a_field_has_a_gradient_for_its_entries():
    heights, start = jnp.asarray(grid()[:20, :2]), jnp.linspace(-2.5, 2.5, 5)
    net = tabulated(heights)
    state = net.init(initial={"x": start})

    def fused(heights):
        run = jd.simulate(net.set(curves=Curves(heights)), 0.3, state=state, engine="fused")
        return digest(run.state["x"])

    def by_hand(heights):
        slope = jax.vmap(lambda x: Tabulated(Curves(heights)).drift({"x": x}, {})["x"])
        return digest(lax.fori_loop(0, 3, lambda _, x: x + 0.1 * slope(x), start))

    ours, expected = (jax.jit(jax.value_and_grad(f))(heights) for f in (fused, by_hand))
    np.testing.assert_allclose(ours[0], expected[0], rtol=1e-12)
    np.testing.assert_allclose(ours[1], expected[1], rtol=0, atol=1e-12)


def test_a_large_table_that_is_a_field_is_declined():
    with pytest.raises(RuntimeError, match=r"is a field\. Make it a constant"):
        jd.simulate(tabulated(jnp.zeros((3000, 2))), 0.1, engine="fused")


def test_the_tables_above_hold_every_operation():
    def operations(jaxpr):
        for equation in jaxpr.eqns:
            yield equation.primitive.name
            for inner in jax.extend.core.jaxprs_in_params(equation.params):
                yield from operations(inner)

    def everything(a, b):
        smooth = jax.grad(lambda a: sum(function(a, b) for function in SMOOTH.values()))
        others = (SMOOTH | DISCRETE | LOOK_UPS).values()
        exact = [function(whole(a), whole(b)) for function in WHOLE.values()]
        return smooth(a), [function(a, b) for function in others], exact

    tested = set(operations(jax.make_jaxpr(everything)(jnp.ones(()), jnp.ones(())).jaxpr))
    printed = {*_elementwise.FORMS, *_moves.MOVES, *_translate.REDUCTIONS}
    printed |= {*_indexing.READS, *_indexing.WRITES}
    only_in_some_versions_of_jax = {"one_minus_square", "stack", "unstack", "le_to", "lt_to"}
    assert printed - tested <= only_in_some_versions_of_jax


POLYNOMIALS = {
    "erf": (lax.erf, scipy.special.erf),
    "erfc": (lax.erfc, scipy.special.erfc),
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
    bases, exponents = (x.ravel() for x in np.meshgrid(special, special))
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


@pytest.mark.usefixtures("x64")
def test_float64_exponentials_are_right_to_a_few_ulp():
    sizes = np.concatenate([np.geomspace(1e-300, 1e300, 999), np.linspace(0, 760, 4000), SPECIAL])
    x, names, limits = np.concatenate([sizes, -sizes]), ("exp", "expm1"), np.finfo(float)
    results = calculate({name: unary(POLYNOMIALS[name][0]) for name in names}, x, x)
    for name in names:
        with np.errstate(all="ignore"):
            expected = POLYNOMIALS[name][1](x)
        np.testing.assert_allclose(results[name], expected, rtol=3 * limits.eps, atol=limits.tiny)
