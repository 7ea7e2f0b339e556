"""Chooses chunks, and foresees sizes, by encoding samples of anything that has a shape, a dtype and slicing.

ZFP codes each block on its own, so a chunk's shape bears on the size mainly through which of its sides are 1. An axis
along which neighbours are alike saves bits, and any other costs some. A few boxes from all over the array are therefore
encoded once for each set of axes, and the bytes of a block are multiplied by the blocks that the whole array has.
"""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._zfp import BLOCK_SIDE, Zfp
from .chunk_shapes import LONGEST_SIDES, chunks_along, chunks_for, coded_axes, rounded_up
from .meaning import Meaning
from .slabs import SLAB_BYTES, Shape, Slab, all_of, shape_of, slab_at, values_in
from .survey import Survey
from .trials import encoded_bytes

_BOXES, _BOX_CELLS = 16, 1 << 14
# Each shares no factor with `_BOXES`, so every axis has one box in each sixteenth of its length.
_STRIDES = (1, 7, 3, 11, 5, 13)
# Only so many of the last axes are tried, since a box has at least 4 cells along each.
_MOST_SAMPLED_AXES = 6
# No saving is worth the time that smaller chunks cost.
_LEAST_CHUNK_BYTES = 32 << 10
# A smaller saving may be an accident of the samples.
_LEAST_SAVING = 0.03
# Blocks of fewer axes take up to twice as long to write and to read, so they must save more.
_LEAST_SAVING_OF_FEWER_AXES = 0.1
# The share of the range at which smoothness is judged, for a mode whose size does not tell.
_TYPICAL_BOUND = 1e-3


class Sample:
    """Boxes of an array's values, to be compressed in one way."""

    def __init__(
        self,
        array: Any,
        compression: Zfp | None = None,
        fill: Sequence[Any] = (),
        written: Sequence[Slab] | None = None,
    ) -> None:
        """`fill` has HDF5's fill value, if there is one. `written` has the chunks of an array that lacks some."""
        self.shape: Shape = tuple(array.shape)
        self.compression, self.fill = compression or Zfp(reversible=True), fill
        self.slabs = _boxes(self.shape, written)
        self.boxes = np.stack([values_in(array, box) for box in self.slabs])
        self._block_bytes: dict[tuple[tuple[int, ...], Zfp], float] = {}

    def under(self, compression: Zfp, change: Callable[[NDArray[Any], Slab], NDArray[Any]] | None = None) -> "Sample":
        """The same boxes, to be compressed in another way after a `change` to each."""
        other = copy.copy(self)
        other.compression, other._block_bytes = compression, {}
        vars(other).pop("_yardstick", None)
        if change:
            other.boxes = np.stack(list(map(change, self.boxes, self.slabs)))
        return other

    def best_chunks(self, present: Shape | None = None, most: Shape | None = None) -> Shape:
        """The chunks that store the array in the least space, with sides of at `most` these.

        The axes of the `present` ones win a close race.
        """
        most = most or self.shape
        usual = chunks_for(most, self.boxes.itemsize)
        if most != self.shape:
            usual = self._chunks_along(coded_axes(usual), most) or usual
        candidates = {coded_axes(chunks): chunks for chunks in [*self._other_chunks(most), usual]}
        favourite = candidates.get(coded_axes(present or usual), usual)
        if len(candidates) == 1:
            return favourite
        best = min(candidates.values(), key=self._cost)
        has_fewer_axes = len(coded_axes(best)) < len(coded_axes(favourite))
        least_saving = _LEAST_SAVING_OF_FEWER_AXES if has_fewer_axes else _LEAST_SAVING
        return best if self.saving(favourite, best) > least_saving else favourite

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

    def _other_chunks(self, most: Shape) -> Iterator[Shape]:
        long_axes = [axis for axis in _sampled_axes(self.shape) if most[axis] >= BLOCK_SIDE]
        for rank in LONGEST_SIDES:
            yield from filter(
                None, (self._chunks_along(axes, most) for axes in itertools.combinations(long_axes, rank))
            )

    def _chunks_along(self, axes: tuple[int, ...], most: Shape) -> Shape | None:
        """None if they would be too small to be worth it."""
        itemsize = self.boxes.itemsize
        # The chunks that lie interleaved in the array must fit in a slab, or each slab would read all of them.
        interleaved = math.prod(size for axis, size in enumerate(self.shape) if axis > axes[0] and axis not in axes)
        most_bytes = SLAB_BYTES // interleaved
        chunks = chunks_along(axes, most, itemsize, most_bytes)
        return chunks if _LEAST_CHUNK_BYTES <= math.prod(chunks) * itemsize <= most_bytes else None

    def _cost(self, chunks: Shape) -> float:
        return _blocks(self.shape, chunks) * self._bytes_per_block(coded_axes(chunks), self._yardstick)

    @functools.cached_property
    def _yardstick(self) -> Zfp:
        """A compression that holds the error fixed, so that its sizes can be compared."""
        config = self.compression.get_config()
        if "accuracy" in config or "reversible" in config:
            return self.compression
        missing = config.get("missing")
        meaning = Meaning((*self.fill, *([] if missing is None else [missing])))
        survey = Survey(self.boxes.shape, meaning, [()], [(all_of(self.boxes.shape), self.boxes)])
        bound = _TYPICAL_BOUND * np.nan_to_num(survey.whole.spans).item()
        return Zfp(accuracy=bound or 1.0, missing=missing, quantize=False)

    def _bytes_per_block(self, axes: tuple[int, ...], compression: Zfp) -> float:
        key = axes, compression
        if key not in self._block_bytes:
            values = _as_one_chunk(self.boxes, axes)
            self._block_bytes[key] = encoded_bytes(values, compression, self.fill) / _blocks(values.shape, values.shape)
        return self._block_bytes[key]


def _sampled_axes(shape: Shape) -> tuple[int, ...]:
    return coded_axes(shape)[-_MOST_SAMPLED_AXES:]


def _boxes(shape: Shape, written: Sequence[Slab] | None) -> list[Slab]:
    """Boxes of one shape, which start where blocks do. A small array is its own sample."""
    if written is None and math.prod(shape) <= _BOXES * _BOX_CELLS:
        return [all_of(shape)]
    regions = list(written[:: math.ceil(len(written) / _BOXES)]) if written else [all_of(shape)] * _BOXES
    sides = _box_sides(max(map(shape_of, regions), key=math.prod))
    boxes = []
    for number, region in enumerate(regions):
        corner = []
        for part, side, size, stride in zip(region, sides, shape, itertools.cycle(_STRIDES)):
            share = (number * stride % _BOXES + 0.5) / _BOXES
            # Boxes are spread by their middles, so that the ends of an axis count as much as the rest of it.
            length = part.stop - part.start
            block = min(round((share * length - side / 2) / BLOCK_SIDE), (length - side) // BLOCK_SIDE)
            corner.append(min(part.start + BLOCK_SIDE * max(0, block), size - side))
        boxes.append(slab_at(tuple(corner), sides, shape))
    return boxes


def _box_sides(shape: Shape) -> Shape:
    """A box is thin along the first axes, so that it meets few of the chunks that the array is read from."""
    axes = _sampled_axes(shape)
    sides = [min(size, BLOCK_SIDE) if axis in axes else 1 for axis, size in enumerate(shape)]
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
    padded = layers.take(np.arange(rounded_up(layers.shape[1], BLOCK_SIDE)), axis=1, mode="clip")
    joined = padded.reshape(-1, *layers.shape[2:])
    return joined[(slice(LONGEST_SIDES[len(axes)]),) * len(axes)]


def _blocks(shape: Shape, chunks: Shape) -> int:
    """How many blocks hold cells of the array."""
    count = 1
    for size, side in zip(shape, chunks, strict=True):
        whole_chunks, rest = divmod(size, side)
        count *= whole_chunks * math.ceil(side / BLOCK_SIDE) + math.ceil(rest / BLOCK_SIDE)
    return count
