"""A stimulus spreads over a cortex, and is seen in EEG.

Every vertex is excitable. A brief pulse starts a wave, which creeps from neighbour to neighbour
and, where a whole region is active, leaps along the tracts. The cortex, tracts and EEG are those of
The Virtual Brain if `tvb-data` is installed, and otherwise a sphere stands in for them.
"""

import importlib.util
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from _common import command_line, save
from matplotlib.figure import Figure

import jaxdelay as jd

REST = {"V": -1.1994, "W": -0.6243}
DURATION = 400.0  # ms


class Head(NamedTuple):
    """A cortex, the tracts between its regions, and electrodes with their gain."""

    cortex: jd.Surface
    tracts: jd.Connectome
    electrodes: jd.Sensors
    cutoff: float  # mm, enough to reach the neighbours of a vertex


def head_of_tvb(folder: Path) -> Head:
    tracts = jd.load_connectome(folder / "connectivity/connectivity_76.zip")
    cortex = jd.load_surface(
        folder / "surfaceData/cortex_16384.zip",
        folder / "regionMapping/regionMapping_16k_76.txt",
        labels=tracts.labels,
    )
    electrodes = jd.load_sensors(
        folder / "sensors/eeg_brainstorm_65.txt",
        folder / "projectionMatrix/projection_eeg_65_surface_16k.npy",
    )
    return Head(cortex, tracts.drop_self_connections().normalise(), electrodes, 8.0)


def sphere(subdivisions: int) -> Head:
    """Each of 32 regions has a tract from the one that lies opposite it."""
    cortex = jd.Surface.sphere(subdivisions, radius=70.0, regions=32)
    centres = cortex.means @ cortex.vertices
    lengths = np.linalg.norm(centres[:, None] - centres[None], axis=-1)
    tracts = jd.Connectome(1.0 * (lengths == lengths.max(axis=1, keepdims=True)), lengths)
    places = jd.Surface.sphere(1, radius=90.0).vertices
    places = places[places[:, 2] >= 0]
    # The skull is left out: these electrodes see dipoles in one unbounded conductor.
    electrodes = jd.Sensors(places, gain=jd.Sensors(places).seeg_gain(cortex))
    return Head(cortex, tracts, electrodes, 130.0 / 2**subdivisions)


def excitable_cortex(head: Head) -> jd.Network:
    """FitzHugh's equations, slowed so that a vertex stays active for some tens of ms."""
    model = jd.models.Generic2dOscillator(
        tau=3.5, d=0.1, a=0.7, b=1.0, beta=0.8, alpha=-1.0, e=0.0, f=1 / 3, g=1.0
    )
    site = head.cortex.distances_from([head.cortex.vertices[:, 2].argmax()]) < 2 * head.cutoff
    eeg = jd.monitors.LeadField(
        "V", 2.0, matrix=head.electrodes.gain, labels=head.electrodes.labels, average_reference=True
    )
    return jd.Network.from_surface(
        head.tracts,
        head.cortex,
        model,
        jd.couplings.HyperbolicTangent(gain=0.2, sigma=0.2),  # nothing from a region at rest
        local=head.cortex.local_connectome(head.cutoff).normalise("row"),
        local_coupling=jd.couplings.Difference(gain=1.0),
        speed=5.0,
        dt=0.5,
        stimuli=jd.stimuli.Pulse(1.0, start=10.0, width=5.0, weights=1.0 * site),
        monitors={"V": jd.monitors.Sample("V", 2.0), "eeg": eeg},
    )


def arrivals(run: jd.Run) -> np.ndarray:
    """The time in ms at which each vertex first fires, or infinity."""
    is_active = np.asarray(run["V"].values) > 0
    return np.where(is_active.any(axis=0), run["V"].times[is_active.argmax(axis=0)], np.inf)


def draw(head: Head, runs: dict[str, jd.Run]) -> Figure:
    figure, rows = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
    latest = max(np.ma.masked_invalid(arrivals(run)).max() for run in runs.values())
    count = len(head.electrodes.labels)
    for (mesh, traces), (name, run) in zip(rows, runs.items(), strict=True):
        options = {"view": (180.0, 20.0), "limits": (0.0, latest), "label": "first firing (ms)"}
        jd.plot.surface(head.cortex, arrivals(run), mesh, **options).set(title=name)
        jd.plot.time_series(run["eeg"], traces, nodes=range(0, count, count // 8)).set(title="EEG")
    return figure


def main() -> None:
    options = command_line(__doc__).parse_args()
    data = None if options.quick else importlib.util.find_spec("tvb_data")
    if data and data.origin:
        head = head_of_tvb(Path(data.origin).parent)
    else:
        head = sphere(3 if options.quick else 4)
    print(head.cortex, head.electrodes)

    net = excitable_cortex(head)
    runs = {
        name: jd.simulate(net.set({"edges.gain": gain}), DURATION, state=net.init(initial=REST))
        for name, gain in {"Without tracts": 0.0, "With tracts": 0.2}.items()
    }
    for name, run in runs.items():
        times, eeg = arrivals(run), np.asarray(run["eeg"].values)
        before, after = (np.ptp(part, axis=0).max() for part in (eeg[:5], eeg))
        print(
            f"{name}: {np.isfinite(times).mean():.2f} of the vertices fire, those on average at "
            f"{times[np.isfinite(times)].mean():.1f} ms. The EEG moves {before / after:.3f} as "
            "much before the pulse as in all."
        )
    save(draw(head, runs), options.output / "cortex.png")


if __name__ == "__main__":
    main()
