"""Finds where the bytes are of a file that h5py has opened on a Python file object."""

import contextlib
import ctypes
import io
import os
import sys
from typing import Any

import h5py

from .remote import RemoteFile

_driver_info = ctypes.PyDLL(h5py.defs.__file__).H5Pget_driver_info
_driver_info.argtypes = [ctypes.c_int64]
_driver_info.restype = ctypes.c_void_p


def place_of(dataset: h5py.Dataset) -> bytes | RemoteFile | None:
    """The path, or the fsspec file, behind a dataset's file object. None if there is no such thing."""
    access = h5py.h5i.get_file_id(dataset.id).get_access_plist()
    if access.get_driver() != h5py.h5fd.fileobj_driver:
        return None
    # h5py has no call for this. What its driver keeps in the list is the object itself.
    file: Any = ctypes.cast(_driver_info(access.id), ctypes.py_object).value
    if _is_fsspecs(file, "spec", "AbstractBufferedFile"):
        return RemoteFile.of(file)
    return _path_of(file.f if _is_fsspecs(file, "implementations.local", "LocalFileOpener") else file)


def _is_fsspecs(file: Any, module: str, name: str) -> bool:
    return isinstance(file, getattr(sys.modules.get(f"fsspec.{module}"), name, ()))


def _path_of(file: Any) -> bytes | None:
    # Subclasses and wrappers, such as gzip's and tarfile's, may have a descriptor whose bytes are not their own.
    raw = file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file
    if type(raw) is io.FileIO and not isinstance(raw.name, int):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(raw.fileno()), os.stat(raw.name)):
                return os.fsencode(raw.name)
    return None
