"""Chooses chunks, and foresees sizes, by encoding samples of anything that has a shape, a dtype and slicing.

ZFP codes each block on its own, so a chunk's shape bears on the size mainly through which of its sides are 1. An axis
along which neighbours are alike saves bits, and any other costs some. A few boxes from all over the array are therefore
encoded once for each set of axes, and the bytes of a block are multiplied by the blocks that the whole array has.
"""

import contextlib
import functools
import io
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .._access.direct import write
from .._zfp import Zfp
from .chunk_shapes import LONGEST_SIDES, chunks_along, chunks_for, coded_axes, rounded_up
from .missing import share_of, value_range
from .policy import compression_of
from .slabs import SLAB_BYTES, Shape, Slab, shape_of, slab_at, values_in

_BOXES, _BOX_CELLS = 16, 1 << 14
# Each shares no factor with `_BOXES`, so every axis has one box in each sixteenth of its length.
_STRIDES = (1, 7, 3, 11, 5, 13)
# Only so many of the last axes are tried, since a box has at least 4 cells along each.
_MOST_AXES = 6
# No saving is worth the time that smaller chunks cost.
_LEAST_CHUNK_BYTES = 32 << 10
# A smaller saving may be an accident of the samples.
_LEAST_SAVING = 0.03
# The share of the range at which smoothness is judged, for a mode whose size does not tell.
_TYPICAL_BOUND = 1e-3


class Sample:
    """Boxes of an array's values, to be compressed in one way."""

    def __init__(
        self, array: Any, compression: Zfp, fill: Sequence[Any] = (), written: Sequence[Slab] | None = None
    ) -> None:
        """`fill` has HDF5's fill value, if there is one. `written` has the chunks of an array that lacks some."""
        self.shape: Shape = tuple(array.shape)
        self.compression, self.fill = compression, fill
        self.boxes = np.stack([values_in(array, box) for box in _boxes(self.shape, written)])
        self._block_bytes: dict[tuple[tuple[int, ...], str], float] = {}

    def best_chunks(self, present: Shape | None = None) -> Shape:
        """The chunks that store the array in the least space. The axes of the `present` ones win a close race."""
        usual = chunks_for(self.shape, self.boxes.itemsize)
        candidates = {coded_axes(chunks): chunks for chunks in [*self._other_chunks(), usual]}
        favourite = candidates.get(coded_axes(present or usual), usual)
        if len(candidates) == 1:
            return favourite
        best = min(candidates.values(), key=self._cost)
        return best if self.saving(favourite, best) > _LEAST_SAVING else favourite

    def saving(self, chunks: Shape, better: Shape) -> float:
        """The share of the space that `better` chunks save, at the same error."""
        return 1 - self._cost(better) / self._cost(chunks) if better != chunks else 0

    def expected_bytes(self, chunks: Shape, count: int | None = None) -> int:
        """What the array will take in these chunks, or what `count` whole ones will."""
        if count is not None:
            blocks = count * _blocks(chunks, chunks)
        elif "rate" in self.compression.get_config():
            # The blocks that overhang the array cost as much as any.
            blocks = _blocks(tuple(map(rounded_up, self.shape, chunks)), chunks)
        else:
            blocks = _blocks(self.shape, chunks)
        return round(blocks * self._bytes_per_block(coded_axes(chunks), self.compression))

    def _other_chunks(self) -> Iterator[Shape]:
        itemsize = self.boxes.itemsize
        long_axes = [axis for axis in _sampled_axes(self.shape) if self.shape[axis] >= 4]
        for rank in LONGEST_SIDES:
            for axes in itertools.combinations(long_axes, rank):
                # The chunks that lie interleaved in the array must fit in a slab, or each slab would read all of them.
                interleaved = math.prod(
                    size for axis, size in enumerate(self.shape) if axis > axes[0] and axis not in axes
                )
                most_bytes = SLAB_BYTES // interleaved
                chunks = chunks_along(axes, self.shape, itemsize, most_bytes)
                if _LEAST_CHUNK_BYTES <= math.prod(chunks) * itemsize <= most_bytes:
                    yield chunks

    def _cost(self, chunks: Shape) -> float:
        return _blocks(self.shape, chunks) * self._bytes_per_block(coded_axes(chunks), self._yardstick)

    @functools.cached_property
    def _yardstick(self) -> Zfp:
        """A compression that holds the error fixed, so that its sizes can be compared."""
        config = self.compression.get_config()
        if "accuracy" in config or "reversible" in config:
            return self.compression
        missing = config.get("missing")
        found = value_range(self.boxes, {}, [*self.fill, *([] if missing is None else [missing])])
        return compression_of({"accuracy": (found and share_of(_TYPICAL_BOUND, found)) or 1.0}, missing)

    def _bytes_per_block(self, axes: tuple[int, ...], compression: Zfp) -> float:
        key = axes, repr(compression)
        if key not in self._block_bytes:
            values = _as_one_chunk(self.boxes, axes)
            with trial_dataset(compression, values.dtype, values.shape, self.fill) as trial:
                write(trial, values)
                self._block_bytes[key] = trial.id.get_storage_size() / _blocks(values.shape, values.shape)
        return self._block_bytes[key]


@contextlib.contextmanager
def trial_dataset(compression: Zfp, dtype: Any, chunks: Shape, fill: Sequence[Any] = ()) -> Iterator[h5py.Dataset]:
    """A dataset of one chunk, in memory. Raises the filter's refusal, if it has one."""
    with h5py.File(io.BytesIO(), "w", rdcc_nbytes=0) as file:
        fill_value = fill[0] if fill else None
        yield file.create_dataset("trial", chunks, dtype, chunks=chunks, compression=compression, fillvalue=fill_value)


def _sampled_axes(shape: Shape) -> tuple[int, ...]:
    return coded_axes(shape)[-_MOST_AXES:]


def _boxes(shape: Shape, written: Sequence[Slab] | None) -> list[Slab]:
    """Boxes of one shape, which start where blocks do. A small array is its own sample."""
    if written is None and math.prod(shape) <= _BOXES * _BOX_CELLS:
        return [slab_at((0,) * len(shape), shape, shape)]
    if written is None:
        regions = [slab_at((0,) * len(shape), shape, shape)] * _BOXES
    else:
        regions = list(written[:: math.ceil(len(written) / _BOXES)])
    sides = _box_sides(max(map(shape_of, regions), key=math.prod))
    boxes = []
    for number, region in enumerate(regions):
        corner = []
        for part, side, size, stride in zip(region, sides, shape, itertools.cycle(_STRIDES)):
            share = (number * stride % _BOXES + 0.5) / _BOXES
            # Boxes are spread by their middles, so that the ends of an axis count as much as the rest of it.
            length = part.stop - part.start
            block = min(round((share * length - side / 2) / 4), (length - side) // 4)
            corner.append(min(part.start + 4 * max(0, block), size - side))
        boxes.append(slab_at(tuple(corner), sides, shape))
    return boxes


def _box_sides(shape: Shape) -> Shape:
    """A box is thin along the first axes, so that it meets few of the chunks that the array is read from."""
    axes = _sampled_axes(shape)
    sides = [min(size, 4) if axis in axes else 1 for axis, size in enumerate(shape)]
    for growing in (axes[-2:], axes):
        while open_axes := [axis for axis in growing if 2 * sides[axis] <= shape[axis]]:
            if 2 * math.prod(sides) > _BOX_CELLS:
                break
            sides[min(reversed(open_axes), key=sides.__getitem__)] *= 2
    return tuple(sides)


def _as_one_chunk(boxes: NDArray[Any], axes: tuple[int, ...]) -> NDArray[Any]:
    """An array of just these axes, which has the blocks that the boxes have along them."""
    moved = np.moveaxis(boxes, [1 + axis for axis in axes], range(-len(axes), 0))
    layers = moved.reshape(-1, *moved.shape[-len(axes) :])
    # Layers are joined along their first axis, and no block may span two.
    padding = [(0, 0), (0, -layers.shape[1] % 4)] + [(0, 0)] * (len(axes) - 1)
    joined = np.pad(layers, padding, mode="edge").reshape(-1, *layers.shape[2:])
    return joined[(slice(LONGEST_SIDES[len(axes)]),) * len(axes)]


def _blocks(shape: Shape, chunks: Shape) -> int:
    """How many blocks hold cells of the array."""
    count = 1
    for size, side in zip(shape, chunks, strict=True):
        whole_chunks, rest = divmod(size, side)
        count *= whole_chunks * math.ceil(side / 4) + math.ceil(rest / 4)
    return count
