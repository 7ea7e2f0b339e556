"""Which chunk shapes suit ZFP, which codes blocks of 4 cells along each axis that is longer than 1."""

import math
from collections.abc import Sequence

from .._zfp import BLOCK_SIDE, MOST_AXES
from .slabs import Shape

LONGEST_SIDES = {1: 1 << 32, 2: 1 << 24, 3: 1 << 16, 4: 1 << 12}
"""What zfp's header can hold, by the number of a chunk's axes that are longer than 1."""

_LEAST_BYTES, _AIM_BYTES = 1 << 20, 4 << 20
# Outside these, a chunk's size costs enough time to be worth a word.
_SMALL_BYTES, _LARGE_BYTES = 128 << 10, 32 << 20
_LONG_AXIS = 4096
_MOST_PADDED = 1.25
_NOTABLE_SAVING = 0.1


def chunks_for(shape: Shape, itemsize: int) -> Shape:
    """Chunks of about 1 to 4 MiB, whose axes are whole, multiples of 4, or 1. `samples` goes by the values too."""
    # A short axis, such as a vector's components or five levels, would be much padding.
    full = [axis for axis, size in enumerate(shape) if rounded_up(size, BLOCK_SIDE) <= _MOST_PADDED * size]
    axes = full if len(full) > 1 else [axis for axis, size in enumerate(shape) if size >= BLOCK_SIDE]
    axes = axes or [axis for axis, size in enumerate(shape) if size > 1]
    # A fourth axis is usually time, along which values differ most. It is taken only to fill the chunk.
    three_suffice = math.prod(shape[axis] for axis in axes[-3:]) * itemsize >= _LEAST_BYTES
    axes = axes[-3:] if three_suffice else axes[-MOST_AXES:]
    return chunks_along(axes, shape, itemsize)


def chunks_along(axes: Sequence[int], shape: Shape, itemsize: int, most_bytes: int = _AIM_BYTES) -> Shape:
    """Chunks with a side of 1 along all but these axes.

    The first axes are cut first, so that a chunk is as few runs of the array as can be.
    """
    most_bytes = min(most_bytes, _AIM_BYTES)
    chunks = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    # A very long axis is cut too, or reading a small region would decode a strip across the whole array.
    for axis in axes[1:]:
        longest = max(_LONG_AXIS, most_bytes // (itemsize * math.prod(chunks) // chunks[axis]))
        longest = min(longest, LONGEST_SIDES[len(axes)])
        if shape[axis] > longest:
            chunks[axis] = _part_of(shape[axis], longest / 2, longest)
    for axis in axes:
        layer_bytes = itemsize * math.prod(chunks) // chunks[axis]
        room = max(BLOCK_SIDE, min(most_bytes // layer_bytes, LONGEST_SIDES[len(axes)]))
        if chunks[axis] > room:
            chunks[axis] = _part_of(shape[axis], _LEAST_BYTES / layer_bytes, room)
    return tuple(chunks)


def _part_of(size: int, least: float, most: int) -> int:
    """A multiple of 4 that cuts an axis with little overhang, which fixed-rate mode would store at full price."""
    fewest = math.ceil(size / (most // BLOCK_SIDE * BLOCK_SIDE))
    longest, *shorter = (rounded_up(math.ceil(size / parts), BLOCK_SIDE) for parts in range(fewest, fewest + 16))
    lengths = [longest, *(length for length in shorter if length >= least)]
    tightest = min(rounded_up(size, length) for length in lengths)
    return next(length for length in lengths if rounded_up(size, length) <= 1.03 * tightest)


def rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step


def advice(
    shape: Shape, chunks: Shape, itemsize: int, is_fixed_rate: bool, better: Shape | None = None, saving: float = 0
) -> list[str]:
    """What these chunks waste, where `better` ones would not. `saving` is the share that those save on samples."""
    if math.prod(shape) < 2:
        return []
    better, found = better or chunks_for(shape, itemsize), []
    size, better_size = (math.prod(one) * itemsize for one in (chunks, better))
    if _block_cells(shape, chunks) > 1.1 * _block_cells(shape, better):
        extra = _block_cells(shape, chunks) / math.prod(shape) - 1
        found.append(f"chunk axes that are not multiples of 4 add {extra:.0%} of padding to ZFP's blocks")
    if _chunk_cells(shape, chunks) > 1.25 * _chunk_cells(shape, better):
        extra, cost = _chunk_cells(shape, chunks) / math.prod(shape) - 1, "space and time" if is_fixed_rate else "time"
        found.append(f"the chunks overhang the dataset by {extra:.0%}, which costs {cost}")
    if len(coded_axes(chunks)) == 1 < len(coded_axes(better)):
        found.append("chunks with one axis longer than 1 compress much worse than those with two or three")
    elif saving > _NOTABLE_SAVING and coded_axes(chunks) != coded_axes(better):
        found.append(f"samples take {saving:.0%} less space with a side of 1 along just the axes that are not smooth")
    if size < _SMALL_BYTES and size * 8 <= better_size:
        found.append(f"chunks of {size / 1024:.3g} KiB are slow, since each has a fixed cost")
    if size > _LARGE_BYTES:
        found.append(f"chunks of {size >> 20} MiB are slow to read in part, since HDF5 decodes whole chunks")
    return [f"{cause}; try chunks of {shape_text(better)}" for cause in found]


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def coded_axes(chunks: Shape) -> tuple[int, ...]:
    """The axes along which ZFP forms its blocks."""
    return tuple(axis for axis, side in enumerate(chunks) if side > 1)


def _block_cells(shape: Shape, chunks: Shape) -> float:
    """The cells of the blocks that hold the dataset's own."""
    padded = (rounded_up(chunk, BLOCK_SIDE) / chunk if chunk > 1 else 1 for chunk in chunks)
    return math.prod(shape) * math.prod(padded)


def _chunk_cells(shape: Shape, chunks: Shape) -> int:
    return math.prod(map(rounded_up, shape, chunks))
