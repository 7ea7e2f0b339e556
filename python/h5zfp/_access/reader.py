"""Many small reads, from any thread or process."""

import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any

import h5py
import numpy as np

from .._arrays.destination import device_named
from .._arrays.selection import Picks, picks_of
from . import remote
from .direct import check_open, holds_plain_numbers
from .handle import Handle
from .through_h5py import Reopened, ThroughH5py


class Reader:
    """Reads crops and slices of a dataset in a read-only file, with the values of `dataset[...]`.

    It lists the chunks once, and then needs neither HDF5, h5py's lock nor the GIL. It outlives the h5py file, serves
    many threads at once, and can be forked or pickled. A read fails if its file has changed since.

    Args:
        dataset: A dataset, or several to join along their first axis. They may lie in different files, with different
            modes and chunks, and may be virtual. Their files may have been opened on file objects, fsspec's included.
            A generator may open the files one at a time.
        keep: `"cpu"`, `"cuda"` or `"cuda:1"` holds the compressed chunks in that memory. By default each read takes
            the bytes that it needs from the file.

    Raises:
        ValueError: A file is writable, the datasets cannot be joined, or they cannot be kept.
        GpuError, MemoryError: The chunks do not fit where they are to be kept.
    """

    shape: tuple[int, ...]
    """That of all its datasets, joined."""
    dtype: np.dtype[Any]
    """The datasets' type."""
    chunks: tuple[int, ...] | None
    """Those of the first dataset."""

    def __init__(self, dataset: h5py.Dataset | Iterable[h5py.Dataset], *, keep: Any = None) -> None:
        device_named(keep)
        is_many = isinstance(dataset, Iterable) and not isinstance(dataset, h5py.HLObject | np.ndarray | str)
        self._source: Handle | ThroughH5py | None = self._join(dataset if is_many else [dataset], keep is not None)
        self._load(keep, is_shown=True)

    @classmethod
    def open(cls, url: Any, name: str, *, keep: Any = None, **storage_options: Any) -> "Reader":
        """Makes a reader of the dataset `name` in a file.

        Args:
            url: A path or a URL that fsspec takes, or a list of them to join.
            name: The dataset's path in each file.
            keep: As for `Reader`.
            storage_options: They go to fsspec's file system.
        """
        urls = [url] if isinstance(url, str | os.PathLike) else url
        return cls((_dataset_at(os.fspath(one), name, storage_options) for one in urls), keep=keep)

    def _join(self, datasets: Iterable[h5py.Dataset], must_be_direct: bool) -> Handle | ThroughH5py:
        members: list[Reopened] = []
        handle, reason = None, ""
        for dataset in datasets:
            _check_member(dataset)
            if members:
                self._extend_shape(dataset)
            else:
                self.shape, self.dtype, self.chunks = dataset.shape, dataset.dtype, dataset.chunks
            members.append(Reopened(dataset))
            try:
                handle = None if reason else _joined(handle, dataset)
            except ValueError as error:
                if must_be_direct:
                    raise ValueError(f"{dataset.name} in {dataset.file.filename} cannot be kept: {error}") from None
                handle, reason = None, f"for {dataset.name}, {error}"
        if not members:
            raise ValueError("a Reader needs at least one dataset")
        return handle or ThroughH5py(members, self.shape, self.dtype, reason)

    def _extend_shape(self, dataset: h5py.Dataset) -> None:
        if dataset.shape[1:] != self.shape[1:] or dataset.dtype.newbyteorder("=") != self.dtype.newbyteorder("="):
            raise ValueError(
                f"{dataset.name} in {dataset.file.filename} is {dataset.dtype.name} {dataset.shape}, and those before "
                f"it {self.dtype.name} {self.shape}; only their first axes may differ"
            )
        self.shape = (self.shape[0] + dataset.shape[0], *self.shape[1:])

    def _load(self, keep: Any, *, is_shown: bool) -> None:
        self._asked, self._keep = None if keep is None else str(keep), None
        if keep is not None and isinstance(self._source, Handle):
            on_cuda, ordinal = device_named(keep)
            self._source.keep(on_cuda, ordinal, is_shown=is_shown)
            self._keep = f"cuda:{self._source.info().ordinal}" if on_cuda else "cpu"

    @property
    def keep(self) -> str | None:
        """Where the compressed chunks are held, such as `"cuda:0"`."""
        return self._keep

    @property
    def held_bytes(self) -> int:
        """The memory that kept chunks and block indices take now."""
        source = self._source
        return int(source.info().held_bytes) if isinstance(source, Handle) else 0

    @property
    def is_direct(self) -> bool:
        """False if it reads through h5py, with h5py's lock. Its `repr` then says why."""
        return isinstance(self._source, Handle)

    @property
    def _is_remote(self) -> bool:
        return isinstance(self._source, Handle) and bool(self._source.remote_files)

    @property
    def ndim(self) -> int:
        """The count of axes."""
        return len(self.shape)

    def read(
        self, selection: Any = ..., *, device: Any = None, dtype: Any = None, out: Any = None, wait: bool = True
    ) -> Any:
        """Gives `dataset[selection]`, for slices, integers, an Ellipsis and lists, as `reader[selection]` does.

        `device`, `dtype` and `out` are as for `h5zfp.read`.

        Args:
            wait: With False, the read is queued on the current CUDA stream of `out`, and the call returns at once.
                It needs `keep`, and an `out` on the GPU.
        """
        source = self._source or _closed()
        if not wait:
            self._check_can_queue(out)
        return source.read(picks_of(selection, self.shape), device and self._device(device), dtype, out, wait)

    def crops(
        self,
        starts: Any,
        shape: Sequence[Any],
        *,
        device: Any = None,
        dtype: Any = None,
        out: Any = None,
        wait: bool = True,
    ) -> Any:
        """Reads boxes of one shape as one batch, and gives an array with one more axis.

        `device`, `dtype`, `out` and `wait` are as for `read`.

        Args:
            starts: Integers on the host, with a row for each box and a column for each axis.
            shape: The size of a box along each axis. A list in the place of a size takes those cells, such as some
                channels. They count from the box's start.
        """
        source = self._source or _closed()
        starts = np.asarray(starts)
        if starts.shape == (0,):
            starts = np.empty((0, self.ndim), np.int64)
        if starts.dtype.kind not in "iu":
            raise TypeError(f"starts holds {starts.dtype.name}, and not integers")
        if starts.shape[1:] != (len(self.shape),):
            raise ValueError(f"starts has shape {starts.shape}; give a row of {self.ndim} integers for each crop")
        if not wait:
            self._check_can_queue(out)
        starts = np.ascontiguousarray(starts, np.int64)
        return source.crops(starts, self._crop(shape), device and self._device(device), dtype, out, wait)

    def _crop(self, shape: Sequence[Any]) -> Picks:
        sides = [side if type(side) is int or np.ndim(side) else operator.index(side) for side in shape]
        fits = [type(side) is not int or 0 <= side <= size for side, size in zip(sides, self.shape, strict=False)]
        if len(sides) != len(self.shape) or not all(fits):
            raise ValueError(f"a crop of shape {tuple(sides)} does not fit in the dataset's {self.shape}")
        return picks_of(tuple([slice(side) if type(side) is int else side for side in sides]), self.shape)

    def _check_can_queue(self, out: Any) -> None:
        if self._keep is None or out is None:
            raise ValueError("wait=False needs a reader with keep=, and an out= on the GPU")

    def _device(self, device: Any) -> Any:
        """A GPU with no number is the one that holds the chunks."""
        return self._keep if self._keep not in (None, "cpu") and device_named(device) == (True, None) else device

    def close(self) -> None:
        """Frees its memory and descriptors, once any calls that are under way have returned."""
        self._source = None

    def __getitem__(self, selection: Any) -> Any:
        return self.read(selection)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("a Reader must decode its values, so it cannot give them without a copy")
        return np.asarray(self.read(), dtype)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._source or _closed(), self.shape, self.dtype, self.chunks, self._asked

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._source, self.shape, self.dtype, self.chunks, keep = state
        self._load(keep, is_shown=False)

    def __copy__(self) -> "Reader":
        """Shares what is kept."""
        copy = Reader.__new__(Reader)
        vars(copy).update(vars(self))
        return copy

    def __repr__(self) -> str:
        if self._source is None:
            return "<closed h5zfp.Reader>"
        how = f", keeping {self.held_bytes / 2**20:.1f} MiB on {self._keep}" if self._keep else ""
        how += f", through h5py: {self._source.reason}" if isinstance(self._source, ThroughH5py) else ""
        return f"<h5zfp.Reader {self.shape} {self.dtype.name}{how}>"


def _dataset_at(url: str, name: str, storage_options: dict[str, Any]) -> h5py.Dataset:
    """Its file stays open as long as the dataset does."""
    try:
        file = h5py.File(remote.opened(url, storage_options) if remote.is_remote(url, storage_options) else url)
    except ValueError as error:
        # This is how fsspec reports a server that ignores ranges.
        raise OSError(f"{url} cannot be read: {error}") from error
    if not isinstance(dataset := file.get(name), h5py.Dataset):
        raise KeyError(f"{url} has no dataset {name!r}")
    return dataset


def _check_member(dataset: h5py.Dataset) -> None:
    check_open(dataset)
    if dataset.file.mode != "r":
        raise ValueError(f"{dataset.file.filename} is open for writing, which may move its chunks; open it with 'r'")
    if not dataset.shape:
        raise ValueError(f"{dataset.name} has no axes; read it with h5py")


def _joined(handle: Handle | None, dataset: h5py.Dataset) -> Handle:
    if not holds_plain_numbers(dataset):
        raise ValueError("the dataset does not hold plain numbers")
    if handle is None:
        return Handle.of(dataset)
    handle.append(dataset)
    return handle


def _closed() -> Any:
    raise ValueError("the Reader is closed")
