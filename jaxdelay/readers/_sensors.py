"""`load_sensors`: positions and gains from the files of The Virtual Brain and MNE."""

import warnings
from pathlib import Path

import numpy as np

from jaxdelay.connectome import Options, Sensors
from jaxdelay.readers import _arrays, _files, _labels
from jaxdelay.readers._files import File

_KINDS = ("eeg", "seeg", "ecog", "dbs", "mag", "grad")


def load_sensors(path: File, gain: File | None = None, *, kind: str | None = None) -> Sensors:
    """Reads EEG, MEG or SEEG sensors, and their gain if there is one.

    Args:
        path: Text with a label, x, y and z on each line, and for MEG an orientation, as The Virtual
            Brain has it. Or a `.fif` file of MNE's: a recording, or a forward solution, which has
            the gain too, for sources that are normal to the cortex.
        gain: The [sensor, source] matrix for a text file, as `.npy`, `.mat` or text. A channel
            whose row is all NaN, such as a trigger, is left out with a warning.
        kind: Which channels of a `.fif` file to take, if it has several kinds: "eeg", "seeg",
            "ecog", "dbs", "mag" or "grad".
    """
    file = _files.existing(path, "path")
    with _files.naming(file):
        if (fif := _files.format_of(file.name) == ".fif") and gain is None:
            return _read_fif(file, kind)
        if fif or kind is not None:
            raise ValueError("`gain` goes with a text file, and `kind` with a `.fif` file.")
        labels, numbers = _labels.read_positions(_files.read_bytes(file), Options())
        orientations = numbers[:, 3:6] if numbers.shape[1] == 6 else None
        if gain is None:
            return Sensors(numbers[:, :3], labels, orientations)
    with _files.naming(file := _files.existing(gain, "gain")):
        matrix = _read_gain(file)
        if matrix.ndim != 2 or len(matrix) != len(labels):
            raise ValueError(
                f"it has shape {matrix.shape}, but there are {len(labels)} sensors. "
                "Pass a [sensor, source] matrix for the same sensors."
            )
        kept, names = ~np.isnan(matrix).all(axis=1), np.array(labels)
        orientations = None if orientations is None else orientations[kept]
        sensors = Sensors(numbers[kept, :3], names[kept], orientations, matrix[kept])
    if not kept.all():
        warnings.warn(f"{file} has no gain for {names[~kept].tolist()}: left out.", stacklevel=2)
    return sensors


def _read_gain(path: Path) -> np.ndarray:
    suffix, data = _files.format_of(path.name), _files.read_bytes(path)
    if suffix not in (".npy", ".mat"):
        return _labels.read_numbers(data)
    arrays = {"": _arrays.npy_array(data)} if suffix == ".npy" else _arrays.mat_arrays(data)
    matrices = {
        k: v for k, v in arrays.items() if v is not None and v.dtype.kind == "f" and v.ndim == 2
    }
    if len(matrices) != 1:
        raise ValueError(f"it holds the matrices {list(matrices)}. Save the gain alone.")
    return matrices.popitem()[1]


def _read_fif(path: Path, kind: str | None) -> Sensors:
    mne, gain = _files.optional("mne", "mne"), None
    with _files.parsing("a file of MNE's"):
        if "fwd" in path.name:
            forward = mne.read_forward_solution(path, verbose="error")
            forward = mne.convert_forward_solution(forward, True, True, verbose="error")
            info, rows = forward["info"], forward["sol"]["row_names"]
            gain = forward["sol"]["data"][[rows.index(name) for name in info["ch_names"]]]
        else:
            info = mne.io.read_info(path, verbose="error")
        kinds = np.array([mne.channel_type(info, i) for i in range(len(info["chs"]))])
    present = [name for name in _KINDS if name in kinds]
    if kind not in present and (kind is not None or len(present) != 1):
        raise ValueError(f"its sensors are of the kinds {present}. Choose one as `kind=`.")
    chosen = kinds == (kind := kind or present[0])
    places = np.array([channel["loc"] for channel in info["chs"]])[chosen]
    positions, orientations = places[:, :3], None
    if not np.isfinite(positions).all() or not positions.any():
        raise ValueError("its sensors have no positions. Set a montage in MNE, and save it again.")
    # MNE keeps coils in the frame of the scanner, and everything else in that of the head.
    if kind in ("mag", "grad"):
        to_head = info["dev_head_t"]["trans"] if info["dev_head_t"] else np.eye(4)
        positions = positions @ to_head[:3, :3].T + to_head[:3, 3]
        orientations = places[:, 9:] @ to_head[:3, :3].T
    labels = np.array(info["ch_names"])[chosen]
    return Sensors(1000 * positions, labels, orientations, None if gain is None else gain[chosen])
