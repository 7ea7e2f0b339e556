"""Writes and reads the variable `v` through netCDF4."""

import ctypes

import netCDF4

from .files import ZFP


def write(path, values, words, chunks, **options):
    """Stores `values` under ZFP with these `cd_values`, unless they are None. An empty axis is unlimited."""
    with netCDF4.Dataset(path, "w") as file:
        axes = [file.createDimension(f"axis{axis}", size) for axis, size in enumerate(values.shape)]
        variable = file.createVariable("v", values.dtype, axes, chunksizes=chunks, **options)
        if words is not None:
            # netCDF4 wraps only the filters that it ships.
            define = ctypes.CDLL(netCDF4._netCDF4.__file__).nc_def_var_filter
            array = (ctypes.c_uint * len(words))(*words)
            assert define(variable._grpid, variable._varid, ZFP, ctypes.c_size_t(len(words)), array) == 0
        if values.size:
            variable[...] = values


def read(path):
    with netCDF4.Dataset(path) as file:
        return file["v"][...].data
