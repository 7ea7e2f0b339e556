"""The library's reader, which needs neither HDF5 nor the GIL once it has listed its chunks."""

import contextlib
import threading
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil
from numpy.typing import NDArray
from tqdm import tqdm

from .._arrays.destination import filled
from .._arrays.elements import Element
from .._arrays.selection import Picks
from .._arrays.transfer import ARRAY, WORDS, array_of, interruptible, lists_of, status_of
from .._arrays.view import View
from .._library import HDF5, bytes_made_by, check, ffi, last_error, lib
from .file_objects import place_of
from .remote import Fetcher, RemoteFile

_FETCH_FAILED = "a remote file cannot be read"


class _Bar(tqdm):  # type: ignore[type-arg]
    """tqdm's own lock would fix the program's way of starting processes, and its monitor would leave a thread."""

    _lock = threading.RLock()
    monitor_interval = 0


class Handle:
    """It is freed when the last reference goes, so never while a call is using it."""

    def __init__(self, pointer: Any, dtype: np.dtype[Any], remote_files: list[RemoteFile]) -> None:
        self._pointer = ffi.gc(pointer, lib.h5zfp_reader_close)
        self.dtype = dtype
        self._fetcher: Fetcher | None = None
        self._fetch_from(remote_files)

    @classmethod
    def of(cls, dataset: h5py.Dataset) -> "Handle":
        """Raises `ValueError`, with the reason, if the dataset cannot be read directly."""
        made = ffi.new("h5zfp_reader **")
        remote_files = _join(made, dataset, [])
        return cls(made[0], dataset.dtype, remote_files)

    @classmethod
    def of_file_object(cls, dataset: h5py.Dataset) -> "Handle | None":
        """One for a dataset that HDF5 itself would have to read through Python, if that can be avoided."""
        if dataset.file.driver == "fileobj":
            with contextlib.suppress(ValueError):
                return cls.of(dataset)
        return None

    def append(self, dataset: h5py.Dataset) -> None:
        self._fetch_from(_join(ffi.new("h5zfp_reader **", self._pointer), dataset, self.remote_files))

    @property
    def remote_files(self) -> list[RemoteFile]:
        return self._fetcher.files if self._fetcher else []

    def _fetch_from(self, files: list[RemoteFile]) -> None:
        if files:
            self._fetcher = Fetcher(files)
            check(lib.h5zfp_reader_set_fetch(self._pointer, self._fetcher.callback))

    def info(self) -> Any:
        info = ffi.new("h5zfp_reader_info *")
        check(lib.h5zfp_reader_get_info(self._pointer, info))
        return info

    def keep(self, on_cuda: bool, ordinal: int | None, *, is_shown: bool) -> None:
        """Loads the chunks. If that `is_shown`, a terminal gets a progress bar."""
        raised: list[BaseException] = []
        options: dict[str, Any] = {"unit": "B", "unit_scale": True, "leave": False, "delay": 0.5}
        with _Bar(desc="loading chunks", disable=None if is_shown else True, **options) as bar:

            def show(done: int, total: int) -> int:
                bar.total = total
                bar.update(done - bar.n)
                return 0

            progress = ffi.callback("int(size_t, size_t)", show, 1, lambda _, error, __: raised.append(error))
            status = lib.h5zfp_reader_keep(self._pointer, on_cuda, -1 if ordinal is None else ordinal, progress)
        if raised:
            raise raised[0]
        self._call(check, status)

    def read(self, picks: Picks, device: Any, dtype: Any, out: Any, wait: bool = True) -> Any:
        call = (lib.h5zfp_reader_read_until, self._pointer, picks.starts, picks.steps, picks.counts, lists_of(picks))
        return self._result(call, picks.shape, picks, device, dtype, out, wait)

    def crops(self, starts: NDArray[Any], crop: Picks, device: Any, dtype: Any, out: Any, wait: bool = True) -> Any:
        """`starts` has 64-bit integers in C order, one in each row for each axis."""
        boxes = (len(starts), ffi.from_buffer(WORDS, starts), crop.counts, lists_of(crop))
        call = (lib.h5zfp_reader_crops_until, self._pointer, *boxes)
        return self._result(call, (len(starts), *crop.shape), None, device, dtype, out, wait)

    def _result(
        self,
        call: tuple[Any, ...],
        shape: tuple[int, ...],
        picks: Picks | None,
        device: Any,
        dtype: Any,
        out: Any,
        wait: bool,
    ) -> Any:
        # A small read takes less time than the general way of describing its array.
        if device is None and dtype is None and out is None and self.dtype.isnative:
            result = np.empty(shape, self.dtype)
            self._call(interruptible, *call, ffi.new(ARRAY, [ffi.from_buffer(result)]))
            return result if shape else result[()]

        def fill(view: View, element: Element) -> None:
            array, _strides = array_of(view, element, picks)
            self._call(interruptible, *call, array)

        return filled(fill, shape, device, self.dtype if dtype is None else dtype, out, wait)

    def _call(self, function: Any, *arguments: Any) -> None:
        """The library knows only that a fetch has failed, so this raises the cause in its place."""
        try:
            function(*arguments)
        except OSError:
            if not (self._fetcher and self._fetcher.failures) or last_error() != _FETCH_FAILED:
                raise
            cause = self._fetcher.failures[-1]
            raise cause from cause.__cause__

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (bytes_made_by(lib.h5zfp_reader_save, self._pointer), self.dtype, self.remote_files)


def _join(reader: Any, dataset: h5py.Dataset, remote_files: list[RemoteFile]) -> list[RemoteFile]:
    """Joins a dataset to the `h5zfp_reader **`, and gives that reader's remote files."""
    with phil:
        place = place_of(dataset)
        path = place if isinstance(place, bytes) else ffi.NULL
        number = len(remote_files) if isinstance(place, RemoteFile) else -1
        check(status_of(lib.h5zfp_reader_join_in, HDF5, dataset.id.id, path, number, reader))
    return [*remote_files, place] if isinstance(place, RemoteFile) else remote_files


def _restored(saved: bytes, dtype: np.dtype[Any], remote_files: list[RemoteFile]) -> Handle:
    made = ffi.new("h5zfp_reader **")
    check(lib.h5zfp_reader_restore(saved, len(saved), made))
    return Handle(made[0], dtype, remote_files)
