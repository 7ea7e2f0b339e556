"""What bears on a variable's chunks beside their size: its unlike slices, its reads, and the chunks that it has."""

import dataclasses
import math
from collections.abc import Sequence

from .._zfp import BLOCK_SIDE, MOST_AXES
from .chunk_shapes import LONGEST_SIDES, coded_axes
from .dask_borders import chunks_tiling
from .samples import Sample
from .slabs import Shape
from .slices import Axes

Read = Sequence[int | None]
"""The sides of a typical read along the first axes. None, and each axis that is left out, is read whole."""

# Below this, HDF5's index of the chunks takes more space than ZFP saves.
_LEAST_CHUNK_CELLS = 256


@dataclasses.dataclass(frozen=True)
class Layout:
    given: Shape | None = None
    """The chunks that the user asks for."""
    sparse: Shape | None = None
    """The chunks of an array that lacks some. They are kept as far as ZFP allows, so that the rest stays unwritten."""
    read: Read = ()
    unit: Shape | None = None
    """A box that the chunks must tile, since each is written on its own."""

    def chunks(self, sample: Sample, apart: Axes, must_keep_apart: bool) -> Shape:
        """`apart` has the axes that get a side of 1. Unless they `must`, that gives way to a fair size of chunk."""
        if self.given:
            return self.given
        most = self.sparse or sides_for(self.read, self.unit or sample.shape)
        most = kept_apart(most, apart, 2 if must_keep_apart else _LEAST_CHUNK_CELLS)
        if self.sparse:
            return _as_zfp_allows(most, sample.shape)
        best = sample.best_chunks(most=most)
        return chunks_tiling(self.unit, best, sample.shape) if self.unit else best


def sides_for(read: Read, shape: Shape) -> Shape:
    """The largest chunks that suit such reads: no longer than one, and of whole blocks, but not tiny."""
    sides = list(shape)
    for axis, length in enumerate(read):
        if length is not None and length < shape[axis]:
            sides[axis] = max(1, length // BLOCK_SIDE * BLOCK_SIDE)
    while math.prod(sides) < _LEAST_CHUNK_CELLS and sides != list(shape):
        cut = [axis for axis in reversed(range(len(shape))) if sides[axis] < shape[axis]]
        # A read of single steps keeps its side of 1 for as long as another axis can grow.
        axis = min([axis for axis in cut if axis] or cut, key=sides.__getitem__)
        sides[axis] = min(shape[axis], max(BLOCK_SIDE, 2 * sides[axis]))
    return tuple(sides)


def kept_apart(most: Shape, axes: Axes, least_cells: int = _LEAST_CHUNK_CELLS) -> Shape:
    """These sides with 1 along the axes, the shortest first, as far as that leaves so many cells."""
    sides = list(most)
    for axis in sorted(axes, key=most.__getitem__):
        if math.prod(sides) // sides[axis] >= least_cells:
            sides[axis] = 1
    return tuple(sides)


def _as_zfp_allows(chunks: Shape, shape: Shape) -> Shape:
    axes = coded_axes(chunks)[-MOST_AXES:] or coded_axes(shape)[-1:]
    longest = LONGEST_SIDES[len(axes)]
    return tuple(min(max(side, 2), longest) if axis in axes else 1 for axis, side in enumerate(chunks))
