"""Which chunk shapes suit ZFP, which codes blocks of 4 cells along each axis that is longer than 1."""

import math

Shape = tuple[int, ...]

_LEAST_BYTES, _AIM_BYTES = 1 << 20, 4 << 20
# Outside these, a chunk's size costs enough time to be worth a word.
_SMALL_BYTES, _LARGE_BYTES = 128 << 10, 32 << 20
# Also the most that zfp's header allows a chunk with four axes.
_LONG_AXIS = 4096


def chunks_for(shape: Shape, itemsize: int) -> Shape:
    """Chunks of about 1 to 4 MiB, whose axes are whole, multiples of 4, or 1.

    The first axes are cut first, so that a chunk is as few runs of the array as can be.
    """
    # A short axis, such as a vector's components or five levels, would be much padding.
    full = [axis for axis, size in enumerate(shape) if _rounded_up(size, 4) <= 1.25 * size]
    axes = full if len(full) > 1 else [axis for axis, size in enumerate(shape) if size >= 4]
    axes = axes or [axis for axis, size in enumerate(shape) if size > 1]
    # A fourth axis is usually time, along which values differ most. It is taken only to fill the chunk.
    axes = axes[-3:] if math.prod(shape[axis] for axis in axes[-3:]) * itemsize >= _LEAST_BYTES else axes[-4:]
    chunks = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    # A very long axis is cut too, or reading a small region would decode a strip across the whole array.
    for axis in axes[1:]:
        longest = max(_LONG_AXIS, _AIM_BYTES // (itemsize * math.prod(chunks) // chunks[axis]))
        if shape[axis] > longest:
            chunks[axis] = _part_of(shape[axis], longest / 2, longest)
    for axis in axes:
        layer_bytes = itemsize * math.prod(chunks) // chunks[axis]
        room = _AIM_BYTES // layer_bytes
        room = max(4, min(room, _LONG_AXIS) if len(axes) == 4 else room)
        if chunks[axis] > room:
            chunks[axis] = _part_of(shape[axis], _LEAST_BYTES / layer_bytes, room)
    return tuple(chunks)


def _part_of(size: int, least: float, most: int) -> int:
    """A multiple of 4 that cuts an axis with little overhang, which fixed-rate mode would store at full price."""
    fewest = math.ceil(size / (most // 4 * 4))
    longest, *shorter = (4 * math.ceil(size / (4 * parts)) for parts in range(fewest, fewest + 16))
    lengths = [longest, *(length for length in shorter if length >= least)]
    tightest = min(_rounded_up(size, length) for length in lengths)
    return next(length for length in lengths if _rounded_up(size, length) <= 1.03 * tightest)


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step


def advice(shape: Shape, chunks: Shape, itemsize: int, is_fixed_rate: bool) -> list[str]:
    """What these chunks waste, where those of `chunks_for` would not."""
    if math.prod(shape) < 2:
        return []
    better, found = chunks_for(shape, itemsize), []
    size, better_size = (math.prod(one) * itemsize for one in (chunks, better))
    if _block_cells(shape, chunks) > 1.1 * _block_cells(shape, better):
        extra = _block_cells(shape, chunks) / math.prod(shape) - 1
        found.append(f"chunk axes that are not multiples of 4 add {extra:.0%} of padding to ZFP's blocks")
    if _chunk_cells(shape, chunks) > 1.25 * _chunk_cells(shape, better):
        extra, cost = _chunk_cells(shape, chunks) / math.prod(shape) - 1, "space and time" if is_fixed_rate else "time"
        found.append(f"the chunks overhang the dataset by {extra:.0%}, which costs {cost}")
    if _rank(chunks) == 1 < _rank(better):
        found.append("chunks with one axis longer than 1 compress much worse than those with two or three")
    if size < _SMALL_BYTES and size * 8 <= better_size:
        found.append(f"chunks of {size / 1024:.3g} KiB are slow, since each has a fixed cost")
    if size > _LARGE_BYTES:
        found.append(f"chunks of {size >> 20} MiB are slow to read in part, since HDF5 decodes whole chunks")
    return [f"{cause}; try chunks of {shape_text(better)}" for cause in found]


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _rank(chunks: Shape) -> int:
    return sum(size > 1 for size in chunks)


def _block_cells(shape: Shape, chunks: Shape) -> float:
    """The cells of the blocks that hold the dataset's own."""
    padded = (_rounded_up(chunk, 4) / chunk if chunk > 1 else 1 for chunk in chunks)
    return math.prod(shape) * math.prod(padded)


def _chunk_cells(shape: Shape, chunks: Shape) -> int:
    return math.prod(map(_rounded_up, shape, chunks))
