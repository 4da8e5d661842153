import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.noise import Poisson


def background(*kinds):
    cells = jd.Population(jd.models.Linear(0.0), 4000, noise={"x": list(kinds)})
    return jd.Network({"cells": cells}, monitors={})


def test_backgrounds_on_one_variable_are_independent(engine, key):
    """With shared draws, these two would nearly cancel, and leave a fraction of the variance."""
    net = background(Poisson(1.0, 1.0), Poisson(-1.0, 4000.0)).set({"noise.x.0.rate": 5000.0})
    start = net.init(key=key, initial={"x": 0.0})
    x = np.asarray(jd.simulate(net, 10.0, state=start, engine=engine).state["x"])
    assert x.mean() == pytest.approx(50 - 40, abs=0.6)
    assert x.var() == pytest.approx(50 + 40, rel=0.1)


def test_only_a_jump_can_be_negative():
    with pytest.raises(ValueError, match="goes down to -1"):
        background(Poisson(1.0, 1.0), -1.0)
