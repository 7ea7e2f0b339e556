"""The C library: its functions, its failures, and its handle on h5py's HDF5."""

import os
from typing import Any

import h5py

from .h5zzfp import ffi, lib

__all__ = ["HDF5", "DamagedError", "GpuError", "check", "ffi", "last_error", "lib"]


class GpuError(RuntimeError):
    """A call needed a GPU, and could use none."""


class DamagedError(OSError):
    """The stored bytes are not what a writer left."""


_EXCEPTIONS: dict[int, type[BaseException]] = {
    lib.H5ZFP_INTERRUPTED: KeyboardInterrupt,
    lib.H5ZFP_REFUSED: ValueError,
    lib.H5ZFP_NO_GPU: GpuError,
    lib.H5ZFP_NO_MEMORY: MemoryError,
}


def last_error() -> str:
    """Why this thread's latest failed call, or filter callback, failed."""
    return str(ffi.string(lib.h5zfp_last_error()), errors="replace")


def check(status: int) -> None:
    """Raises the exception for a failed call's status. Call it on the same thread, before any other call."""
    if status < 0 and (errno := lib.h5zfp_last_errno()):
        raise OSError(errno, last_error())
    if status == lib.H5ZFP_FAILED and lib.h5zfp_last_error_kind() == lib.H5ZFP_DAMAGED:
        raise DamagedError(last_error())
    if status < 0:
        raise _EXCEPTIONS.get(status, OSError)(last_error())


def bytes_made_by(function: Any, *arguments: Any) -> bytes:
    """Calls a function whose last two arguments receive a new buffer and its size, and frees that buffer."""
    buffer, size = ffi.new("void **"), ffi.new("size_t *")
    check(function(*arguments, buffer, size))
    try:
        return bytes(ffi.buffer(buffer[0], size[0]))
    finally:
        lib.h5zfp_free_chunk(buffer[0])


def _hdf5_of(library: str) -> Any:
    found = ffi.new("h5zfp_hdf5 **")
    check(lib.h5zfp_hdf5_of_library(os.fsencode(library), found))
    return found[0]


# In conda-forge's and Debian's builds, no other module of h5py links HDF5.
HDF5 = _hdf5_of(h5py.defs.__file__)
"""The `h5zfp_hdf5 *` that h5py's ids belong to. That HDF5 is not thread-safe: hold `h5py._objects.phil` to use it."""
