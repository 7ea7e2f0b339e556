"""Goes through anything that has a shape, a dtype and slicing, a slab at a time."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .._access.direct import read

Shape = tuple[int, ...]
Slab = tuple[slice, ...]
Parts = Iterable[tuple[Slab, NDArray[Any]]]
"""An array's values, a slab at a time."""

SLAB_BYTES = 32 << 20
_PIECE_BYTES = 256 << 10


def values_in(array: Any, slab: Slab) -> NDArray[Any]:
    """Floats that an array masks become NaN."""
    values = np.asanyarray(read(array, slab) if isinstance(array, h5py.Dataset) else array[slab])
    return np.asarray(np.ma.filled(values, np.nan) if values.dtype.kind == "f" else values)


def parts_of(array: Any, slabs: Iterable[Slab] | None = None) -> Parts:
    return ((slab, values_in(array, slab)) for slab in (slabs_of(array) if slabs is None else slabs))


def part_of(table: NDArray[Any], slab: Slab) -> NDArray[Any]:
    """A view of what a table that broadcasts to an array has for one of the array's slabs."""
    index: Any = [part if size > 1 else slice(None) for part, size in zip(slab, table.shape, strict=True)]
    return np.asarray(table[(*index, ...)])


def all_of(shape: Shape) -> Slab:
    return tuple(slice(0, size) for size in shape)


def slab_at(corner: Shape, sides: Shape, shape: Shape) -> Slab:
    """The box that starts at `corner`, as far as it lies within `shape`."""
    return tuple(slice(start, min(start + side, size)) for start, side, size in zip(corner, sides, shape, strict=True))


def shape_of(slab: Slab) -> Shape:
    return tuple(part.stop - part.start for part in slab)


def corners(shape: Shape, sides: Shape) -> Iterator[Shape]:
    """Where each box of a grid starts, in C order."""
    return itertools.product(*map(range, itertools.repeat(0), shape, sides))


def tiles(shape: Shape, unit: Shape, most_cells: int) -> Iterator[Slab]:
    """Covers `shape` with slabs of whole units, which grow along the last axes first. Each has at least one unit."""
    if not all(shape):
        return
    sides = list(map(min, unit, shape))
    for axis in reversed(range(len(shape))):
        sides[axis] = min(shape[axis], sides[axis] * max(1, most_cells // math.prod(sides)))
    for corner in corners(shape, tuple(sides)):
        yield slab_at(corner, tuple(sides), shape)


def joined(slabs: Iterable[Slab], most_cells: int) -> list[Slab]:
    """Joins neighbours among slabs that come in C order, since each read or write has a fixed cost."""
    result = list(slabs)
    for axis in reversed(range(len(result[0]) if result else 0)):
        parts, result = result, result[:1]
        for slab in parts[1:]:
            last = result[-1]
            is_in_line = last[:axis] == slab[:axis] and last[axis + 1 :] == slab[axis + 1 :]
            both = (*slab[:axis], slice(last[axis].start, slab[axis].stop), *slab[axis + 1 :])
            if is_in_line and last[axis].stop == slab[axis].start and math.prod(shape_of(both)) <= most_cells:
                result[-1] = both
            else:
                result.append(slab)
    return result


def chunks_meeting(slabs: Iterable[Slab], chunks: Shape, shape: Shape) -> list[Slab]:
    """The chunks that hold any cell of the slabs."""
    origins: set[Shape] = set()
    for slab in slabs:
        starts = (range(part.start // side * side, part.stop, side) for part, side in zip(slab, chunks, strict=True))
        origins.update(itertools.product(*starts))
    return [slab_at(origin, chunks, shape) for origin in sorted(origins)]


def slabs_of(array: Any, slab_bytes: int = SLAB_BYTES) -> Iterator[Slab]:
    """Covers an array, in whole chunks if it is h5py's or Dask's, so that each is decoded or computed once."""
    chunks = array.chunks if isinstance(array, h5py.Dataset) else getattr(array, "chunksize", None)
    return tiles(array.shape, chunks or (1,) * len(array.shape), slab_bytes // array.dtype.itemsize)


def pieces(values: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Runs of the values that stay in the processor's cache while NumPy makes several passes over them."""
    flat, step = values.reshape(-1), _PIECE_BYTES // values.itemsize
    return (flat[start : start + step] for start in range(0, flat.size, step))
