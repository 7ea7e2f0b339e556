"""The reference: LLNL's H5Z-ZFP, as hdf5plugin builds it."""

import contextlib
import ctypes
import importlib.util
import os
import sys
from pathlib import Path

import h5py

from . import files

_NAME = "libh5zfp.dylib" if sys.platform == "darwin" else "libh5zfp.so"
# Importing hdf5plugin would register all its filters, and a GPU machine is sent only this file of it.
LIBRARY = Path(importlib.util.find_spec("hdf5plugin").submodule_search_locations[0], "plugins", _NAME)


def register_plugin(library):
    """Gives h5py the filter of a loaded plugin, in the place of any other with its id."""
    library.H5PLget_plugin_info.restype = ctypes.c_void_p
    h5py.h5z.register_filter(library.H5PLget_plugin_info())


def register():
    library = ctypes.CDLL(str(LIBRARY))
    assert library.init_filter(os.fsencode(h5py.defs.__file__)) >= 0
    register_plugin(library)


@contextlib.contextmanager
def registered():
    """Makes h5py use H5Z-ZFP for a while, and checks that h5zfp did none of the work."""
    import h5zfp

    before = h5zfp.stats()
    register()
    try:
        yield
        assert h5zfp.stats() == before
    finally:
        register_plugin(ctypes.CDLL(h5zfp._plugin.LIBRARY))


def read(path):
    with registered():
        return files.read(path)


def write(*arguments, **options):
    with registered():
        return files.write(*arguments, **options)
