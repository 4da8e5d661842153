"""A part of your own acts as its class says, however that is written, or is refused."""

import equinox as eqx
import jax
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
        return {"x": (0.0, self.cap)}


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

    def __init__(self, cap=1.0, spare=0.0):
        self.cap, self.spare, self.half = cap, spare, cap / 2


@pytest.mark.filterwarnings("ignore:Using `field")
@pytest.mark.parametrize("kind", [AfterInit, InInit])
def test_set_leaves_no_derived_field_behind(kind):
    net = alone(kind())
    for attempt in lambda cap: net.set(cap=cap), jax.jit(lambda cap: net.set(cap=cap).get("half")):
        with pytest.raises(ValueError, match="works out `half` from `cap`"):
            attempt(4.0)
    assert net.set(cap=4.0, half=2.0).set(spare=1.0).set(half=3.0).get("half") == 3
