"""The arrays of an HDF5 file, and what it says of their axes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np

from jaxdelay.readers import _files

if TYPE_CHECKING:
    import h5py

_CODING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


class Axis(NamedTuple):
    """An axis of an array. Its name and its labels may be empty."""

    name: str
    labels: list[object]


@contextlib.contextmanager
def datasets(file: IO[bytes]) -> Iterator[dict[str, h5py.Dataset]]:
    """The arrays by their paths, if the file is not too large and refers to no other."""
    import h5py

    links: dict[str, object] = {}
    with _files.parsing("an HDF5 or MATLAB 7.3 file"):
        root = h5py.File(file, "r")
        root.visititems_links(links.__setitem__)
    with root:
        items = {name: root[name] for name, to in links.items() if isinstance(to, h5py.HardLink)}
        sets = {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}
        if any(isinstance(to, h5py.ExternalLink) for to in links.values()) or any(
            item.external or item.is_virtual for item in sets.values()
        ):
            raise ValueError("it refers to other files. Save all of its arrays in one.")
        _files.check_bytes(sum(item.nbytes for item in sets.values() if item.shape))
        yield {name: item for name, item in sets.items() if item.shape}


def values(dataset: h5py.Dataset) -> np.ndarray:
    """The numbers or the texts. netCDF may pack numbers into integers, and mark missing ones."""
    import h5py

    if h5py.check_string_dtype(dataset.dtype):
        return dataset[()].astype(bytes)
    if not (coding := {x: np.ravel(dataset.attrs[x])[0] for x in _CODING if x in dataset.attrs}):
        return dataset[()]
    import xarray as xr

    stored = xr.Dataset({"values": xr.DataArray(dataset[()], attrs=coding)})
    return xr.decode_cf(stored)["values"].to_numpy()


def axes(dataset: h5py.Dataset) -> list[Axis]:
    """xarray and netCDF attach a *scale* to each axis: an array of its name, with any labels."""
    found = [Axis(dimension.label, []) for dimension in dataset.dims]
    for place, dimension in enumerate(dataset.dims):
        for scale in dimension.values()[:1]:
            labels = values(scale).tolist() if scale.id.get_storage_size() else []
            found[place] = Axis(dimension.label or scale.name.rpartition("/")[2], labels)
    return found
