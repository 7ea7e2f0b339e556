"""Reads classic netCDF, through the optional package netCDF4, by converting it to netCDF-4."""

import contextlib
import ctypes
import importlib.util
import math
import mmap
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._advice.slabs import SLAB_BYTES, Shape, Slab, shape_of, tiles
from .output import naming

_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_CHUNK_BYTES = 1 << 20
_GLOBAL = -1
# Some tools copy these into a classic file. They describe the netCDF-4 file that it was made from, and not its data.
_BOOKKEEPING = (
    "_NCProperties",
    "_Netcdf4Dimid",
    "_Netcdf4Coordinates",
    "_nc3_strict",
    "_IsNetcdf4",
    "_SuperblockVersion",
)


def is_classic(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in _SIGNATURES


def shapes_in(path: str) -> dict[str, Shape]:
    """The shape of each variable, by the name that its dataset has in the conversion."""
    with _opened(path, "r") as file:
        shapes = {name: variable.shape for name, variable in file.variables.items()}
    # netCDF-4 renames a variable that has a dimension's name, and is not its coordinate.
    return {f"/{prefix}{name}": shape for name, shape in shapes.items() for prefix in ("", "_nc4_non_coord_")}


def convert(path: str, target: str, with_values: bool) -> None:
    """Writes a netCDF-4 file with the same dimensions, attributes and values, and checks the values."""
    # Whole chunks are written and read, and each variable's cache would stay full.
    _netcdf().set_chunk_cache(0)
    with _opened(path, "r") as old:
        _check_length(path)
        with _opened(target, "w") as new:
            _define(old, new)
            digests = {name: _copy_values(old[name], new[name]) for name in old.variables if with_values}
    with _opened(target, "r") as new:
        for name, digest in digests.items():
            if digest != _copy_values(new[name], None):
                raise ValueError(f"the values of {name} did not survive the conversion to netCDF-4")


def _netcdf() -> Any:
    if not importlib.util.find_spec("netCDF4"):
        raise ValueError("it is classic netCDF, which needs the package netCDF4; install it with pip install netCDF4")
    return importlib.import_module("netCDF4")


@contextlib.contextmanager
def _opened(path: str, mode: str) -> Iterator[Any]:
    """netCDF takes some names for URLs and rewrites others, so it is given a descriptor's."""
    with open(path, "rb" if mode == "r" else "w+b") as handle:
        try:
            file = _netcdf().Dataset(f"/dev/fd/{handle.fileno()}", mode)
        except OSError as error:
            raise OSError(error.strerror) from None
        with file:
            yield file


def _check_length(path: str) -> None:
    """netCDF reads zeros past the end of a file, but fails past the end of one that is in memory."""
    with open(path, "rb") as handle, mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ) as memory:
        try:
            file = _netcdf().Dataset("mapped", memory=memory)
        except OSError:
            raise ValueError("the file is cut short") from None
        with file:
            for name, variable in file.variables.items():
                try:
                    _raw(variable)[tuple(slice(-1, None) for _ in variable.shape)]
                except RuntimeError:
                    raise ValueError(f"the file is cut short: it ends before the values of {name} do") from None


def _raw(variable: Any) -> Any:
    variable.set_auto_maskandscale(False)
    variable.set_auto_chartostring(False)
    return variable


def _define(old: Any, new: Any) -> None:
    for name, dimension in old.dimensions.items():
        new.createDimension(name, None if dimension.isunlimited() else len(dimension))
    _copy_attributes(old, new, _GLOBAL, _GLOBAL)
    for name, variable in old.variables.items():
        with naming(name):
            has_records = any(dimension.isunlimited() for dimension in variable.get_dims())
            chunks = _chunks_for(variable.shape, variable.dtype.itemsize) if has_records else None
            copy = new.createVariable(name, variable.dtype, variable.dimensions, chunksizes=chunks)
            _copy_attributes(variable, copy, variable._varid, copy._varid)


def _chunks_for(shape: Shape, itemsize: int) -> Shape:
    """Chunks that hardly overhang, since a variable that stays exact keeps them."""
    sizes = [max(1, size) for size in shape]
    largest = shape_of(next(tiles(tuple(sizes), (1,) * len(sizes), _CHUNK_BYTES // itemsize)))
    return tuple(math.ceil(size / math.ceil(size / side)) for size, side in zip(sizes, largest, strict=True))


def _copy_attributes(old: Any, new: Any, old_number: int, new_number: int) -> None:
    """The C library copies them, since netCDF4 would alter text that is not UTF-8 or has nulls."""
    library = ctypes.CDLL(_netcdf()._netCDF4.__file__)
    library.nc_strerror.restype = ctypes.c_char_p
    for key in old.ncattrs():
        if key in _BOOKKEEPING:
            continue
        if key == "_FillValue" and old_number != _GLOBAL and old.dtype.kind != "S":
            # netCDF-4 insists on the variable's own type, which old writers did not.
            fill = np.array(old.getncattr(key), old.dtype).ravel()[:1]
            status = library.nc_def_var_fill(new._grpid, new_number, 0, fill.ctypes.data_as(ctypes.c_void_p))
        else:
            status = library.nc_copy_att(old._grpid, old_number, key.encode(), new._grpid, new_number)
        if status:
            raise ValueError(f"netCDF-4 cannot hold the attribute {key}: {library.nc_strerror(status).decode()}")


def _copy_values(old: Any, new: Any | None) -> int:
    """Gives a checksum of the values."""
    digest = 0
    for slab in _slabs_of(old):
        values = np.ascontiguousarray(_raw(old)[slab], old.dtype.newbyteorder("="))
        digest = zlib.crc32(values.view(np.uint8).data, digest)
        if new is not None:
            _raw(new)[slab] = values
    return digest


def _slabs_of(variable: Any) -> Iterator[Slab]:
    itemsize = variable.dtype.itemsize
    return tiles(variable.shape, _chunks_for(variable.shape, itemsize), SLAB_BYTES // itemsize)
