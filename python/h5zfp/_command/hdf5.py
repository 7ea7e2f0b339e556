"""The calls of h5py's HDF5 that h5py lacks, and reads and writes that convert nothing.

h5py turns values into NumPy's types, which cannot hold all of HDF5's and lose the padding and encoding of strings. Here
a value keeps its stored type, as a row of bytes.
"""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from h5py import h5s, h5t
from h5py._objects import phil
from numpy.typing import NDArray

from .._advice.slabs import Slab, shape_of

Rows = NDArray[np.uint8]
"""The bytes of values, a row for each."""

DEFAULT = 0
"""HDF5's default property list."""

# A handle finds the symbols of the libraries that it links, and this module links HDF5 in every build of h5py.
_LIBRARY = ctypes.CDLL(h5py.defs.__file__)
# These return an id, which has 64 bits. The others return an int.
for _name in ("H5Acreate2", "H5Aget_create_plist", "H5Rdereference2", "H5Rget_region", "H5Tcopy"):
    getattr(_LIBRARY, _name).restype = ctypes.c_int64


class _Error(ctypes.Structure):
    """`H5E_error2_t`."""

    _fields_ = (
        ("ids", ctypes.c_int64 * 3),
        ("line", ctypes.c_uint),
        ("place", ctypes.c_char_p * 2),
        ("text", ctypes.c_char_p),
    )


def call(function: str, *arguments: Any) -> int:
    """Calls HDF5 with h5py's ids, integers, bytes and arrays. Raises an `OSError` with the cause of a failure."""
    with phil:
        result: int = getattr(_LIBRARY, function)(*map(_for_c, arguments))
        if result < 0:
            raise OSError(_cause() or f"{function} failed")
    return result


def _for_c(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    # A narrower integer is passed in the same register.
    return argument if isinstance(argument, bytes) else ctypes.c_int64(getattr(argument, "id", argument))


def _cause() -> str:
    """The innermost entry of HDF5's error stack."""
    texts: list[bytes] = []

    def note(_: int, error: Any, __: Any) -> int:
        texts.append(error.contents.text or b"")
        return 0

    walker = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.POINTER(_Error), ctypes.c_void_p)(note)
    _LIBRARY.H5Ewalk2(ctypes.c_int64(DEFAULT), 0, walker, None)
    return texts[0].decode(errors="replace") if texts else ""


def has_pointers(datatype: h5t.TypeID) -> bool:
    """Whether its values lead to other places in their file, as references and items of variable length do."""
    match datatype.get_class():
        case h5t.COMPOUND:
            return any(map(has_pointers, map(datatype.get_member_type, range(datatype.get_nmembers()))))
        case h5t.ARRAY:
            return has_pointers(datatype.get_super())
        case h5t.STRING:
            return bool(datatype.is_variable_str())
    return datatype.get_class() in (h5t.VLEN, h5t.REFERENCE)


@contextlib.contextmanager
def read_rows(source: Any, slab: Slab = ()) -> Iterator[Rows]:
    """A slab of a `DatasetID`, or all of an `AttrID`. What the values point to is freed afterwards."""
    datatype, (in_memory, in_file) = source.get_type(), _spaces(source, slab)
    rows = np.zeros((in_memory.get_simple_extent_npoints(), datatype.get_size()), np.uint8)
    if rows.size and isinstance(source, h5py.h5a.AttrID):
        call("H5Aread", source, datatype, rows)
    elif rows.size:
        call("H5Dread", source, datatype, in_memory, in_file, DEFAULT, rows)
    try:
        yield rows
    finally:
        if rows.size and has_pointers(datatype):
            call("H5Dvlen_reclaim", datatype, in_memory, DEFAULT, rows)


def write_rows(target: Any, rows: Rows, slab: Slab = ()) -> None:
    if rows.size and isinstance(target, h5py.h5a.AttrID):
        call("H5Awrite", target, target.get_type(), rows)
    elif rows.size:
        call("H5Dwrite", target, target.get_type(), *_spaces(target, slab), DEFAULT, rows)


def _spaces(owner: Any, slab: Slab) -> tuple[h5s.SpaceID, h5s.SpaceID]:
    in_file = owner.get_space()
    if not slab:
        return in_file, in_file
    in_file.select_hyperslab(tuple(part.start for part in slab), shape_of(slab))
    return h5s.create_simple(shape_of(slab)), in_file


def attribute_names(owner: Any) -> list[bytes]:
    """In the order of their creation, or as they are stored where the file does not keep that."""
    names: list[bytes] = []
    if keeps_attribute_order(owner):
        h5py.h5a.iterate(owner, names.append, index_type=h5py.h5.INDEX_CRT_ORDER)
    else:
        h5py.h5a.iterate(owner, names.append, order=h5py.h5.ITER_NATIVE)
    return names


def keeps_attribute_order(owner: Any) -> bool:
    flags = np.zeros(1, np.uintc)
    call("H5Pget_attr_creation_order", owner.get_create_plist(), flags)
    return bool(flags[0])
