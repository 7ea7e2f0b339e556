"""Reads and writes that go round HDF5's filter pipeline, many chunks at a time."""

import functools
import math
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil
from numpy.typing import NDArray

from .._arrays.destination import converted, filled
from .._arrays.elements import ELEMENTS, Element, name_of
from .._arrays.selection import Picks, picks_or_none
from .._arrays.transfer import array_of, interruptible, lists_of, on_host
from .._arrays.view import View, is_array, view_of
from .._library import HDF5, ffi, lib
from .fills import declared_missing, filled_in
from .handle import Handle
from .header import mode_of

LEAST_DIRECT_CELLS: int = lib.h5zfp_least_direct_cells()
"""A smaller read does not repay a look at how its dataset is stored."""


def read(dataset: h5py.Dataset, selection: Any = ..., *, device: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """Gives `dataset[selection]`, bit for bit, decoded on all cores or on the GPU.

    Args:
        dataset: Any dataset. Those that ZFP does not compress are read by HDF5.
        selection: Any index that h5py takes. Slices, integers, an Ellipsis and lists are the fast ones. Any number of
            axes may have lists, in any order, and each list selects along its own axis.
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
        check_open(dataset)
        picks = picks_or_none(selection, dataset.shape) if dataset.shape else None
        if picks is None or not holds_plain_numbers(dataset):
            values = _by_lists(dataset, picks) if picks and picks.lists else dataset[selection]
            return converted(values, device, dtype, out)
        if math.prod(picks.counts) >= LEAST_DIRECT_CELLS and (handle := Handle.of_file_object(dataset)):
            return handle.read(picks, device, dtype, out)

        def fill(view: View, element: Element) -> None:
            array, _strides = array_of(view, element, picks)
            cells = (picks.starts, picks.steps, picks.counts, lists_of(picks))
            interruptible(lib.h5zfp_read_in, HDF5, dataset.id.id, *cells, array)

        return filled(fill, picks.shape, device, dataset.dtype if dtype is None else dtype, out)


def _by_lists(dataset: h5py.Dataset, picks: Picks) -> NDArray[Any]:
    """h5py takes one ascending list. So it gets the first, and a slice that spans each other."""
    indices = picks.indices()
    within: dict[int, NDArray[Any]] = {}
    for axis, cells in picks.lists.items():
        if within:
            indices[axis] = slice(cells.min(initial=dataset.shape[axis]), cells.max(initial=-1) + 1)
            within[axis] = cells - indices[axis].start
        else:
            indices[axis], within[axis] = np.unique(cells, return_inverse=True)
    values: NDArray[Any] = dataset[tuple(indices)]
    for axis, cells in within.items():
        values = values.take(cells, axis)
    return values.reshape(picks.shape + values.shape[len(indices) :])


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
        picks = picks_or_none(selection, dataset.shape) if holds_plain_numbers(dataset) else None
        view, is_direct = view_of(array), picks is not None and not picks.lists
        if picks and is_direct and view.shape != picks.shape:
            raise ValueError(f"the array has shape {view.shape}, and the selection {picks.shape}")
        if view.type_name != dataset.dtype.name and (is_direct or not isinstance(array, np.ndarray)):
            raise TypeError(f"the array holds {view.type_name}, and the dataset {dataset.dtype.name}; convert it first")
        if picks and is_direct:
            described, _strides = array_of(view, ELEMENTS[view.type_name], picks)
            cells = (picks.starts, picks.steps, picks.counts)
            interruptible(lib.h5zfp_write_in, HDF5, dataset.id.id, *cells, described, _missing_in_attributes(dataset))
        else:
            dataset[selection] = on_host(array)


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


def is_worth_reading(dataset: h5py.Dataset, picks: Picks) -> bool:
    """Whether `read` is faster than h5py for these slices, and has the same effect on an array that it fills."""
    with phil:
        return bool(lib.h5zfp_is_worth_reading_in(HDF5, dataset.id.id, picks.starts, picks.steps, picks.counts))


def check_open(dataset: h5py.Dataset) -> None:
    if not isinstance(dataset, h5py.Dataset):
        raise TypeError(f"the dataset is a {type(dataset).__name__}, and not an h5py.Dataset")
    if not dataset.id.valid:
        raise ValueError("the dataset is not open; its file has been closed")


def holds_plain_numbers(dataset: h5py.Dataset) -> bool:
    """Whether it has axes, and numbers that the file stores as NumPy would."""
    dtype = dataset.dtype
    return bool(name_of(dtype) in ELEMENTS and dataset.id.get_type() == _stored_type(dtype.str) and dataset.shape)


@functools.cache
def _stored_type(dtype: str) -> Any:
    return h5py.h5t.py_create(dtype)
