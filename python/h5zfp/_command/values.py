"""Compares the values of two datasets, a slab at a time."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .. import read
from .._elements import ELEMENTS
from .._header import filters_of, mode_of, named_missing
from .._library import check, ffi, lib
from .output import naming
from .tree import Tree, address_of

SLAB_BYTES = 64 << 20
Slab = tuple[slice, ...]
Progress = Callable[[int], Any]


def is_numeric(dataset: h5py.Dataset) -> bool:
    return dataset.shape is not None and dataset.dtype.kind in "fiu" and dataset.dtype.itemsize <= 8


def bytes_of(dataset: h5py.Dataset) -> int:
    return int((dataset.size or 0) * dataset.id.get_type().get_size())


def in_type(value: Any, dtype: np.dtype[Any]) -> list[Any]:
    """Those numbers of an attribute or an option that cells of this type can equal, other than NaN and infinity."""
    found = []
    for item in np.ravel(value).tolist():
        with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
            number = float(item) if isinstance(item, str | bytes) else item
            cell = dtype.type(number)
            if np.isfinite(cell) and (dtype.kind == "f" or cell.item() == number):
                found.append(cell)
    return found


def fill_of(dataset: h5py.Dataset) -> list[Any]:
    """HDF5's fill value, unless it is 0, which is also its default."""
    is_set = dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    return [value for value in in_type(dataset.fillvalue, dataset.dtype) if value] if is_set else []


def declared_in(dataset: h5py.Dataset, attribute: str) -> list[Any]:
    return in_type(dataset.attrs.get(attribute, []), dataset.dtype)


def missing_of(dataset: h5py.Dataset) -> list[Any]:
    """Every value that a numeric dataset declares to mean "missing"."""
    declared = declared_in(dataset, "_FillValue") + declared_in(dataset, "missing_value")
    return list(dict.fromkeys([*fill_of(dataset), *declared, *named_missing(dataset)]))


def check_filters(dataset: h5py.Dataset) -> None:
    """Finds a missing filter, which HDF5's own error does not name, or a ZFP header that cannot be read."""
    for number, name in filters_of(dataset).items():
        if not h5py.h5z.filter_avail(number):
            raise ValueError(f"it needs filter {number} ({name}); add that plugin's folder to HDF5_PLUGIN_PATH")
    mode_of(dataset)


def slabs(first: h5py.Dataset, second: h5py.Dataset) -> Iterator[Slab]:
    """Covers two datasets of one shape, in whole chunks as far as memory allows."""
    if not first.size:
        return
    # An item of variable length holds much more than its pointer.
    itemsize = 4096 if first.dtype.hasobject else max(8, first.dtype.itemsize, second.dtype.itemsize)
    shape, most = first.shape, max(1, SLAB_BYTES // itemsize)
    chunks = [dataset.chunks or (1,) * len(shape) for dataset in (first, second)]
    unit = [min(size, max(lengths)) for size, *lengths in zip(shape, *chunks, strict=True)]
    for axis in range(len(shape)):
        unit[axis] = max(1, min(unit[axis], unit[axis] * most // math.prod(unit)))
    for axis in reversed(range(len(shape))):
        unit[axis] = min(shape[axis], unit[axis] * (most // math.prod(unit)))
    for corner in itertools.product(*map(range, itertools.repeat(0), shape, unit)):
        yield tuple(slice(start, start + length) for start, length in zip(corner, unit, strict=True))


def _read(dataset: h5py.Dataset, slab: Slab) -> Any:
    with naming(dataset.file.filename):
        return read(dataset, slab)


class Numbers:
    """Two numeric datasets of one shape, read in a type that holds both and that the library compares."""

    def __init__(self, original: h5py.Dataset, copy: h5py.Dataset) -> None:
        self.datasets = original, copy
        common = np.result_type(original.dtype, copy.dtype)
        self.dtype = np.dtype(f"{common.kind}{4 if common.kind == 'f' and common.itemsize <= 4 else 8}")
        self.missing = np.array(list(dict.fromkeys(missing_of(original) + missing_of(copy))), self.dtype)

    def read(self, slab: Slab) -> list[NDArray[Any]]:
        return [np.ascontiguousarray(_read(dataset, slab), self.dtype) for dataset in self.datasets]

    def measure(self, advance: Progress) -> dict[str, Any]:
        """The errors of the copy, which are None if no cell has a value on both sides."""
        total, code = ffi.new("h5zfp_difference *"), ELEMENTS[self.dtype.name].code
        for slab in slabs(*self.datasets):
            arrays = self.read(slab)
            original, copy, missing = map(ffi.from_buffer, [*arrays, self.missing])
            check(lib.h5zfp_compare(code, original, copy, arrays[0].size, missing, self.missing.size, total))
            advance(arrays[0].size * self.datasets[0].dtype.itemsize)
        errors = {"max_error": total.largest, "rmse": total.rmse, "bias": total.bias, "psnr": _psnr(total)}
        return {
            "cells": total.cells,
            **(errors if total.cells else dict.fromkeys(errors)),
            "mismatched": total.mismatched,
        }


def _psnr(total: Any) -> float | None:
    half_range = total.most / 2 - total.least / 2
    if not total.rmse:
        return math.inf
    return 20 * (math.log10(half_range) + math.log10(2) - math.log10(total.rmse)) if half_range else None


def are_identical(first: h5py.Dataset, second: h5py.Dataset, trees: tuple[Tree, Tree], advance: Progress) -> bool:
    """Whether two datasets of one shape and any type hold the same bits."""
    for slab in slabs(first, second):
        values = _read(first, slab)
        if not same(values, _read(second, slab), trees):
            return False
        advance(np.size(values) * first.dtype.base.itemsize)
    return True


def same(first: Any, second: Any, trees: tuple[Tree, Tree]) -> bool:
    """Compares what h5py has read from two files: numbers by their bits, and references by where they lead."""
    if isinstance(first, h5py.Reference) and isinstance(second, h5py.Reference):
        return _target(first, trees[0]) == _target(second, trees[1])
    if not (isinstance(first, np.ndarray | np.generic) and isinstance(second, np.ndarray | np.generic)):
        return type(first) is type(second) and bool(first == second)
    first, second = np.asarray(first), np.asarray(second)
    if (first.shape, first.dtype.names) != (second.shape, second.dtype.names):
        return False
    if first.dtype.names:
        return all(same(first[field], second[field], trees) for field in first.dtype.names)
    if first.dtype.hasobject:
        return all(same(*items, trees) for items in zip(first.flat, second.flat, strict=True))
    return bool(first.dtype == second.dtype and first.tobytes() == second.tobytes())


def _target(reference: h5py.Reference, tree: Tree) -> tuple[str, Any] | None:
    """None for a reference that leads nowhere."""
    try:
        name = tree.names[address_of(tree.file[reference].id)]
    except (KeyError, ValueError, OSError, RuntimeError):
        return None
    is_region = isinstance(reference, h5py.RegionReference)
    return name, _cells_of(h5py.h5r.get_region(reference, tree.file.id)) if is_region else None


def _cells_of(region: h5py.h5s.SpaceID) -> Any:
    """The region's stored form will not do, since it differs among HDF5's formats."""
    match region.get_select_type():
        case h5py.h5s.SEL_HYPERSLABS:
            return region.get_select_hyper_blocklist().tolist()
        case h5py.h5s.SEL_POINTS:
            return region.get_select_elem_pointlist().tolist()
    return region.get_select_npoints()
