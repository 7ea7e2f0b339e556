"""The ZFP filter for HDF5, on the GPU and on fast CPU code.

Importing this package makes h5py, netCDF4 and PyTables read and write ZFP datasets through it::

    import h5py, h5zfp

    with h5py.File("field.h5", "w") as file:
        file.create_dataset("u", data=u, compression=h5zfp.Zfp(accuracy=1e-3))
"""

import os as _os

from ._access.appender import Appender
from ._access.direct import read, write
from ._access.reader import Reader
from ._advice.chunks_for import chunks_for
from ._advice.info import info
from ._advice.quantize import quantize
from ._arrays.device_array import DeviceArray
from ._backend import get_backend, set_backend, stats
from ._bridges.accelerate import accelerate
from ._bridges.command import compare, repack
from ._bridges.references import references
from ._bridges.virtualizarr_parser import VirtualParser
from ._bridges.xarray_encoding import encoding
from ._bridges.zarr_stores import to_zarr
from ._library import DamagedError, GpuError
from ._plugin import PLUGIN_PATH, register
from ._zfp import FILTER_ID, Zfp

__all__ = [
    "FILTER_ID",
    "PLUGIN_PATH",
    "Appender",
    "DamagedError",
    "DeviceArray",
    "GpuError",
    "Reader",
    "VirtualParser",
    "Zfp",
    "accelerate",
    "chunks_for",
    "compare",
    "encoding",
    "get_backend",
    "info",
    "quantize",
    "read",
    "references",
    "register",
    "repack",
    "set_backend",
    "stats",
    "to_zarr",
    "write",
]

# The command tells what a program from the user's shell would find, and both it and `register` change these.
_INHERITED = {name: _os.environ[name] for name in ("HDF5_PLUGIN_PATH", "H5ZFP_LOG") if name in _os.environ}

register()
