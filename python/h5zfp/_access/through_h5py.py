"""What stands behind a `Reader` of datasets that the library cannot read directly."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil
from numpy.typing import NDArray

from .._arrays.destination import converted
from .._arrays.selection import Picks
from .._library import HDF5, check, ffi, lib
from .direct import read


class Reopened:
    """A dataset that is opened anew for each call, so that it holds no descriptor and can be pickled.

    One that is not in a plain file, that a SWMR writer may extend, or that has no name there is held open instead.
    """

    def __init__(self, dataset: h5py.Dataset) -> None:
        file = dataset.file
        self.length: int = dataset.shape[0]
        self._name = _own_name(dataset) if file.driver == "sec2" and not file.swmr_mode else None
        self._held = None if self._name else dataset
        if self._name:
            # Symbolic links stay in the path, since virtual sources are sought beside it.
            self._path, self._fingerprint = os.path.join(os.getcwd(), file.filename), _fingerprint(dataset)
            # HDF5 refuses to open a file that the process has open with other rules for locking.
            locks, may_fail = file.id.get_access_plist().get_file_locking()
            self._locking = "best-effort" if locks and may_fail else bool(locks)

    @contextlib.contextmanager
    def opened(self) -> Iterator[h5py.Dataset]:
        if self._held is not None:
            yield self._held
            return
        with h5py.File(self._path, locking=self._locking) as file:
            dataset = file.get(self._name)
            if not isinstance(dataset, h5py.Dataset) or _fingerprint(dataset) != self._fingerprint:
                raise OSError(f"{self._path!r} has changed since it was opened; open it again, and make a new reader")
            yield dataset


def _own_name(dataset: h5py.Dataset) -> bytes | None:
    """A name that leads to the dataset in its own file. The one that it was opened by may be a link's in another."""
    file = dataset.file
    if dataset.name and file.get(dataset.name) == dataset:
        return bytes(h5py.h5i.get_name(dataset.id))
    return h5py.h5r.get_name(dataset.ref, file.id) or None


def _fingerprint(dataset: h5py.Dataset) -> int:
    number = ffi.new("uint64_t *")
    with phil:
        check(lib.h5zfp_fingerprint_in(HDF5, dataset.id.id, number))
    return int(number[0])


class ThroughH5py:
    """Has `Handle`'s two ways to read."""

    def __init__(self, members: list[Reopened], shape: tuple[int, ...], dtype: np.dtype[Any], reason: str) -> None:
        self._members, self._shape, self._dtype = members, shape, dtype
        self._firsts = np.cumsum([0, *(member.length for member in members)])
        self.reason = reason

    def read(self, picks: Picks, device: Any, dtype: Any, out: Any, wait: bool = True) -> Any:
        return converted(self._boxes([picks.starts], picks).reshape(picks.shape)[()], device, dtype, out)

    def crops(self, starts: NDArray[Any], crop: Picks, device: Any, dtype: Any, out: Any, wait: bool = True) -> Any:
        reach = [
            int(crop.lists[at].max(initial=-1)) + 1 if at in crop.lists else side for at, side in enumerate(crop.counts)
        ]
        for number in np.flatnonzero(((starts < 0) | (starts > np.subtract(self._shape, reach))).any(axis=1)):
            cells = f"{reach} cells from {starts[number].tolist()}"
            raise ValueError(f"crop {number} is out of range: {cells} do not lie in {list(self._shape)}")
        return converted(self._boxes(starts.tolist(), crop), device, dtype, out)

    def _boxes(self, starts: list[list[int]], picks: Picks) -> NDArray[Any]:
        """The picks from each start on. Each member is opened once."""
        boxes, by_member = np.empty((len(starts), *picks.counts), self._dtype), defaultdict(list)
        for box, start in zip(boxes, starts, strict=True):
            first_index, *others = picks._replace(starts=start).indices()
            rows = np.r_[first_index]
            owners = np.searchsorted(self._firsts, rows, "right") - 1
            for number in np.unique(owners):
                by_member[number].append((box, owners == number, rows[owners == number] - self._firsts[number], others))
        for number, pieces in by_member.items():
            with self._members[number].opened() as dataset:
                for box, places, rows, others in pieces:
                    box[places] = read(dataset, (rows, *others))
        return boxes
