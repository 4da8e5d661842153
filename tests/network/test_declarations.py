"""A part of your own acts as its class says, however that is written, or is refused."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd

CAPS = np.array([1.0, 2.0, 3.0])


class Rising(jd.models.AbstractModel):
    cap: float = 1.0

    variables = ("x",)

    def drift(self, state, inputs):
        return {"x": 1.0}


class Capped(Rising):
    @property
    def bounds(self):
        return {"x": (0.0, jnp.array([self.cap, 9.0]).min())}


def alone(model, **options):
    return jd.Network({"nodes": jd.Population(model, 3, **options)}, monitors={})


def test_each_node_has_the_bounds_of_its_own_parameters(engine):
    def end(caps):
        return jd.simulate(alone(Capped()).set(cap=caps), 2.5, engine=engine).state["x"]

    np.testing.assert_allclose(end(CAPS), [1, 2, 2.5], rtol=1e-5)
    np.testing.assert_allclose(jax.grad(lambda caps: end(caps).sum())(CAPS), [1, 1, 0])


def test_and_the_initial_values(key):
    class Started(Rising):
        variables = ("x", "y")

        @property
        def initial(self):
            return {"x": self.cap, "y": (self.cap, self.cap + 1)}

        def drift(self, state, inputs):
            return state

    state = alone(Started(CAPS)).init(key=key)
    np.testing.assert_array_equal([state["x"], np.floor(state["y"])], [CAPS, CAPS])


def test_and_the_first_memory_of_its_noise_and_of_a_monitor(key):
    class Steady(jd.noise.AbstractNoise):
        def start(self):
            return self.sigma

        def kick(self, memory, value, draw, dt):
            return memory, memory * dt

    class Offset(jd.monitors.AbstractMonitor):
        offset: float = 0.0

        def start(self, signal):
            return self.offset

        def update(self, memory, value, signal):
            return memory

        def emit(self, memory, signal):
            return memory, memory

    nodes = jd.Population(Rising(), 3, noise=Steady(CAPS))
    net = jd.Network({"nodes": nodes}, monitors={"seen": Offset("x", 1.0, offset=CAPS)})
    run = jd.simulate(net, 1.0, key=key, engine="xla")
    np.testing.assert_allclose([run.state["x"] - 1, run["seen"].values[0]], [CAPS, CAPS], 1e-5)


@pytest.mark.filterwarnings("ignore:.*xla")
def test_a_plastic_coupling_has_the_bounds_of_each_edges_target():
    class Growing(jd.couplings.AbstractPlasticCoupling):
        cap: float

        @property
        def bounds(self):
            return {"weight": (None, self.cap)}

        def drift(self, state):
            return {"weight": 1.0}

    edges = jd.Edges([0, 1, 2, 0], [1, 2, 0, 2], [1.5, 2.5, 0.5, 0.5])
    loop = jd.Projection("nodes", "nodes", edges, Growing(CAPS))
    net = jd.Network({"nodes": jd.Population(jd.models.Linear(), 3)}, {"loop": loop}, {})
    np.testing.assert_array_equal(jd.simulate(net, 3.0).state["weight"], [2, 3, 1, 3])
    with pytest.raises(ValueError, match=r"is 2\.5, beyond .* at 2\."):
        net.set(cap=2.0)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"cap": 2.0}, "sets `cap` without a type"),
        ({"inputs": {"a", "b"}}, "is a set"),
        ({"bounds": {"x": (0.0, CAPS)}}, "make `bounds` a property"),
    ],
)
def test_a_declaration_that_would_not_hold_is_refused(declared, message):
    with pytest.raises((TypeError, ValueError), match=message):
        alone(type(Rising)("Mine", (Rising,), declared)())


def test_so_is_a_stimulus_with_such_a_default():
    class Mine(jd.stimuli.AbstractStimulus):
        onto = "x"

        def waveform(self, step):
            return 1.0

    with pytest.raises(TypeError, match="sets `onto` without a type"):
        alone(jd.models.Linear(), stimuli=Mine())


class AfterInit(Rising):
    spare: float = 0.0
    half: float = eqx.field(init=False)

    def __post_init__(self):
        self.half = self.cap / 2


class InInit(Rising):
    spare: float
    half: float

    def __init__(self, cap=1.0, spare=0.0, parts=2):
        self.cap, self.spare, self.half = cap, spare, cap / parts


@pytest.mark.filterwarnings("ignore:Using `field")
@pytest.mark.parametrize("kind", [AfterInit, InInit])
def test_set_leaves_no_derived_field_behind(kind):
    net = alone(kind())
    for attempt in lambda cap: net.set(cap=cap), jax.jit(lambda x: net.set(spare=x).set(cap=x)):
        with pytest.raises(ValueError, match="works out `half` from `cap`"):
            attempt(4.0)
    assert net.set(cap=4.0, half=2.0).set(spare=1.0).set(half=3.0).get("half") == 3
