import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from jaxdelay import plot
from jaxdelay.connectome import Connectome

# Read as mathematics, this does not parse and so cannot be drawn.
WORDS = r"_cost $x^$ \alpha"
LABELS = (WORDS, "b", "c")
EYE = np.eye(3)
GRID = xr.DataArray(np.ones((3, 2)), {WORDS: list(LABELS)}, (WORDS, "speed"), name=WORDS)


def recording(values=EYE, labels=LABELS):
    return SimpleNamespace(values=values, times=np.arange(3.0), labels=labels, name=WORDS)


FIGURES = {
    "connectome": lambda a, b: plot.connectome(Connectome(EYE, labels=LABELS), a),
    "fc": lambda a, b: plot.fc_comparison(EYE, EYE, (a, b), labels=LABELS, titles=LABELS[:2])[0],
    "loss": lambda a, b: plot.loss_curve([1.0, np.nan], a, label=WORDS),
    "map": lambda a, b: plot.sweep_map(GRID, a),
    "line": lambda a, b: plot.sweep_map(GRID[:, 0], a, label=WORDS),
    "stacked": lambda a, b: plot.time_series(recording(), a, units=WORDS),
    "overlaid": lambda a, b: plot.time_series(recording(), a, stacked=False),
}

MISTAKES = {
    "`ax` must be one Matplotlib Axes": lambda: plot.loss_curve([1.0], "adam"),
    "`ax` must be a pair": lambda: plot.fc_comparison(EYE, EYE, plot.loss_curve([1.0])),
    "`show` must be": lambda: plot.connectome(Connectome(EYE), show="delays"),
    "Connectome has no lengths": lambda: plot.connectome(Connectome(EYE), show="lengths"),
    "ndarray has no weights": lambda: plot.connectome(EYE),
    "needs positive weights": lambda: plot.connectome(Connectome(-EYE), log=True),
    r"shapes \(3, 3\) and \(4, 4\)": lambda: plot.fc_comparison(EYE, np.eye(4)),
    "`simulated` must hold real numbers": lambda: plot.fc_comparison(recording(), EYE),
    "2 labels for 3 regions": lambda: plot.fc_comparison(EYE, EYE, labels=["a", "b"]),
    "a pair of strings": lambda: plot.fc_comparison(EYE, EYE, titles="FC"),
    "Pass what `fit` returned": lambda: plot.loss_curve({"loss": [1.0]}),
    "one fit at a time": lambda: plot.loss_curve(EYE),
    "what one monitor recorded": lambda: plot.time_series(EYE),
    "one run of a batch": lambda: plot.time_series(recording(np.ones((2, 3, 3)))),
    "but got complex128": lambda: plot.time_series(recording(1j * EYE)),
    "2 labels for 3 nodes": lambda: plot.time_series(recording(labels=("a", "b"))),
    "no node 'V1'": lambda: plot.time_series(recording(), nodes=["V1"]),
    "no node 3": lambda: plot.time_series(recording(), nodes=[3]),
    r"no node 0\.5": lambda: plot.time_series(recording(), nodes=[0.5]),
    "Pass a list": lambda: plot.time_series(recording(), nodes="b"),
    "is a mask": lambda: plot.time_series(recording(), nodes=[True, False, True]),
    "pick one measure": lambda: plot.sweep_map(GRID.to_dataset(name="sync")),
    "one or two parameters": lambda: plot.sweep_map(GRID.expand_dims(noise=2)),
}


@pytest.mark.parametrize("name", FIGURES)
def test_it_draws_on_the_given_axes_and_keeps_the_users_words_as_typed(name, plt, tmp_path):
    figure, axes = plt.subplots(1, 2)
    assert FIGURES[name](*axes) is axes[0]
    assert plt.get_fignums() == [figure.number]
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(tmp_path / "figure.svg")
    assert f"{WORDS}</text>" in (tmp_path / "figure.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message]()


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"pip install 'jaxdelay\[plot\]'"):
        plot.loss_curve([1.0])


def test_importing_loads_neither_matplotlib_nor_scipy_signal():
    script = "import sys, jaxdelay.plot; print(*sys.modules)"
    root = Path(plot.__file__).parents[2]
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).split()
    assert "jaxdelay.analysis" in loaded
    assert not {"matplotlib", "scipy.signal"} & set(loaded)
