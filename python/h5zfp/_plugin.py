"""Makes the filter known to each HDF5 in this process, and in the programs that it starts."""

import importlib.util
import os
import sys

import h5py
from h5py._objects import phil

from ._library import check, lib

PLUGIN_PATH: str = os.path.join(os.path.dirname(os.path.abspath(__file__)), "h5zzfp")
"""The folder that holds the plugin, for `HDF5_PLUGIN_PATH`."""
LIBRARY = os.path.join(PLUGIN_PATH, "libh5zzfp.dylib" if sys.platform == "darwin" else "libh5zzfp.so")
PRELOAD = os.path.join(PLUGIN_PATH, "libh5zfp_run.so")
"""The library with our `H5Dread` and `H5Dwrite`. Only Linux has it."""


def register() -> None:
    """Puts h5zfp in the place of any other ZFP filter, in every HDF5 that is loaded. Importing h5zfp does this.

    It also puts `PLUGIN_PATH` first in `HDF5_PLUGIN_PATH`, for an HDF5 that is loaded later.
    """
    others = [folder for folder in _plugin_folders() if folder != PLUGIN_PATH]
    os.environ["HDF5_PLUGIN_PATH"] = os.pathsep.join([PLUGIN_PATH, *others])
    # The wheels of netCDF4, PyTables and others each bring an HDF5, which reads the variable only once.
    with phil:
        check(lib.h5zfp_register_everywhere())


def _plugin_folders() -> list[str]:
    """The folders that would be searched without us: setting the variable turns off both libraries' defaults."""
    if named := os.environ.get("HDF5_PLUGIN_PATH"):
        return named.split(os.pathsep)
    netcdf = importlib.util.find_spec("netCDF4")
    defaults = [os.path.join(os.path.dirname(netcdf.origin), "plugins")] if netcdf and netcdf.origin else []
    defaults += [os.fsdecode(h5py.h5pl.get(index)) for index in range(h5py.h5pl.size())]
    # Before 1.14, HDF5 gives up its search at a folder that does not exist.
    return [folder for folder in defaults if os.path.isdir(folder)]
