"""The `Sensors` class: EEG, MEG or SEEG, and what each sensor sees."""

import dataclasses
from collections.abc import Iterable
from typing import final

import numpy as np
from numpy.typing import ArrayLike

from jaxdelay.connectome._labels import Names, as_names
from jaxdelay.connectome._matrices import as_floats, read_only, to_dense
from jaxdelay.connectome._points import as_points
from jaxdelay.connectome._surface import Surface


@final
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Sensors:
    """Electrodes or coils. Their `gain` and `labels` are what `monitors.LeadField` takes.

    Args:
        positions: Positions in mm, [sensor, 3].
        labels: A name for each sensor, by default "0", "1", ...
        orientations: The direction of each coil, [sensor, 3], for MEG.
        gain: What each sensor sees of each source, [sensor, source], if that is known.
    """

    positions: np.ndarray
    labels: Names
    orientations: np.ndarray | None
    gain: np.ndarray | None

    def __init__(
        self,
        positions: ArrayLike,
        labels: Iterable[object] | None = None,
        orientations: ArrayLike | None = None,
        gain: ArrayLike | None = None,
    ) -> None:
        points = as_points(positions, "positions")
        matrix = None if gain is None else read_only(to_dense(as_floats(gain, "gain")))
        if matrix is not None and (matrix.ndim != 2 or not np.isfinite(matrix).all()):
            raise ValueError("`gain` is no matrix of finite numbers. Pass [sensor, source].")
        coils = None if orientations is None else as_points(orientations, "orientations")
        names = as_names(range(len(points)) if labels is None else labels)
        fields = {"labels": names, "orientations": coils, "gain": matrix}
        for name, value in fields.items():
            if value is not None and len(value) != len(points):
                raise ValueError(
                    f"`{name}` is for {len(value)} sensors, but there are {len(points)} positions. "
                    "Pass a row for each."
                )
        vars(self).update(fields, positions=points)

    def seeg_gain(self, sources: Surface | ArrayLike, conductivity: float = 0.33) -> np.ndarray:
        r"""What depth electrodes see of each vertex or point, as [sensor, source].

        A surface is a layer of outward current dipoles in an unbounded conductor. A triangle adds
        $-\Omega / (4 \pi \sigma)$, shared between its vertices, where $\Omega$ is the solid angle
        under which a contact sees its inner side (Van Oosterom and Strackee 1983). That stays
        finite however near the contact is, and is in mV for 1 nA m per square mm.

        Points, such as a connectome's `centres`, have no direction. Their gain is $1 / d^2$, for a
        distance $d$ in mm.

        Args:
            sources: A surface, or positions in mm, in the same frame as the sensors.
            conductivity: $\sigma$ in S/m, for a surface.
        """
        if not isinstance(sources, Surface):
            points = as_points(sources, "sources")
            squares = np.array([((points - at) ** 2).sum(axis=1) for at in self.positions])
            if not squares.all():
                sensor, source = np.argwhere(squares == 0)[0]
                raise ValueError(
                    f"Sensor {self.labels[sensor]!r} lies on source {source}. Move it."
                )
            return 1 / squares
        if not conductivity > 0:
            raise ValueError(f"`conductivity` is {conductivity}. Pass a positive one, in S/m.")
        gain = np.empty((len(self.labels), sources.size))
        for row, position in zip(gain, self.positions, strict=True):
            a, b, c = corners = (sources.vertices - position)[sources._outward.T]
            la, lb, lc = np.linalg.norm(corners, axis=2)
            spread = (
                la * lb * lc + np.vecdot(a, b) * lc + np.vecdot(b, c) * la + np.vecdot(c, a) * lb
            )
            angles = 2 * np.arctan2(np.vecdot(a, np.cross(b, c)), spread)
            row[:] = np.bincount(sources.triangles.ravel(), angles.repeat(3) / 3, sources.size)
        return -gain / (4 * np.pi * conductivity)

    def __repr__(self) -> str:
        gain = "" if self.gain is None else f", gain for {self.gain.shape[1]} sources"
        return f"Sensors({len(self.labels)} sensors{gain})"
