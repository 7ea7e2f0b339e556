"""Sends h5py's own large reads down the direct path."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil

from .._access.direct import holds_plain_numbers, read
from .._access.header import filters_of
from .._advice.slabs import Shape
from .._arrays.selection import Hyperslab, hyperslab
from .._zfp import FILTER_ID

_LEAST_CELLS = 1 << 18
_DIRECT_PIPELINES = ([FILTER_ID], [FILTER_ID, h5py.h5z.FILTER_FLETCHER32])
_NUMBER_TYPES = (h5py.h5t.TypeIntegerID, h5py.h5t.TypeFloatID)
_OUTLINE = "h5zfp"

_replaced: dict[str, Any] = {}
"""The methods of `h5py.Dataset` that ours stand in for, while they do."""


def accelerate(enabled: bool = True) -> None:
    """Makes h5py's large reads of ZFP datasets in read-only files as fast as `h5zfp.read`, in this process.

    It covers `dataset[...]`, `read_direct` and `np.asarray(dataset)`. Results and exceptions stay h5py's.

    Args:
        enabled: False undoes it.
    """
    with phil:
        while _replaced:
            setattr(h5py.Dataset, *_replaced.popitem())
        if enabled:
            for name, wrapping in [("__getitem__", _getitem_around), ("read_direct", _read_direct_around)]:
                _replaced[name] = getattr(h5py.Dataset, name)
                method = wrapping(_replaced[name])
                method.__doc__ = _replaced[name].__doc__
                setattr(h5py.Dataset, name, method)


def _getitem_around(original: Callable[..., Any]) -> Callable[..., Any]:
    # h5py's method only checks its arguments before it calls its compiled reader. Calling that reader from here wins
    # back the time that sizing up a small read takes. A method that another package has put there is never skipped.
    is_h5pys = type(original) is type(h5py.Dataset.__len__)

    def __getitem__(self: h5py.Dataset, args: Any, new_dtype: Any = None) -> Any:
        if new_dtype is None and self._readonly:
            indices = args if type(args) is tuple else (args,)
            with phil:
                # Whatever fails here is done again by h5py, which raises its own exception.
                try:
                    reader, shape, cells_from = self._cache_props.get(_OUTLINE) or _outline(self)
                    is_large = shape and _most_cells(indices, shape, cells_from) >= _LEAST_CELLS
                    if is_large and _is_direct(self, hyperslab(indices, shape)):
                        return read(self, indices)
                    if reader and is_h5pys:
                        return reader.read(indices)
                except Exception:
                    pass
        return original(self, args, new_dtype)

    return __getitem__


def _outline(dataset: h5py.Dataset) -> tuple[Any, Shape, list[int]]:
    """h5py's compiled reader, if it has one; and for a large dataset, its shape and the cells from each axis on.

    It is kept with what h5py itself remembers of a read-only dataset, and so is forgotten with that.
    """
    shape = dataset.shape
    is_numeric = shape and isinstance(dataset.id.get_type(), _NUMBER_TYPES)
    shape = shape if is_numeric and math.prod(shape) >= _LEAST_CELLS else ()
    cells_from = [math.prod(shape[axis:]) for axis in range(len(shape) + 1)]
    outline = dataset._cache_props[_OUTLINE] = dataset._fast_reader if is_numeric else None, shape, cells_from
    return outline


def _most_cells(indices: tuple[Any, ...], shape: Shape, cells_from: list[int]) -> int:
    """No fewer than the cells that slices, integers and an Ellipsis select. Every read waits for this."""
    cells, axis = 1, 0
    for index in indices:
        if type(index) is slice:
            start, stop, _ = index.indices(shape[axis])
            cells *= stop - start
        elif index is ...:
            after = axis + len(shape) + 1 - len(indices)
            cells *= cells_from[axis] // cells_from[after]
            axis = after - 1
        axis += 1
    return cells * cells_from[axis]


def _read_direct_around(original: Callable[..., None]) -> Callable[..., None]:
    def read_direct(self: h5py.Dataset, dest: Any, source_sel: Any = None, dest_sel: Any = None) -> None:
        if type(dest) is np.ndarray and dest.size >= _LEAST_CELLS and dest.flags.carray:
            with phil, contextlib.suppress(Exception):
                source, place = (... if selection is None else selection for selection in (source_sel, dest_sel))
                is_plain = dest.dtype == self.dtype and hyperslab(place, dest.shape)
                if is_plain and _is_direct(self, hyperslab(source, self.shape)):
                    read(self, source, out=dest[place])
                    return
        original(self, dest, source_sel, dest_sel)

    return read_direct


def _is_direct(dataset: h5py.Dataset, slab: Hyperslab | None) -> bool:
    if slab is None or math.prod(slab.counts) < _LEAST_CELLS:
        return False
    if list(filters_of(dataset)) not in _DIRECT_PIPELINES or not holds_plain_numbers(dataset):
        return False
    file = dataset.file
    return file.mode == "r" and not file.swmr_mode and file.driver != "mpio" and not _suits_the_cache(dataset, slab)


def _suits_the_cache(dataset: h5py.Dataset, slab: Hyperslab) -> bool:
    """Whether most of the touched chunks' cells are left for later calls, which HDF5's chunk cache will then serve."""
    touched = 1
    for start, step, count, side in zip(slab.starts, slab.steps, slab.counts, dataset.chunks, strict=True):
        last = start + (count - 1) * step
        touched *= side * min(count, last // side - start // side + 1)
    _, cache_bytes, _ = dataset.id.get_access_plist().get_chunk_cache()
    return 2 * math.prod(slab.counts) < touched <= cache_bytes // dataset.dtype.itemsize
