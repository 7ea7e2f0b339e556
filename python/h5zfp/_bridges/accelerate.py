"""Sends h5py's own large reads down the direct path."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np

from .._access.direct import LEAST_DIRECT_CELLS, holds_plain_numbers, is_worth_reading, read
from .._arrays.selection import picks_or_none

# h5py gets any read that has failed so, and raises its own exception.
_FAILURES = (MemoryError, OSError, RuntimeError, TypeError, ValueError)

_replaced: dict[str, Any] = {}
"""The methods of `h5py.Dataset` that ours stand in for, while they do."""


def accelerate(enabled: bool = True) -> None:
    """Makes h5py's large reads of ZFP datasets in read-only files as fast as `h5zfp.read`, in this process.

    It covers `dataset[...]`, `read_direct` and `np.asarray(dataset)`. Results and exceptions stay h5py's.

    Args:
        enabled: False undoes it.
    """
    while _replaced:
        setattr(h5py.Dataset, *_replaced.popitem())
    if enabled:
        for name, wrapping in [("__getitem__", _getitem_around), ("read_direct", _read_direct_around)]:
            _replaced[name] = original = getattr(h5py.Dataset, name)
            setattr(h5py.Dataset, name, functools.wraps(original)(wrapping(original)))


def _getitem_around(original: Callable[..., Any]) -> Callable[..., Any]:
    def __getitem__(self: h5py.Dataset, args: Any, new_dtype: Any = None) -> Any:
        try:
            if new_dtype is None and _may_be_large(args, self.shape or ()) and _goes_direct(self, args):
                return read(self, args)
        except _FAILURES:
            pass
        return original(self, args, new_dtype)

    return __getitem__


def _may_be_large(selection: Any, shape: tuple[int, ...]) -> bool:
    """Every read waits for this, so it only bounds the cells that the indices before any Ellipsis leave."""
    cells, axis = 1, 0
    for index in selection[: len(shape)] if type(selection) is tuple else (selection,)[: len(shape)]:
        if type(index) is slice:
            cells *= len(range(*index.indices(shape[axis])))
        elif index is ...:
            break
        axis += 1
    return cells * math.prod(shape[axis:]) >= LEAST_DIRECT_CELLS


def _read_direct_around(original: Callable[..., None]) -> Callable[..., None]:
    def read_direct(self: h5py.Dataset, dest: Any, source_sel: Any = None, dest_sel: Any = None) -> None:
        if type(dest) is np.ndarray and dest.size >= LEAST_DIRECT_CELLS and dest.flags.carray:
            source, place = (... if selection is None else selection for selection in (source_sel, dest_sel))
            with contextlib.suppress(*_FAILURES):
                in_dest = picks_or_none(place, dest.shape) if _is_basic(place) else None
                if in_dest and dest.dtype == self.dtype and _goes_direct(self, source):
                    read(self, source, out=dest[place])
                    return
        original(self, dest, source_sel, dest_sel)

    return read_direct


def _is_basic(selection: Any) -> bool:
    """Whether NumPy and h5py take it for the same view."""
    indices = selection if isinstance(selection, tuple) else (selection,)
    return all(index is ... or isinstance(index, slice | int | np.integer) for index in indices)


def _goes_direct(dataset: h5py.Dataset, selection: Any) -> bool:
    picks = picks_or_none(selection, dataset.shape) if dataset.shape and _is_basic(selection) else None
    if picks is None or math.prod(picks.counts) < LEAST_DIRECT_CELLS:
        return False
    return is_worth_reading(dataset, picks) and holds_plain_numbers(dataset)
