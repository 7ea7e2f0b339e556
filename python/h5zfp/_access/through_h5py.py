"""What stands behind a `Reader` of datasets that the library cannot read directly."""

import bisect
import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from .._arrays.selection import Hyperslab
from .direct import converted, read


class Reopened:
    """A dataset that is opened anew for each call, so that it holds no descriptor and can be pickled.

    One that is not in a plain file, or that a SWMR writer may extend, is held open instead.
    """

    def __init__(self, dataset: h5py.Dataset) -> None:
        file = dataset.file
        self.length: int = dataset.shape[0]
        self._held = dataset if file.driver != "sec2" or file.swmr_mode or not dataset.name else None
        if self._held is None:
            self._path, self._name = os.path.realpath(file.filename), dataset.name
            self._stamp = _stamp(file.id.get_vfd_handle())
            # HDF5 refuses to open a file that the process has open with other rules for locking.
            locks, may_fail = file.id.get_access_plist().get_file_locking()
            self._locking = "best-effort" if locks and may_fail else bool(locks)

    @contextlib.contextmanager
    def opened(self) -> Iterator[h5py.Dataset]:
        if self._held is not None:
            yield self._held
            return
        if _stamp(self._path) != self._stamp:
            raise OSError(f"{self._path!r} has changed since it was opened; open it again, and make a new reader")
        with h5py.File(self._path, locking=self._locking) as file:
            yield file[self._name]


def _stamp(file: str | int) -> tuple[int, ...]:
    status = os.stat(file)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class ThroughH5py:
    """Has `Handle`'s two ways to read."""

    def __init__(self, members: list[Reopened], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._members, self.shape, self.dtype = members, shape, dtype
        self._firsts = [0, *itertools.accumulate(member.length for member in members)]

    def read(self, slab: Hyperslab, device: Any, dtype: Any, out: Any) -> Any:
        values = self._boxes([slab.starts], slab.steps, slab.counts).reshape(slab.shape)
        return converted(values[()], device, dtype, out)

    def crops(self, starts: np.ndarray[Any, Any], shape: tuple[int, ...], device: Any, dtype: Any, out: Any) -> Any:
        for number, start in enumerate(starts.tolist()):
            if any(not 0 <= at <= size - side for at, side, size in zip(start, shape, self.shape, strict=True)):
                cells = f"{list(shape)} cells from {start}"
                raise ValueError(f"crop {number} is out of range: {cells} do not lie in {list(self.shape)}")
        return converted(self._boxes(starts.tolist(), [1] * len(shape), list(shape)), device, dtype, out)

    def _boxes(self, starts: list[list[int]], steps: list[int], counts: list[int]) -> np.ndarray[Any, Any]:
        boxes = np.empty((len(starts), *counts), self.dtype)
        by_member: dict[int, list[tuple[Any, Any]]] = {}
        for box, start in zip(boxes, starts if boxes.size else [], strict=False):
            rows, *others = (
                range(at, at + count * step, step) for at, step, count in zip(start, steps, counts, strict=True)
            )
            while rows:
                number = bisect.bisect_right(self._firsts, rows[0]) - 1
                first, end = self._firsts[number : number + 2]
                own = range(rows[0] - first, min(rows.stop, end) - first, rows.step)
                selection = tuple(slice(cells.start, cells.stop, cells.step) for cells in [own, *others])
                by_member.setdefault(number, []).append((selection, box[: len(own)]))
                rows, box = rows[len(own) :], box[len(own) :]
        for number, pieces in by_member.items():
            with self._members[number].opened() as dataset:
                for selection, place in pieces:
                    place[...] = read(dataset, selection)
        return boxes
