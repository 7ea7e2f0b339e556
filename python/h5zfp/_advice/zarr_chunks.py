"""Which chunks suit Zarr's codec `zfp` in reversible mode.

Unlike HDF5's filter, that codec forms blocks along every axis, even one of length 1. A block that is one cell thick
takes 2.8 times the space for each value. And Zarr pads the chunks at an array's edge with NaN, so a block that lies
across the edge takes as much space as raw floats.
"""

import math

from .._zfp import BLOCK_SIDE, MOST_AXES
from .chunk_shapes import rounded_up
from .slabs import Shape

_AIM_BYTES = 4 << 20
# A block across the edge, in blocks of values alone.
_EDGE_BLOCK_COST = 5
# With more waste than this, Blosc stores rounded values in much less space.
_MOST_WASTE = 1.5
# A side this much worse than the best is as good, since a longer one makes fewer chunks.
_NEAR_ENOUGH = 1.02


def zarr_chunks(shape: Shape, itemsize: int, unit: Shape | None = None) -> Shape:
    """Chunks of up to 4 MiB, which tile a `unit`. The first axes are cut first, so a chunk is few runs of the array."""
    chunks = list(unit or shape)
    for axis, size in enumerate(shape):
        layer_bytes = itemsize * math.prod(chunks) // chunks[axis]
        room = max(BLOCK_SIDE, _AIM_BYTES // layer_bytes)
        if chunks[axis] > room:
            chunks[axis] = _side_for(size, chunks[axis], room)
    return tuple(chunks)


def suits_zfp(shape: Shape, chunks: Shape) -> bool:
    return len(shape) <= MOST_AXES and math.prod(map(_waste, shape, chunks)) <= _MOST_WASTE


def _side_for(size: int, unit: int, room: int) -> int:
    """A side that wastes little. It may be up to three times the room, so that a short axis can stay whole."""
    counts = range(max(1, unit // (3 * room)), math.ceil(4 * unit / room) + 1)
    parts = {math.ceil(unit / count) for count in counts}
    near = parts | {rounded_up(part, BLOCK_SIDE) for part in parts}
    sides = [side for side in near if side <= 3 * room and (unit == size or unit % side == 0)] or [unit]
    least = min(_waste(size, side) for side in sides)
    good = [side for side in sides if _waste(size, side) <= _NEAR_ENOUGH * least]
    return max((side for side in good if side <= room), default=min(good))


def _waste(size: int, side: int) -> float:
    """The space that chunks of this side take along an axis, over that of full blocks."""
    whole_chunks, rest = divmod(size, side)
    blocks = whole_chunks * math.ceil(side / BLOCK_SIDE) + rest // BLOCK_SIDE
    edge_blocks = 1 if rest % BLOCK_SIDE else 0
    return (blocks + _EDGE_BLOCK_COST * edge_blocks) * BLOCK_SIDE / size
