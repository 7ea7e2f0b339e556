"""Reads and writes that go round HDF5's filter pipeline, many chunks at a time."""

import contextlib
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil

from .._arrays.destination import device_named, filled
from .._arrays.elements import ELEMENTS, Element
from .._arrays.selection import Hyperslab, hyperslab
from .._arrays.transfer import array_of, interruptible
from .._arrays.view import View, is_array, view_of
from .._library import HDF5, ffi, lib
from .fills import declared_missing, filled_in
from .handle import Handle
from .header import mode_of

_CHUNKS_LISTED_PER_CALL = 64
"""Listing this many chunks takes about as long as all that a listed dataset spares one call."""


@dataclass
class _Memo:
    """What `read` remembers on a dataset's object. One that is read often, in a read-only file, is listed once."""

    calls: int = 0
    is_settled: bool = False
    handle: Handle | None = None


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
    with phil:
        if (handle := _listed(dataset)) and (slab := hyperslab(selection, handle.shape)):
            return handle.read(slab, device, dtype, out)
        slab = _direct_slab(dataset, selection)
        if slab is None:
            return converted(dataset[selection], device, dtype, out)

        def fill(view: View, element: Element) -> None:
            _transfer(lib.h5zfp_read_in, dataset, slab, view, element)

        return filled(fill, slab.shape, device=device, dtype=dataset.dtype if dtype is None else dtype, out=out)


def converted(values: Any, device: Any, dtype: Any, out: Any) -> Any:
    """Values from the host, as `read` gives them for these arguments."""
    if not device_named(device)[0] and dtype is None and out is None:
        return values
    values = np.asarray(values)
    with phil, _in_memory(values.shape, values.dtype) as staged:
        staged[0] = values
        return read(staged, 0, device=device, dtype=dtype, out=out)


def _listed(dataset: h5py.Dataset) -> Handle | None:
    check_open(dataset)
    memo: _Memo = vars(dataset).setdefault("_h5zfp_memo", _Memo())
    if memo.is_settled:
        return memo.handle
    memo.calls += 1
    # Listing is put off until the calls so far have lost as much time as it takes.
    if memo.calls > 1 and (memo.calls * _CHUNKS_LISTED_PER_CALL >= chunk_count(dataset)):
        memo.is_settled = True
        if holds_plain_numbers(dataset):
            with contextlib.suppress(ValueError):
                memo.handle = Handle.of(dataset, lib.h5zfp_reader_borrow_in)
    return memo.handle


def chunk_count(dataset: h5py.Dataset) -> int:
    if not dataset.chunks:
        return 0
    return math.prod(-(-size // side) for size, side in zip(dataset.shape, dataset.chunks, strict=True))


def write(dataset: h5py.Dataset, array: Any, selection: Any = ...) -> None:
    """Stores the bytes that `dataset[selection] = array` would, encoded on all cores or on the GPU.

    Args:
        dataset: Any dataset. Those that ZFP does not compress are written by HDF5.
        array: A host or device array of the selection's shape and the dataset's type. The cells that a masked array
            masks get the dataset's fill value, or NaN if it has none.
        selection: Any index that h5py takes. Whole chunks are the fastest.

    Values that the attributes `_FillValue` and `missing_value` name are kept exactly too, which h5py's own writes
    cannot do.
    """
    check_open(dataset)
    if isinstance(array, np.ndarray) or not is_array(array):
        array = filled_in(np.asanyarray(array), dataset)
        array = np.require(array, array.dtype.newbyteorder("="), "A")
    with phil:
        slab, view = _direct_slab(dataset, selection), view_of(array)
        if slab is None and isinstance(array, np.ndarray):
            dataset[selection] = array
        elif slab is None:
            dataset[selection] = on_host(array, dataset.dtype)
        elif view.shape != slab.shape:
            raise ValueError(f"the array has shape {view.shape}, and the selection {slab.shape}")
        elif view.type_name != dataset.dtype.name:
            raise TypeError(f"the array holds {view.type_name}, and the dataset {dataset.dtype.name}; convert it first")
        else:
            _transfer(
                lib.h5zfp_write_in, dataset, slab, view, ELEMENTS[view.type_name], _missing_in_attributes(dataset)
            )


def _missing_in_attributes(dataset: h5py.Dataset) -> Any:
    """The `h5zfp_cells *` for them."""
    values = dict.fromkeys(declared_missing(dataset.attrs, dataset.dtype))
    cells = ffi.new("h5zfp_cells *")
    most = len(cells.cells)
    if len(values) > most and mode_of(dataset)[0] not in (None, "reversible"):
        raise ValueError(f"the attributes of {dataset.name} name {len(values)} missing values, and ZFP keeps {most}")
    cells.cells = [int(value.view(f"u{value.itemsize}")) for value in values][:most]
    cells.count = min(len(values), most)
    return cells


def on_host(array: Any, dtype: np.dtype[Any] | None = None) -> np.ndarray[Any, Any]:
    """The values of a host or device array, or of what NumPy takes for one. Another library's must hold `dtype`."""
    if isinstance(array, np.ndarray) or not is_array(array):
        values: np.ndarray[Any, Any] = np.asanyarray(array)
        return values
    view = view_of(array)
    with phil, _in_memory(view.shape, np.dtype(view.type_name) if dtype is None else dtype) as staged:
        write(staged, array, 0)
        return np.asarray(staged[0])


def _transfer(function: Any, dataset: h5py.Dataset, slab: Hyperslab, view: View, element: Element, *more: Any) -> None:
    array, _strides = array_of(view, element, slab)
    interruptible(function, HDF5, dataset.id.id, slab.starts, slab.steps, slab.counts, array, *more)


def check_open(dataset: h5py.Dataset) -> None:
    if not isinstance(dataset, h5py.Dataset):
        raise TypeError(f"the dataset is a {type(dataset).__name__}, and not an h5py.Dataset")
    if not dataset.id.valid:
        raise ValueError("the dataset is not open; its file has been closed")


def holds_plain_numbers(dataset: h5py.Dataset) -> bool:
    """Whether it has axes, and numbers that the file stores as NumPy would."""
    dtype = dataset.dtype
    return bool(dtype.name in ELEMENTS and dataset.id.get_type() == h5py.h5t.py_create(dtype) and dataset.shape)


def _direct_slab(dataset: h5py.Dataset, selection: Any) -> Hyperslab | None:
    """None unless this selects a hyperslab of plain numbers."""
    check_open(dataset)
    return hyperslab(selection, dataset.shape) if holds_plain_numbers(dataset) else None


@contextlib.contextmanager
def _in_memory(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[h5py.Dataset]:
    """A dataset whose item 0 has this shape, for what h5py must select and the library must convert or move."""
    if dtype.name not in ELEMENTS:
        raise TypeError(f"{dtype} values go only to and from NumPy arrays, and without device=, dtype= or out=")
    with h5py.File(io.BytesIO(), "w") as file:
        yield file.create_dataset("staged", (1, *shape), dtype.str)
