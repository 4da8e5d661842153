"""The time to a first result, and the cost of a later call: `python -m benchmarks.startup`."""

import os
import subprocess
import sys
import tempfile
import time

_BASELINE = """
import equinox, jax, optax
jax.lax.scan(lambda x, _: (x + 1, None), 0.0, length=10)[0].block_until_ready()
"""
_FIRST = """
import time
import jax, jaxdelay as jd
conn = jd.datasets.load_subject(0).connectome.normalise()
monitors = {"sync": jd.monitors.OrderParameter("theta", 1.0)}
net = jd.Network.from_connectome(
    conn, jd.models.Kuramoto(0.25), jd.couplings.Sine(0.01), noise=0.01, monitors=monitors
)
state = jd.simulate(net, 1.0, key=jax.random.key(0)).state
"""
_LATER = """
jd.simulate(net, 1.0, state=state)
start = time.perf_counter()
for index in range(200):
    jd.simulate(net.set(gain=index * 1e-4), 1.0, state=state)
print(f"A later `set` and `simulate` of 10 steps: {(time.perf_counter() - start) * 5:.2g} ms")
"""


def _seconds(script: str, cache: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"JAXDELAY_CACHE": cache}, check=True
    )
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        baseline = min(_seconds(_BASELINE, cache) for _ in range(2))
        print(f"JAX, Equinox and Optax with a trivial scan: {baseline:.2g} s")
        for name in ("cold", "warm"):
            seconds = _seconds(_FIRST, cache)
            print(
                f"A first run, {name} cache: {seconds:.2g} s, {seconds / baseline:.2g} times that",
                flush=True,
            )
        _seconds(_FIRST + _LATER, cache)


if __name__ == "__main__":
    main()
