"""Reads and writes that go round HDF5's filter pipeline, many chunks at a time."""

import contextlib
import dataclasses
import io
import re
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil

from ._device_array import allocate
from ._dlpack import THREAD_STREAM
from ._elements import ELEMENTS, Element, element_named
from ._library import lib
from ._selection import Hyperslab, hyperslab
from ._transfer import transfer
from ._view import View, is_array, view_of


def read(dataset: h5py.Dataset, selection: Any = ..., *, device: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """Gives `dataset[selection]`, bit for bit, decoded on all cores or on the GPU.

    Args:
        dataset: Any dataset. Those that ZFP does not compress are read by HDF5.
        selection: Any index that h5py takes. Slices, integers and an Ellipsis are the fast ones.
        device: `"cpu"` for a NumPy array, or `"cuda"` or `"cuda:1"` for a `DeviceArray`. By default, the CPU, or
            wherever `out` is.
        dtype: The type to store. Floats round to any float type, `"bfloat16"` included. Integers saturate to any
            integer type, or to `"int4"`, `"uint4"`, `"int2"`, `"uint2"` or `"uint1"`, which are packed into bytes
            along the last axis, from the low bit up.
        out: A host or device array to fill and return, of the result's shape and type.

    Raises:
        GpuError: The call needs a GPU and can use none.
        OSError: The file cannot be read. If a chunk is damaged, this is a `DamagedError`.
    """
    on_cuda, ordinal = _device_named(device)
    with phil:
        slab = _direct_slab(dataset, selection)
        if slab is None and not on_cuda and dtype is None and out is None:
            return dataset[selection]
        if slab is None:
            values = np.asarray(dataset[selection])
            with _in_memory(values.shape, values.dtype) as staged:
                staged[0] = values
                return read(staged, 0, device=device, dtype=dtype, out=out)

        dtype = dataset.dtype if dtype is None else dtype
        element = element_named(dtype)
        shape, result = element.array_shape(slab.shape), out
        if out is None and on_cuda:
            result = allocate(shape, element, ordinal)
        elif out is None:
            result = (np.zeros if element.per_item > 1 else np.empty)(shape, _host_type(dtype, element))
        elif not is_array(out):
            raise TypeError(f"out is a {type(out).__name__}, and not a NumPy, DLPack or CUDA array")
        view = view_of(result)
        if out is None and on_cuda:
            # No work is queued on a new array, and a graph capture may have the default stream tied up.
            view = dataclasses.replace(view, stream=THREAD_STREAM)
        if out is not None:
            _check_out(view, shape, element)
            _check_device(view, device)
        transfer(lib.h5zfp_read_in, dataset, slab, view, element)

    if isinstance(result, np.ndarray) and not result.dtype.isnative:
        result.byteswap(inplace=True)
    return result[()] if out is None and not on_cuda and not shape else result


def write(dataset: h5py.Dataset, array: Any, selection: Any = ...) -> None:
    """Stores the bytes that `dataset[selection] = array` would, encoded on all cores or on the GPU.

    Args:
        dataset: Any dataset. Those that ZFP does not compress are written by HDF5.
        array: A host or device array of the selection's shape and the dataset's type.
        selection: Any index that h5py takes. Cover whole chunks: the rest of a partly covered chunk is encoded again,
            which in a lossy mode adds to its error.
    """
    if isinstance(array, np.ndarray) or not is_array(array):
        array = np.asarray(array)
        array = np.require(array, array.dtype.newbyteorder("="), "A")
    with phil:
        slab, view = _direct_slab(dataset, selection), view_of(array)
        if slab is None and isinstance(array, np.ndarray):
            dataset[selection] = array
        elif slab is None:
            with _in_memory(view.shape, dataset.dtype) as staged:
                write(staged, array, 0)
                dataset[selection] = staged[0]
        elif view.shape != slab.shape:
            raise ValueError(f"the array has shape {view.shape}, and the selection {slab.shape}")
        elif view.type_name != dataset.dtype.name:
            raise TypeError(f"the array holds {view.type_name}, and the dataset {dataset.dtype.name}; convert it first")
        else:
            transfer(lib.h5zfp_write_in, dataset, slab, view, ELEMENTS[view.type_name])


def _direct_slab(dataset: h5py.Dataset, selection: Any) -> Hyperslab | None:
    """None unless this selects a hyperslab of numbers that the file stores as NumPy would."""
    if not isinstance(dataset, h5py.Dataset):
        raise TypeError(f"the dataset is a {type(dataset).__name__}, and not an h5py.Dataset")
    if not dataset.id.valid:
        raise ValueError("the dataset is not open; its file has been closed")
    is_plain = dataset.dtype.name in ELEMENTS and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    return hyperslab(selection, dataset.shape) if is_plain and dataset.shape else None


@contextlib.contextmanager
def _in_memory(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[h5py.Dataset]:
    """A dataset whose item 0 has this shape, for what h5py must select and the library must convert or move."""
    if dtype.name not in ELEMENTS:
        raise TypeError(f"{dtype} values go only to and from NumPy arrays, and without device=, dtype= or out=")
    with h5py.File(io.BytesIO(), "w") as file:
        yield file.create_dataset("staged", (1, *shape), dtype.str)


def _device_named(device: Any) -> tuple[bool, int | None]:
    """Whether it is a CUDA device, and its ordinal if it gives one."""
    found = re.fullmatch(r"cpu|(cuda)(?::(\d{1,4}))?", "cpu" if device is None else str(device).replace(" ", ""), re.I)
    if not found:
        raise ValueError(f"the device {device!r} is not 'cpu', 'cuda', or one such as 'cuda:1'")
    return bool(found[1]), int(found[2]) if found[2] else None


def _host_type(dtype: Any, element: Element) -> np.dtype[Any]:
    """Keeps what the element leaves out: a byte order, or the bfloat16 that another package has given NumPy."""
    with contextlib.suppress(TypeError, ValueError):
        named: np.dtype[Any] = np.dtype(dtype)
        if element.per_item == 1 and named.name == element.name:
            return named
    return element.storage


def _check_out(view: View, shape: tuple[int, ...], element: Element) -> None:
    if view.shape != shape:
        raise ValueError(f"out has shape {view.shape}, and the result {shape}")
    if view.type_name not in (element.array_type, element.storage.name):
        raise TypeError(f"out holds {view.type_name}, and the result {element.array_type}; dtype= chooses that")
    if view.read_only:
        raise ValueError("out is read-only")
    if all(shape) and any(stride == 0 and size > 1 for stride, size in zip(view.strides, shape, strict=True)):
        raise ValueError("out is broadcast, so its items share their memory")
    if element.per_item > 1 and shape and shape[-1] > 1 and view.strides[-1] != 1:
        raise ValueError(f"for {element.name}, out must be contiguous along its last axis")


def _check_device(view: View, device: Any) -> None:
    on_cuda, ordinal = _device_named(device)
    if device is not None and on_cuda != (view.stream is not None):
        raise ValueError(f"out is on {'the CPU' if on_cuda else 'a GPU'}, and device is {device!r}")
    if ordinal is not None and all(view.shape) and ordinal != view.ordinal():
        raise ValueError(f"out is on cuda:{view.ordinal()}, and device is {device!r}")
