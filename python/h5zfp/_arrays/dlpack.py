"""DLPack's structures, as `dlpack.h` lays them out."""

import ctypes
from typing import Any

CUDA = 2
HOST_DEVICES = (1, 3)
"""Plain and pinned memory."""
CUDA_DEVICES = (CUDA, 13)
"""Device and managed memory."""
LEGACY_STREAM = 1
THREAD_STREAM = 2
BFLOAT = 4

_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", BFLOAT: "bfloat", 5: "complex", 6: "bool"}
_READ_ONLY, _IS_COPIED = 1, 2


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )

    def type_name(self) -> str:
        name = _TYPE_NAMES.get(self.code, f"DLPack type {self.code}, of width ")
        return f"{name}{self.bits}" + (f"x{self.lanes}" if self.lanes != 1 else "")


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


# `ctypes.pythonapi`'s own function objects are shared with every other package, and so are their types.
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def opened(capsule: Any) -> tuple[Tensor, bool]:
    """The tensor in a capsule, and whether it must not be written. It lasts as long as the capsule, which frees it."""
    if _name_of(capsule) == b"dltensor":
        return Tensor.from_address(_pointer_of(capsule, b"dltensor")), False
    managed = _Versioned.from_address(_pointer_of(capsule, b"dltensor_versioned"))
    if managed.major != 1:
        raise BufferError(f"the array gave version {managed.major} of DLPack when asked for version 1")
    return managed.tensor, bool(managed.flags & (_READ_ONLY | _IS_COPIED))
