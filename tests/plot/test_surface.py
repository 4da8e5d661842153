import numpy as np
import pytest

from jaxdelay import Surface, plot

SPHERE = Surface.sphere(2, regions=2)


def colour_at(ax, x, y):
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())
    column, row = ax.transData.transform((x, y)).astype(int)
    return pixels[-row, column, :3].astype(int)


@pytest.mark.parametrize(
    ("view", "axis", "place"),
    [((-90, 90), 2, (0, 0)), ((-90, 90), 0, (50, 0)), ((0, 0), 0, (0, 0)), ((0, 0), 1, (50, 0))],
)
def test_the_near_side_is_seen_the_right_way_round(view, axis, place):
    ax = plot.surface(SPHERE, SPHERE.vertices[:, axis], view=view, label="$x^$")
    red, _, blue = colour_at(ax, *place)
    assert red > blue + 30


def test_values_by_region_and_nan():
    red, green, blue = colour_at(plot.surface(SPHERE, [np.nan, 1.0]), 0, 0)
    assert red == green == blue < 200
    assert len(plot.surface(SPHERE).figure.axes) == 1
    with pytest.raises(ValueError, match="162 vertices or of the 2 regions"):
        plot.surface(SPHERE, np.ones((5, 162)))
