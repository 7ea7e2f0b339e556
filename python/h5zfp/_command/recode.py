"""Moves a dataset's values to their new storage, and checks them on the way.

Three slabs are under way at a time: one thread reads the next, this one encodes a slab and decodes what it stored, and
a third compares the one before. So the source is read, and inflated, only once. A digest of the chunks that were
checked lets `verify` see that the closed file has those very chunks.
"""

import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import h5py

from .. import read, write
from .._advice.chunk_shapes import rounded_up
from .._advice.slabs import SLAB_BYTES, Shape, Slab, chunks_meeting, corners, joined, shape_of, tiles
from .check import Check, Checked
from .plan import Change
from .reading import Buffers, read_ahead
from .values import Progress, sparse_slabs

# A slab may grow to this, so that it spans the source's chunks and each of those is decoded about once.
_MOST_SLAB_BYTES = 256 << 20
_CHECKER = ThreadPoolExecutor(1)


def recode(old: h5py.Dataset, new: h5py.Dataset, change: Change, advance: Progress) -> Checked:
    """`advance` is told the source's stored bytes as they are done."""
    check, slabs = Check(old, new, change.storage), slabs_to_write(old, change.chunks)
    bytes_per_cell = old.id.get_storage_size() / max(1, sum(math.prod(shape_of(slab)) for slab in slabs))
    # One slab is being decoded while another is checked.
    buffers = Buffers(2, slabs, old.dtype)
    checking: Future[None] | None = None
    for slab, values in read_ahead(old, slabs):
        write(new, change.storage.prepared(values, slab) if change.storage else values, slab)
        chunks: list[Any] = [(origin, *new.id.read_direct_chunk(origin)) for origin in _origins_in(slab, change.chunks)]
        decoded = read(new, slab, out=buffers.next_for(slab))
        if checking:
            checking.result()
        if len(slabs) > 1:
            checking = _CHECKER.submit(check.add, slab, values, decoded, chunks)
        else:
            check.add(slab, values, decoded, chunks)
        advance(int(values.size * bytes_per_cell))
    if checking:
        checking.result()
    return check.result()


def slabs_to_write(old: h5py.Dataset, chunks: Shape) -> list[Slab]:
    """Slabs of whole new chunks, so that each is encoded once, which cover what the source has stored."""
    if not old.id.get_storage_size():
        return []
    if written := sparse_slabs(old):
        return joined(chunks_meeting(written, chunks, old.shape), SLAB_BYTES // old.dtype.itemsize)
    itemsize, old_chunks = old.dtype.itemsize, old.chunks or chunks
    unit = [rounded_up(min(side, size), new) for side, size, new in zip(old_chunks, old.shape, chunks, strict=True)]
    most_cells = max(_MOST_SLAB_BYTES // itemsize, math.prod(old_chunks))
    for axis, side in enumerate(chunks):
        unit[axis] = min(unit[axis], max(side, unit[axis] * most_cells // math.prod(unit) // side * side))
    return list(tiles(old.shape, tuple(unit), SLAB_BYTES // itemsize))


def _origins_in(slab: Slab, chunks: Shape) -> Iterator[Shape]:
    for corner in corners(shape_of(slab), chunks):
        yield tuple(part.start + offset for part, offset in zip(slab, corner, strict=True))
