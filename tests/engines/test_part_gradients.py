"""The fused gradient against the xla one, for every built-in model, coupling and monitor."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay import couplings, monitors

RNG = np.random.default_rng(0)
CONNECTOME = jd.Connectome(RNG.random((4, 4)), RNG.uniform(0, 3, (4, 4)) * (1 - np.eye(4)))
MODELS = [name for name in jd.models.__all__ if not name.startswith(("Abstract", "Relay"))]
COUPLINGS = [
    couplings.Linear(0.05, 0.01),
    couplings.Difference(0.05),
    couplings.Sine(0.05),
    couplings.HyperbolicTangent(0.05),
    couplings.Sigmoidal(0.05, sigma=1.0),
    couplings.SigmoidalJansenRit(5.0),
]
MONITORS = [
    lambda name: monitors.Bold(name, 4.0),
    lambda name: monitors.Sample(name, 1.0),
    lambda name: monitors.Average(name, 1.0),
    lambda name: monitors.OrderParameter(name, 1.0),
    lambda name: monitors.KernelBold(name, 4.0, length=400.0),
    lambda name: monitors.LeadField(name, 2.0, matrix=RNG.random((3, 4))),
    lambda name: monitors.Covariance(name, 4.0),
    lambda name: monitors.FunctionalConnectivity(name, 4.0),
]


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("index", range(len(MODELS)), ids=MODELS)
def test_fused_gradient_equals_xla(index):
    model = getattr(jd.models, MODELS[index])()
    monitor = MONITORS[index % len(MONITORS)](model.variables[0])
    coupling = couplings.Sine(0.05) if model.phases else COUPLINGS[index % len(COUPLINGS)]
    net = jd.Network.from_connectome(
        CONNECTOME, model, coupling, noise=1e-3, dt=0.02, monitors={"seen": monitor}
    )

    def loss(args, engine):
        run = jd.simulate(args[0], 12.0, state=args[1], engine=engine)
        assert run.engine == engine
        return jnp.sin(run["seen"].values).sum()

    args, gradient = (net, net.init(key=jax.random.key(0))), eqx.filter_jit(eqx.filter_grad(loss))
    fused, xla = (jax.tree.leaves(gradient(args, engine)) for engine in ("fused", "xla"))
    largest = max(np.abs(leaf).max() for leaf in xla)
    assert 0 < largest < np.inf
    for ours, theirs in zip(fused, xla, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12 * largest)
