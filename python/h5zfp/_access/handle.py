"""The library's reader, which needs neither HDF5 nor the GIL once it has listed its chunks."""

import threading
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil
from tqdm import tqdm

from .._arrays.destination import filled
from .._arrays.elements import Element
from .._arrays.selection import Hyperslab
from .._arrays.transfer import ARRAY, array_of, interruptible
from .._arrays.view import View
from .._library import HDF5, check, ffi, lib

_WORDS = ffi.typeof("uint64_t[]")


class _Bar(tqdm):  # type: ignore[type-arg]
    """tqdm's own lock would fix the program's way of starting processes, and its monitor would leave a thread."""

    _lock = threading.RLock()
    monitor_interval = 0


class Handle:
    """It is freed when the last reference goes, so never while a call is using it."""

    def __init__(self, pointer: Any, dtype: np.dtype[Any]) -> None:
        self._pointer = ffi.gc(pointer, lib.h5zfp_reader_close)
        self.dtype = dtype
        self.shape = self._shape()

    @classmethod
    def of(cls, dataset: h5py.Dataset, function: Any = lib.h5zfp_reader_open_in) -> "Handle":
        """Raises `ValueError`, with the reason, if the dataset cannot be read directly."""
        made = ffi.new("h5zfp_reader **")
        with phil:
            check(function(HDF5, dataset.id.id, made))
        return cls(made[0], dataset.dtype)

    def append(self, dataset: h5py.Dataset) -> None:
        with phil:
            check(lib.h5zfp_reader_append_in(HDF5, dataset.id.id, self._pointer))
        self.shape = (self.shape[0] + dataset.shape[0], *self.shape[1:])

    def info(self) -> Any:
        info = ffi.new("h5zfp_reader_info *")
        check(lib.h5zfp_reader_get_info(self._pointer, info))
        return info

    def _shape(self) -> tuple[int, ...]:
        info = self.info()
        return tuple(info.shape[0 : info.rank])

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
        check(status)

    def read(self, slab: Hyperslab, device: Any, dtype: Any, out: Any) -> Any:
        arguments = (lib.h5zfp_reader_read_until, self._pointer, slab.starts, slab.steps, slab.counts)
        return self._result(arguments, slab.shape, slab, device, dtype, out)

    def crops(self, starts: np.ndarray[Any, Any], shape: tuple[int, ...], device: Any, dtype: Any, out: Any) -> Any:
        """`starts` has 64-bit integers in C order, one in each row for each axis."""
        arguments = (lib.h5zfp_reader_crops_until, self._pointer, len(starts), ffi.from_buffer(_WORDS, starts), shape)
        return self._result(arguments, (len(starts), *shape), None, device, dtype, out)

    def _result(
        self, call: tuple[Any, ...], shape: tuple[int, ...], slab: Hyperslab | None, device: Any, dtype: Any, out: Any
    ) -> Any:
        # A small read takes less time than the general way of describing its array.
        if device is None and dtype is None and out is None and self.dtype.isnative:
            result = np.empty(shape, self.dtype)
            interruptible(*call, ffi.new(ARRAY, [ffi.from_buffer(result)]))
            return result if shape else result[()]

        def fill(view: View, element: Element) -> None:
            array, _strides = array_of(view, element, slab)
            interruptible(*call, array)

        return filled(fill, shape, device=device, dtype=self.dtype if dtype is None else dtype, out=out)

    def __reduce__(self) -> tuple[Any, ...]:
        count = ffi.new("size_t *")
        check(lib.h5zfp_reader_save(self._pointer, ffi.NULL, 0, count))
        words = ffi.new(_WORDS, count[0])
        check(lib.h5zfp_reader_save(self._pointer, words, len(words), count))
        return _restored, (bytes(ffi.buffer(words)), self.dtype)


def _restored(saved: bytes, dtype: np.dtype[Any]) -> Handle:
    words, made = np.frombuffer(saved, np.uint64).copy(), ffi.new("h5zfp_reader **")
    check(lib.h5zfp_reader_restore(ffi.from_buffer(_WORDS, words), len(words), made))
    return Handle(made[0], dtype)
