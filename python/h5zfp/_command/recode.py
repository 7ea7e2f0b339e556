"""Moves a dataset's values to their new storage, and checks them on the way.

Three slabs are under way at a time: one thread reads the next, this one encodes a slab and decodes what it stored, and
a third compares the one before. So the source is read, and inflated, only once. A digest of the chunks that were
checked lets `verify` see that the closed file has those very chunks.
"""

import dataclasses
import itertools
import math
import os
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .. import read, write
from .._advice.chunk_shapes import rounded_up
from .._advice.missing import valid_range
from .._advice.slabs import SLAB_BYTES, Shape, Slab, corners, joined, pieces, shape_of, tiles
from .plan import Change, chunks_meeting
from .values import Numbers, Progress, sparse_slabs

# A slab may grow to this, so that it spans the source's chunks and each of those is decoded about once.
_MOST_SLAB_BYTES = 256 << 20
_READER, _CHECKER = ThreadPoolExecutor(1), ThreadPoolExecutor(1)


@dataclasses.dataclass(frozen=True, slots=True)
class Checked:
    """What was found in a changed dataset."""

    max_error: float
    newly_invalid: int = 0
    """The cells that have left CF's valid range, where netCDF's readers mask them."""
    digest: int = 0


def digest_of(chunks: Iterable[tuple[Shape, int, bytes]]) -> int:
    """Sums up chunks as `stored_chunks` gives them, in any order."""
    return sum(zlib.crc32(chunk, zlib.crc32(repr((origin, skipped)).encode())) for origin, skipped, chunk in chunks)


class Check:
    """Compares the slabs of a changed dataset with those of its source, on any thread."""

    def __init__(self, old: h5py.Dataset, new: h5py.Dataset, change: Change) -> None:
        self.mode = change.compression.get_config() if change.compression else {"reversible": True}
        self.numbers, self.valid = Numbers(old, new), valid_range(old.attrs, old.dtype)
        self.largest, self.newly_invalid, self.digest = 0.0, 0, 0

    def add(self, original: NDArray[Any], copy: NDArray[Any], chunks: Iterable[tuple[Shape, int, bytes]] = ()) -> None:
        self.digest += digest_of(chunks)
        for old, new in zip(pieces(original), pieces(copy), strict=True):
            if "reversible" in self.mode:
                if old.tobytes() != new.tobytes():
                    raise ValueError("its values have changed")
                continue
            if "keep_sign" in self.mode and np.any(((new > 0) & (old <= 0)) | ((new < 0) & (old >= 0))):
                raise ValueError("some values have left zero, or crossed it")
            if self._may_set_a_record(old, new):
                self.numbers.add(old, new)
                self.largest = self.numbers.errors()["max_error"] or 0.0
            if self.valid:
                was_valid, is_valid = ((side >= self.valid[0]) & (side <= self.valid[1]) for side in (old, new))
                self.newly_invalid += int(np.count_nonzero(was_valid & ~is_valid))

    def _may_set_a_record(self, old: NDArray[Any], new: NDArray[Any]) -> bool:
        """False if the same cells are missing and every error is below the largest so far.

        That holds for most pieces, and takes a fraction of the time of the exact measure. Rounding keeps the order of
        numbers, so an error that rounds to less than the largest does is less.
        """
        if old.dtype.kind != "f" or any(np.any((old == cell) != (new == cell)) for cell in self.numbers.missing):
            return True
        with np.errstate(all="ignore"):
            errors = old - new
            rounded = np.abs(errors, out=errors).max()
            if np.isnan(rounded):
                if np.any(np.isnan(old) != np.isnan(new)):
                    return True
                rounded = np.fmax.reduce(errors)
            return bool(rounded > 0 and rounded >= old.dtype.type(self.largest))

    def result(self) -> Checked:
        """Raises an error if the promise of the mode is broken."""
        found, largest = self.numbers.errors(), self.largest
        if found["mismatched"]:
            raise ValueError(
                f"{found['mismatched']} cells have become missing or ceased to be, as when a value is rounded to the "
                "missing one; choose a finer mode, or leave this dataset out"
            )
        if largest > self.mode.get("accuracy", largest):
            raise ValueError(f"its largest error, {largest}, is above {self.mode['accuracy']}")
        return Checked(largest, self.newly_invalid, self.digest)


def recode(old: h5py.Dataset, new: h5py.Dataset, change: Change, advance: Progress) -> Checked:
    """`advance` is told the source's stored bytes as they are done."""
    check, slabs = Check(old, new, change), slabs_to_write(old, change.chunks)
    bytes_per_cell = old.id.get_storage_size() / max(1, sum(math.prod(shape_of(slab)) for slab in slabs))
    # One slab is being decoded while another is checked.
    buffers = _Buffers(2, slabs, old.dtype)
    checking: Future[None] | None = None
    for slab, values in _read_ahead(old, slabs):
        write(new, values, slab)
        chunks: list[Any] = [(origin, *new.id.read_direct_chunk(origin)) for origin in _origins_in(slab, change.chunks)]
        decoded = read(new, slab, out=buffers.next_for(slab))
        if checking:
            checking.result()
        checking = _CHECKER.submit(check.add, values, decoded, chunks)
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


def _read_ahead(dataset: h5py.Dataset, slabs: list[Slab]) -> Iterator[tuple[Slab, NDArray[Any]]]:
    # One slab is being read, one encoded and one checked.
    reader, buffers = _Reader(dataset), _Buffers(3, slabs, dataset.dtype)
    reading: Future[NDArray[Any]] | None = None
    for slab, following in zip(slabs, [*slabs[1:], None], strict=False):
        values = reading.result() if reading else reader.read(slab, buffers.next_for(slab))
        reading = _READER.submit(reader.read, following, buffers.next_for(following)) if following else None
        yield slab, values


class _Buffers:
    """Arrays that are used in turn, since fresh memory for each slab would cost more than reading it."""

    def __init__(self, count: int, slabs: list[Slab], dtype: np.dtype[Any]) -> None:
        cells = max((math.prod(shape_of(slab)) for slab in slabs), default=0)
        self.turns = itertools.cycle([np.empty(cells, dtype) for _ in range(count)])

    def next_for(self, slab: Slab) -> NDArray[Any]:
        return next(self.turns)[: math.prod(shape_of(slab))].reshape(shape_of(slab))


class _Reader:
    """Reads a run of a contiguous dataset without HDF5, whose lock the encoding thread holds."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset = dataset
        self.strides = [math.prod(dataset.shape[axis + 1 :]) for axis in range(dataset.ndim)]
        self.offset, self.descriptor = dataset.id.get_offset(), dataset.file.id.get_vfd_handle()

    def read(self, slab: Slab, values: NDArray[Any]) -> NDArray[Any]:
        """Fills `values`, and returns it."""
        first = sum(part.start * stride for part, stride in zip(slab, self.strides, strict=True))
        last = sum((part.stop - 1) * stride for part, stride in zip(slab, self.strides, strict=True))
        if self.offset is None or last + 1 - first != values.size:
            read(self.dataset, slab, out=values)
            return values
        rest, position = values.reshape(-1).view(np.uint8).data, self.offset + first * values.itemsize
        while rest:
            count = os.preadv(self.descriptor, [rest], position)
            if not count:
                raise OSError("the file ends inside its values")
            rest, position = rest[count:], position + count
        return values
