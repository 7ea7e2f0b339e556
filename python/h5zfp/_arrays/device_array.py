"""The result of a read onto a GPU."""

import math
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from .._library import check, ffi, lib
from . import dlpack
from .elements import Element


class DeviceArray:
    """A complete, C-ordered array in a CUDA device's memory, from `h5zfp.read`.

    Hand it to a framework, without a copy: `torch.from_dlpack(x)`, `cupy.asarray(x)` or `jax.numpy.from_dlpack(x)`.
    The memory lasts until this object and all arrays made from it are gone.
    """

    _shape: tuple[int, ...]
    _element: Element
    _address: int
    _ordinal: int
    _owner: object

    def __init__(self) -> None:
        raise TypeError('a DeviceArray comes from h5zfp.read(..., device="cuda")')

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._shape

    @property
    def dtype(self) -> str:
        """The type's name, such as `"float32"` or `"bfloat16"`. Packed integers are in `"uint8"`."""
        return self._element.array_type

    @property
    def device(self) -> str:
        """Such as `"cuda:0"`."""
        return f"cuda:{self._ordinal}"

    def __repr__(self) -> str:
        return f"<h5zfp.DeviceArray {self.shape} {self.dtype} on {self.device}>"

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        typestr = "<V2" if self.dtype == "bfloat16" else self._element.storage.str
        data = (self._address if all(self.shape) else 0, False)
        return {"version": 3, "shape": self.shape, "typestr": typestr, "data": data, "strides": None, "stream": None}

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The read was complete when it returned, so no `stream` has anything to wait for."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"a DeviceArray makes no copies; import it on {self.device}, and copy that")
        # NumPy makes the capsule, for an array whose items it never looks at. A deleter written in Python could not
        # run while an exception is in flight, or once the interpreter has ended; NumPy's can.
        interface = {"shape": self.shape, "typestr": self._element.storage.str, "data": (self._address, False)}
        stand_in = np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}, owner=self))
        # The protocol lets any consumer be given the older kind of capsule, which every NumPy can make.
        capsule = stand_in.__dlpack__()
        tensor, _ = dlpack.opened(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        if self.dtype == "bfloat16":
            tensor.code = dlpack.BFLOAT
        return capsule

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(f"the array is on {self.device}; for a NumPy array, read it without device=")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a DeviceArray cannot be pickled; make it a PyTorch, CuPy or JAX array first")


def allocate(shape: tuple[int, ...], element: Element, ordinal: int | None) -> DeviceArray:
    """On device `ordinal`, or the one that the settings choose. Packed rows start as zeros, for their padding."""
    memory, size = ffi.new("h5zfp_memory *"), math.prod(shape) * element.storage.itemsize
    if size >= 1 << 63:
        raise MemoryError(f"an array of shape {shape} is too large for any device")
    check(lib.h5zfp_allocate(-1 if ordinal is None else ordinal, size, element.per_item > 1, memory))
    array = DeviceArray.__new__(DeviceArray)
    array._owner = ffi.gc(ffi.cast("void *", memory.owner), lib.h5zfp_free)
    array._shape, array._element = shape, element
    array._address, array._ordinal = int(ffi.cast("uintptr_t", memory.data)), memory.ordinal
    return array
