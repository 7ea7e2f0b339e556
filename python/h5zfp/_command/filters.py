"""Finds the filters that a dataset needs, in the packages that bring them too."""

import importlib
import importlib.util
import os

import h5py

from .._access.header import filters_of, mode_of
from .._plugin import register
from .._zfp import FILTER_ID


def check_filters(dataset: h5py.Dataset) -> None:
    """Finds a missing filter, which HDF5's own error does not name, or a ZFP header that cannot be read."""
    for number, name in filters_of(dataset).items():
        if not (h5py.h5z.filter_avail(number) or _load(number)):
            cure = "pip install hdf5plugin, or add that plugin's folder to HDF5_PLUGIN_PATH"
            raise ValueError(f"it needs filter {number} ({name}); {cure}")
    mode_of(dataset)


def _load(number: int) -> bool:
    """hdf5plugin comes first, since netCDF4's plugins are built for another HDF5 and can only decode for ours."""
    if importlib.util.find_spec("hdf5plugin"):
        importlib.import_module("hdf5plugin")
        register()
    netcdf = importlib.util.find_spec("netCDF4")
    folder = os.path.join(os.path.dirname(netcdf.origin), "plugins") if netcdf and netcdf.origin else ""
    if not h5py.h5z.filter_avail(number) and os.path.isdir(folder):
        h5py.h5pl.append(os.fsencode(folder))
    return bool(h5py.h5z.filter_avail(number))


def filters_for(old: h5py.Dataset, is_compressed: bool) -> list[int]:
    """The filters of a changed dataset. ZFP has a checksum of its own, and netCDF cannot put fletcher32 after it."""
    return [FILTER_ID] if is_compressed else [h5py.h5z.FILTER_FLETCHER32] * old.fletcher32


def pipeline_of(dataset: h5py.h5d.DatasetID) -> list[tuple[int, tuple[int, ...]]]:
    """Each filter's id and parameters."""
    creation = dataset.get_create_plist()
    return [(number, words) for number, _, words, _ in map(creation.get_filter, range(creation.get_nfilters()))]
