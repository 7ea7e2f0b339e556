"""Compares the values of two datasets, a slab at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .. import read
from .._access.fills import declared_missing, fill_of
from .._access.header import named_missing
from .._access.stored import stored_origins
from .._advice.slabs import SLAB_BYTES, Shape, Slab, corners, joined, part_of, slab_at, tiles
from .._arrays.elements import ELEMENTS
from .._library import check, ffi, lib
from .hdf5 import has_pointers, read_rows
from .output import naming
from .tree import Tree, address_of

Progress = Callable[[int], Any]
Trees = tuple[Tree, Tree]

_PIECE_CELLS = 1 << 17


def is_numeric(dataset: h5py.Dataset) -> bool:
    datatype = dataset.id.get_type()
    is_number = datatype.get_class() in (h5py.h5t.INTEGER, h5py.h5t.FLOAT, h5py.h5t.ENUM, h5py.h5t.BITFIELD)
    is_sized = datatype.get_size() in (1, 2, 4, 8)
    return dataset.shape is not None and is_number and is_sized and dataset.dtype.kind in "fiu"


def is_plain(dataset: h5py.Dataset) -> bool:
    """Whether it holds numbers that the file stores as NumPy would."""
    return is_numeric(dataset) and bool(dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype))


def lies_elsewhere(dataset: h5py.Dataset) -> bool:
    creation = dataset.id.get_create_plist()
    return bool(creation.get_layout() == h5py.h5d.VIRTUAL or creation.get_external_count())


def bytes_of(dataset: h5py.Dataset) -> int:
    return int((dataset.size or 0) * dataset.id.get_type().get_size())


def missing_of(dataset: h5py.Dataset) -> list[Any]:
    """Every value that a numeric dataset declares to mean "missing"."""
    declared = declared_missing(dataset.attrs, dataset.dtype)
    return list(dict.fromkeys([*fill_of(dataset), *declared, *named_missing(dataset)]))


def slabs(first: h5py.Dataset, second: h5py.Dataset) -> Iterator[Slab]:
    """Covers two datasets of one shape, in whole chunks as far as memory allows."""
    if first.size:
        most = slab_cells(first, second)
        chunks = [dataset.chunks or (1,) * first.ndim for dataset in (first, second)]
        yield from tiles(first.shape, unit_spanning(chunks, first.shape, most), most)


def slab_cells(first: h5py.Dataset, second: h5py.Dataset) -> int:
    return max(1, SLAB_BYTES // max(8, item_bytes(first), item_bytes(second)))


def unit_spanning(chunks: list[Shape], shape: Shape, most_cells: int) -> Shape:
    """The least box that is as large as each of these chunks, as far as memory allows."""
    unit = [min(size, max(lengths)) for size, *lengths in zip(shape, *chunks, strict=True)]
    for axis in range(len(shape)):
        unit[axis] = max(1, min(unit[axis], unit[axis] * most_cells // math.prod(unit)))
    return tuple(unit)


def item_bytes(dataset: h5py.Dataset) -> int:
    """The memory to allow for an item. One of variable length holds much more than its pointer."""
    datatype = dataset.id.get_type()
    return int(datatype.get_size() + 4096 * has_pointers(datatype))


def chunk_count(dataset: h5py.Dataset) -> int:
    """How many chunks it has once all are written."""
    return math.prod(-(-size // side) for size, side in zip(dataset.shape, dataset.chunks, strict=True))


def sparse_slabs(dataset: h5py.Dataset) -> list[Slab] | None:
    """The written chunks, if some others are unwritten."""
    if not dataset.chunks or dataset.id.get_num_chunks() >= chunk_count(dataset):
        return None
    return [slab_at(origin, dataset.chunks, dataset.shape) for origin in stored_origins(dataset)]


def written_slabs(dataset: h5py.Dataset) -> Iterable[Slab]:
    """Covers the values that a dataset stores."""
    if not dataset.id.get_storage_size():
        return []
    return joined(sparse_slabs(dataset) or [], SLAB_BYTES // item_bytes(dataset)) or slabs(dataset, dataset)


def cell_outside(taken: set[Shape], sides: Shape, shape: Shape) -> Slab | None:
    """The first cell of a box of a grid that is not among those that start at the `taken` corners."""
    # A vast dataset has a gap among its first few boxes.
    reach = tuple(min(size, (len(taken) + 1) * side) for size, side in zip(shape, sides, strict=True))
    gaps = (corner for corner in corners(reach, sides) if corner not in taken)
    return next((slab_at(corner, (1,) * len(shape), shape) for corner in gaps), None)


def have_same_fill(first: h5py.Dataset, second: h5py.Dataset, cell: Slab, trees: Trees) -> bool:
    """Whether a cell that is unwritten in both reads the same."""
    datatype = first.id.get_type()
    if datatype.get_class() == h5py.h5t.STRING and datatype.is_variable_str():
        # HDF5 cannot give an unwritten string of variable length from a file that is only read.
        return bool(first.fillvalue == second.fillvalue)
    if has_pointers(datatype):
        return are_identical(first, second, [cell], trees, lambda _: None)
    return have_same_bytes(first.id, second.id, cell)


def have_same_bytes(first: Any, second: Any, slab: Slab = ()) -> bool:
    """Compares a slab of two `DatasetID`s, or all of two `AttrID`s."""
    with read_rows(first, slab) as old, read_rows(second, slab) as new:
        return np.array_equal(old, new)


def count_beyond(original: NDArray[Any], copy: NDArray[Any], bounds: NDArray[Any]) -> int:
    """How many cells are further off than their bounds, which broadcast to both arrays."""
    count = 0
    for piece in tiles(original.shape, (1,) * original.ndim, _PIECE_CELLS):
        with np.errstate(all="ignore"):
            errors = np.abs(np.subtract(copy[piece], original[piece], dtype="f8"))
        count += int(np.count_nonzero(errors > part_of(bounds, piece)))
    return count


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
        self._total = ffi.new("h5zfp_difference *")

    def read(self, slab: Slab) -> list[NDArray[Any]]:
        return [np.ascontiguousarray(_read(dataset, slab), self.dtype) for dataset in self.datasets]

    def add(self, original: NDArray[Any], copy: NDArray[Any]) -> None:
        """Counts a part of both datasets. This needs neither HDF5 nor Python's lock."""
        arrays = (np.ascontiguousarray(array, self.dtype) for array in (original, copy, self.missing))
        first, second, missing = map(ffi.from_buffer, arrays)
        code = ELEMENTS[self.dtype.name].code
        check(lib.h5zfp_compare(code, first, second, original.size, missing, self.missing.size, self._total))

    def errors(self) -> dict[str, Any]:
        """The errors so far, which are None if no cell has a value on both sides."""
        total = self._total
        errors = {"max_error": total.largest, "rmse": total.rmse, "bias": total.bias}
        return {
            "cells": total.cells,
            **(errors if total.cells else dict.fromkeys(errors)),
            "mismatched": total.mismatched,
        }


def are_identical(
    first: h5py.Dataset, second: h5py.Dataset, parts: Iterable[Slab], trees: Trees, advance: Progress
) -> bool:
    """Whether these parts of two datasets of one shape and any type hold the same bits."""
    for slab in parts:
        values = _read(first, slab)
        if not same(values, _read(second, slab), trees):
            return False
        advance(np.size(values) * first.dtype.base.itemsize)
    return True


def same(first: Any, second: Any, trees: Trees) -> bool:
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
