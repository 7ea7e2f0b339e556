"""Grows a dataset a step at a time, and encodes each chunk once."""

import operator
import warnings
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .._arrays.transfer import on_host
from .direct import check_open, write
from .fills import filled_in


class Appender:
    """Appends steps to a dataset. It holds them in host memory until they fill whole chunks.

    Use it in a `with` block: leaving that stores the steps that are still held, after an exception too.

    Args:
        dataset: A dataset in a writable file, whose `maxshape` lets it grow. It may end inside a chunk.
        axis: The axis to append along.
    """

    # `_held` is the layer of chunks that begins at step `_start`. The dataset has that layer's first `_stored` steps,
    # and `_held` those from `_first` up to `_count`. Steps stay there after a flush, so that the next write encodes
    # them from their own values and not from decoded ones.
    _count = _stored = 0

    def __init__(self, dataset: h5py.Dataset, axis: int = 0) -> None:
        check_open(dataset)
        self._dataset, self._name, self._shape = dataset, dataset.name, dataset.shape
        if dataset.file.mode == "r":
            raise ValueError(f"{dataset.file.filename} is read-only; open it with 'r+' or 'a'")
        if not -dataset.ndim <= operator.index(axis) < dataset.ndim:
            raise ValueError(f"{self._name} has {dataset.ndim} axes, and so no axis {axis}")
        self._axis = axis % dataset.ndim
        self._most, length = dataset.maxshape[self._axis], self._shape[self._axis]
        if dataset.chunks is None:
            raise self._cannot_grow()

        depth = dataset.chunks[self._axis]
        self._held = np.empty(self._shape_with(depth), dataset.dtype.newbyteorder("="))
        self._steps = np.moveaxis(self._held, self._axis, 0)
        self._start = length - length % depth
        # The steps that are there already are left out of every write, so that the encoder keeps count of their error.
        self._first = self._count = self._stored = length % depth

    def append(self, step: Any) -> None:
        """Copies a host or device array of the dataset's shape, less the axis. It may be reused at once.

        Floats are rounded to the dataset's type. The cells that a masked array masks get the dataset's fill value, or
        NaN if it has none.
        """
        self._check_dataset()
        if self._start + self._count == self._most:
            raise self._cannot_grow()
        values = self._checked(filled_in(on_host(step), self._dataset))
        # The layer is full here only if storing it failed before.
        self._store_if_full()
        self._steps[self._count, ...] = values
        self._count += 1
        self._store_if_full()

    def flush(self) -> None:
        """Stores the steps that are held, and flushes the file. Their chunks are written again as they fill."""
        self._store()
        self._dataset.file.flush()

    def _store_if_full(self) -> None:
        if self._count < len(self._steps):
            return
        self._store()
        self._start += self._count
        self._first = self._count = self._stored = 0
        if self._dataset.file.swmr_mode:
            self._dataset.flush()

    def _store(self) -> None:
        if self._stored == self._count:
            return
        self._check_dataset()
        end = self._start + self._count
        try:
            self._dataset.resize(end, self._axis)
            steps = self._held[self._span(self._first, self._count)]
            write(self._dataset, steps, self._span(self._start + self._first, end))
        except BaseException:
            # Steps that were not written would read as the fill value.
            self._dataset.resize(self._shape)
            raise
        self._shape, self._stored = self._shape_with(end), self._count

    def _checked(self, values: NDArray[Any]) -> NDArray[Any]:
        shape, dtype = self._steps.shape[1:], self._steps.dtype
        if values.shape != shape:
            raise ValueError(f"the step has shape {values.shape}, and those of {self._name} have {shape}")
        if dtype.kind in "iu" and values.dtype.kind in "iu":
            limits = np.iinfo(dtype)
            if values.size and not limits.min <= int(values.min()) <= int(values.max()) <= limits.max:
                raise ValueError(f"the step has values that {dtype.name} cannot hold")
        elif not np.can_cast(values.dtype, dtype, "same_kind"):
            raise TypeError(f"the step holds {values.dtype.name}, and the dataset {dtype.name}; convert it first")
        return values

    def _check_dataset(self) -> None:
        if not self._dataset.id.valid:
            raise ValueError(f"the file of {self._name} has been closed, with {self._count - self._stored} steps held")
        if self._dataset.shape != self._shape:
            raise ValueError(f"something else has resized {self._name} from {self._shape} to {self._dataset.shape}")

    def _cannot_grow(self) -> ValueError:
        return ValueError(f"the maxshape of {self._name} ends axis {self._axis} at {self._most}; create it with None")

    def _shape_with(self, length: int) -> tuple[int, ...]:
        return (*self._shape[: self._axis], length, *self._shape[self._axis + 1 :])

    def _span(self, start: int, stop: int) -> tuple[slice, ...]:
        return (*[slice(None)] * self._axis, slice(start, stop))

    def __enter__(self) -> "Appender":
        return self

    def __exit__(self, *_: object) -> None:
        if self._dataset.id.valid or self._count > self._stored:
            self.flush()

    def __del__(self) -> None:
        if lost := self._count - self._stored:
            message = f"{lost} steps for {self._name} were never stored; use the Appender in a with block, or flush it"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
