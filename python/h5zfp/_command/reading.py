"""Reads a dataset's next slab on another thread, while the present one is worked on."""

import itertools
import math
import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .. import read
from .._advice.slabs import Parts, Slab, shape_of

_READER = ThreadPoolExecutor(1)


def read_ahead(dataset: h5py.Dataset, slabs: list[Slab]) -> Parts:
    """Each array is used again two slabs later."""
    # One slab is being read, one encoded and one checked.
    reader, buffers = _Reader(dataset), Buffers(3, slabs, dataset.dtype)
    reading: Future[NDArray[Any]] | None = None
    for slab, following in zip(slabs, [*slabs[1:], None], strict=False):
        values = reading.result() if reading else reader.read(slab, buffers.next_for(slab))
        reading = _READER.submit(reader.read, following, buffers.next_for(following)) if following else None
        yield slab, values


class Buffers:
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
