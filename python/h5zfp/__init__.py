"""The ZFP filter for HDF5, on the GPU and on fast CPU code.

Importing this package makes h5py and netCDF4 read and write ZFP datasets through it::

    import h5py, h5zfp

    with h5py.File("field.h5", "w") as file:
        file.create_dataset("u", data=u, compression=h5zfp.Zfp(accuracy=1e-3))
"""

from ._backend import get_backend, set_backend, stats
from ._device_array import DeviceArray
from ._direct import read, write
from ._library import GpuError
from ._plugin import PLUGIN_PATH, register
from ._zfp import FILTER_ID, Zfp

__all__ = [
    "FILTER_ID",
    "PLUGIN_PATH",
    "DeviceArray",
    "GpuError",
    "Zfp",
    "get_backend",
    "read",
    "register",
    "set_backend",
    "stats",
    "write",
]

register()
