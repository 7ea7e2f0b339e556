"""Where a caller's array lies in memory, whichever library made it."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._library import check, ffi, lib
from . import dlpack
from .elements import name_of


@dataclass(slots=True)
class View:
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In items."""
    type_name: str
    read_only: bool
    owner: object
    """Keeps the memory alive."""
    stream: int | None = None
    """For device memory: the CUDA stream whose work on the array comes first."""
    is_queued: bool = False
    """That stream is the array's own, and can wait for a read in the host's place."""

    def ordinal(self) -> int:
        """The CUDA device that holds it."""
        found = ffi.new("int *")
        check(lib.h5zfp_device_of(ffi.cast("void *", self.address), found))
        return int(found[0])


def is_array(array: Any) -> bool:
    return hasattr(array, "__dlpack__") or hasattr(array, "__cuda_array_interface__")


def view_of(array: Any) -> View:
    """Describes an array for which `is_array` holds. A NumPy array's byte order is left to the caller."""
    if isinstance(array, np.ndarray):
        if not array.flags.aligned:
            raise ValueError(f"the array's items are not aligned for {array.dtype.name}")
        strides = tuple(stride // max(array.itemsize, 1) for stride in array.strides)
        return View(array.ctypes.data, array.shape, strides, name_of(array.dtype), not array.flags.writeable, array)
    if _is_plain_cuda_tensor(array):
        return _from_tensor(array)
    # DLPack comes first, since it has bfloat16.
    return _from_dlpack(array) if hasattr(array, "__dlpack__") else _from_interface(array)


def queued_view_of(array: Any) -> View:
    """As `view_of`, for a read that does not wait. It does wait if the array's library names no current stream."""
    if _is_plain_cuda_tensor(array):
        view = _from_tensor(array)
        view.is_queued = True
    elif getattr(array, "__cuda_array_interface__", {}).get("stream"):
        view = _from_interface(array)
        view.is_queued = True
    else:
        view = view_of(array)
    if view.stream is None:
        raise ValueError("wait=False needs an out= on the GPU, and this one is on the host")
    return view


def _is_plain_cuda_tensor(array: Any) -> bool:
    """Any other tensor is left to DLPack, which says what is wrong with it."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(array, torch.Tensor) and array.is_cuda):
        return False
    return array.layout == torch.strided and not array.requires_grad and not array.is_neg()


def _from_tensor(tensor: Any) -> View:
    """DLPack would not name its stream, and would take longer than decoding a small crop."""
    stream = sys.modules["torch"].cuda.current_stream(tensor.device).cuda_stream or dlpack.LEGACY_STREAM
    type_name = str(tensor.dtype).removeprefix("torch.")
    return View(tensor.data_ptr(), tuple(tensor.shape), tensor.stride(), type_name, False, tensor, stream)


def _from_dlpack(array: Any) -> View:
    kind = int(array.__dlpack_device__()[0])
    if kind not in dlpack.HOST_DEVICES + dlpack.CUDA_DEVICES:
        raise ValueError(f"the array is neither on the host nor on a CUDA device: its DLPack device type is {kind}")
    stream = dlpack.LEGACY_STREAM if kind in dlpack.CUDA_DEVICES else None
    capsule = _capsule_of(array, stream)
    tensor, read_only = dlpack.opened(capsule)
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else _dense(shape)
    # JAX's arrays cannot be changed, and its capsules are of the kind that cannot say so.
    read_only = read_only or type(array).__module__.startswith("jax")
    address = (tensor.data or 0) + tensor.byte_offset
    return View(address, shape, strides, tensor.type_name(), read_only, capsule, stream)


def _capsule_of(array: Any, stream: int | None) -> Any:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        # This is how the protocol has a producer say that it is older than version 1.
        return array.__dlpack__(stream=stream)


def _from_interface(array: Any) -> View:
    interface = array.__cuda_array_interface__
    (address, read_only), shape, dtype = interface["data"], tuple(interface["shape"]), np.dtype(interface["typestr"])
    byte_strides = interface.get("strides") or ()
    if interface.get("mask") is not None or not dtype.isnative or any(step % dtype.itemsize for step in byte_strides):
        raise ValueError("the device array is masked, byte-swapped or not aligned")
    strides = tuple(step // dtype.itemsize for step in byte_strides) or _dense(shape)
    return View(
        address, shape, strides, name_of(dtype), read_only, array, interface.get("stream") or dlpack.LEGACY_STREAM
    )


def _dense(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
