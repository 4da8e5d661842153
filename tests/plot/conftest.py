import pytest


@pytest.fixture(autouse=True)
def plt():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")


@pytest.fixture
def cut_off():
    """Draws the figure of some axes, and lists the axis titles that run over its edge."""

    def find(ax):
        figure = ax.figure
        figure.canvas.draw()
        panels = [*figure.axes, *(inset for panel in figure.axes for inset in panel.child_axes)]
        titles = [axis.label for panel in panels for axis in (panel.xaxis, panel.yaxis)]
        return [
            title.get_text()
            for title in titles
            if title.get_text() and figure.bbox.count_contains(title.get_tightbbox().corners()) < 4
        ]

    return find
