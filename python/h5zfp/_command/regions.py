"""The parts of two datasets that either has stored, so that comparing them takes time by those and not by the shape."""

import contextlib
import dataclasses
import itertools
import math
import os
from collections.abc import Iterator

import h5py

from .._advice.chunk_shapes import chunks_for
from .._advice.slabs import Slab, all_of, chunks_meeting, joined, shape_of
from .values import cell_outside, slab_cells, slabs, sparse_slabs, unit_spanning

# A virtual dataset may be its own source.
_MOST_DEPTH = 4


@dataclasses.dataclass(frozen=True)
class Cover:
    slabs: list[Slab]
    gap: Slab | None = None
    """One of the cells that the slabs leave out, all of which read alike."""
    gap_cells: int = 0


def cover_of(first: h5py.Dataset, second: h5py.Dataset) -> Cover:
    """For two datasets of one shape."""
    shape = first.shape
    if not (first.size and shape):
        return Cover(list(slabs(first, second)))
    regions = [*_stored(first), *_stored(second)]
    if all_of(shape) in regions:
        return Cover(list(slabs(first, second)))
    most_cells = slab_cells(first, second)
    chunks = [dataset.chunks for dataset in (first, second) if dataset.chunks] or [chunks_for(shape, 8)]
    unit = unit_spanning(chunks, shape, most_cells)
    boxes = chunks_meeting(regions, unit, shape)
    gap = cell_outside({tuple(part.start for part in box) for box in boxes}, unit, shape)
    return Cover(joined(boxes, most_cells), gap, math.prod(shape) - sum(math.prod(shape_of(box)) for box in boxes))


def _stored(dataset: h5py.Dataset, depth: int = 0) -> list[Slab]:
    """Boxes that hold all the cells that may be other than the fill value."""
    if dataset.is_virtual and depth < _MOST_DEPTH:
        creation = dataset.id.get_create_plist()
        return [
            box for index in range(creation.get_virtual_count()) for box in _mapped(dataset, creation, index, depth)
        ]
    if not (dataset.is_virtual or dataset.external or dataset.id.get_storage_size()):
        return []
    return sparse_slabs(dataset) or [all_of(dataset.shape)]


def _mapped(dataset: h5py.Dataset, creation: h5py.h5p.PropDCID, index: int, depth: int) -> Iterator[Slab]:
    """The boxes of a virtual dataset in which one of its mappings finds values."""
    file, name = creation.get_virtual_filename(index), creation.get_virtual_dsetname(index)
    place, is_box = _box_around(creation.get_virtual_vspace(index), dataset.shape)
    if "%" in file + name or "HDF5_VDS_PREFIX" in os.environ:
        yield place
        return
    for path in _paths_for(file, dataset.file.filename):
        with contextlib.ExitStack() as stack:
            try:
                source = stack.enter_context(h5py.File(path)).get(name)
            except OSError:
                # Reading the cells will report it.
                yield place
                continue
            if not isinstance(source, h5py.Dataset):
                continue
            taken, is_source_box = _box_around(creation.get_virtual_srcspace(index), source.shape)
            # What the source has not stored reads as the source's fill value.
            if is_box and is_source_box and _sides(taken) == _sides(place) and _is_filled_alike(source, dataset):
                yield from filter(None, (_moved(box, taken, place) for box in _stored(source, depth + 1)))
            else:
                yield place


def _paths_for(file: str, beside: str) -> set[str]:
    """Each file that HDF5 might take for a source of this name."""
    if file == ".":
        return {beside}
    folders = "", os.path.dirname(beside), os.path.dirname(os.path.realpath(beside))
    paths = itertools.starmap(os.path.join, itertools.product(folders, [file, os.path.basename(file)]))
    return {os.path.realpath(path) for path in paths if os.path.exists(path)}


def _box_around(space: h5py.h5s.SpaceID, shape: tuple[int, ...]) -> tuple[Slab, bool]:
    """The bounds of a selection, and whether it fills them."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return all_of(shape), space.get_select_type() == h5py.h5s.SEL_ALL
    if space.is_regular_hyperslab() and h5py.h5s.UNLIMITED in itertools.chain(*space.get_regular_hyperslab()):
        return all_of(shape), False
    box = tuple(slice(first, last + 1) for first, last in zip(*space.get_select_bounds(), strict=True))
    return box, math.prod(shape_of(box)) == space.get_select_npoints()


def _sides(box: Slab) -> list[int]:
    return [side for side in shape_of(box) if side > 1]


def _is_filled_alike(source: h5py.Dataset, dataset: h5py.Dataset) -> bool:
    return bool(source.dtype == dataset.dtype and repr(source.fillvalue) == repr(dataset.fillvalue))


def _moved(box: Slab, taken: Slab, place: Slab) -> Slab | None:
    """Where the part of a source's box that a mapping has `taken` lies, in the `place` that the mapping fills."""
    within = []
    for own, part in zip(box, taken, strict=True):
        start, stop = max(own.start, part.start), min(own.stop, part.stop)
        if start >= stop:
            return None
        if part.stop - part.start > 1:
            within.append((start - part.start, stop - part.start))
    offsets = iter(within)
    return tuple(
        slice(*(part.start + offset for offset in next(offsets))) if part.stop - part.start > 1 else part
        for part in place
    )
