"""Many small reads, from any thread or process."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import h5py
import numpy as np

from .._arrays.destination import device_named
from .._arrays.selection import hyperslab, per_axis
from .direct import check_open, converted, holds_plain_numbers
from .handle import Handle
from .through_h5py import Reopened, ThroughH5py


class Reader:
    """Reads crops and slices of a dataset in a read-only file, with the values of `dataset[...]`.

    It lists the chunks once, and then needs neither HDF5, h5py's lock nor the GIL. It outlives the h5py file, serves
    many threads at once, and can be forked or pickled. A read fails if its file has changed since.

    Args:
        dataset: A dataset, or several to join along their first axis. They may lie in different files, with different
            modes and chunks. A generator may open the files one at a time.
        keep: `"cpu"`, `"cuda"` or `"cuda:1"` holds the compressed chunks in that memory. By default each read takes
            the bytes that it needs from the file.

    Raises:
        ValueError: A file is writable, the datasets cannot be joined, or they cannot be kept.
        GpuError, MemoryError: The chunks do not fit where they are to be kept.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None
    """Those of the first dataset."""

    def __init__(self, dataset: h5py.Dataset | Iterable[h5py.Dataset], *, keep: Any = None) -> None:
        device_named(keep)
        is_many = isinstance(dataset, Iterable) and not isinstance(dataset, h5py.HLObject | np.ndarray | str)
        self._source: Handle | ThroughH5py | None = self._join(dataset if is_many else [dataset], keep is not None)
        self._load(keep, is_shown=True)

    def _join(self, datasets: Iterable[h5py.Dataset], must_be_direct: bool) -> Handle | ThroughH5py:
        members: list[Reopened] = []
        handle, is_direct = None, True
        for dataset in datasets:
            _check_member(dataset)
            if members:
                self._extend_shape(dataset)
            else:
                self.shape, self.dtype, self.chunks = dataset.shape, dataset.dtype, dataset.chunks
            members.append(Reopened(dataset))
            try:
                handle = _joined(handle, dataset) if is_direct else None
            except ValueError as error:
                if must_be_direct:
                    raise ValueError(f"{dataset.name} in {dataset.file.filename} cannot be kept: {error}") from None
                handle, is_direct = None, False
        if not members:
            raise ValueError("a Reader needs at least one dataset")
        return handle or ThroughH5py(members, self.shape, self.dtype)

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
        """False if it reads through h5py, with that one's lock."""
        return isinstance(self._source, Handle)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def read(self, selection: Any = ..., *, device: Any = None, dtype: Any = None, out: Any = None) -> Any:
        """Gives `dataset[selection]`, for slices, integers, an Ellipsis and one list. See `h5zfp.read`."""
        source = self._source or _closed()
        if slab := hyperslab(selection, self.shape):
            return source.read(slab, device and self._device(device), dtype, out)
        return converted(self._read_list(selection), device and self._device(device), dtype, out)

    def crops(
        self, starts: Any, shape: Sequence[int], *, device: Any = None, dtype: Any = None, out: Any = None
    ) -> Any:
        """Reads boxes of one shape as one batch, and gives an array of shape `(len(starts), *shape)`.

        Args:
            starts: Integers on the host, with a row for each box and a column for each axis.
            shape: The size of a box along each axis.
            device, dtype, out: As for `h5zfp.read`.
        """
        source = self._source or _closed()
        starts, shape = np.asarray(starts), tuple(map(operator.index, shape))
        if starts.shape == (0,):
            starts = np.empty((0, self.ndim), np.int64)
        if starts.dtype.kind not in "iu":
            raise TypeError(f"starts holds {starts.dtype.name}, and not integers")
        if starts.shape[1:] != (len(self.shape),):
            raise ValueError(f"starts has shape {starts.shape}; give a row of {self.ndim} integers for each crop")
        if len(shape) != len(self.shape) or not all(map(operator.le, shape, self.shape)) or min(shape) < 0:
            raise ValueError(f"a crop of shape {shape} does not fit in the dataset's {self.shape}")
        return source.crops(np.ascontiguousarray(starts, np.int64), shape, device and self._device(device), dtype, out)

    def _device(self, device: Any) -> Any:
        """A GPU with no number is the one that holds the chunks."""
        return self._keep if self._keep not in (None, "cpu") and device_named(device) == (True, None) else device

    def _read_list(self, selection: Any) -> np.ndarray[Any, Any]:
        """Reads a selection that has one list of integers or flags, or says what is wrong with it."""
        indices = per_axis(selection, self.ndim)
        if len(indices) > self.ndim:
            raise ValueError(f"{len(indices)} indices were given for {self.ndim} axes")
        wrong = [axis for axis, index in enumerate(indices) if not hyperslab((index,), (self.shape[axis],))]
        axis, index = wrong[0], indices[wrong[0]]
        if isinstance(index, slice):
            raise ValueError(f"the step along axis {axis} is {index.step}; give 1 or more")
        if isinstance(index, int | np.integer) and not isinstance(index, bool):
            raise IndexError(f"index {index} is out of range for axis {axis}, which has {self.shape[axis]} cells")
        if len(wrong) != 1 or np.ndim(index) != 1:
            raise TypeError(f"a Reader takes slices, integers, one Ellipsis and one list, and not {selection!r}")

        before, after = indices[:axis], indices[axis + 1 :]
        cells = np.arange(self.shape[axis])[index]
        runs = np.split(cells, np.flatnonzero(np.diff(cells) != 1) + 1)
        slices = [slice(run[0], run[-1] + 1) if len(run) else slice(0) for run in runs]
        axis_in_result = sum(isinstance(earlier, slice) for earlier in before)
        return np.concatenate([self.read((*before, run, *after)) for run in slices], axis_in_result, dtype=self.dtype)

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
        how += ", through h5py" if isinstance(self._source, ThroughH5py) else ""
        return f"<h5zfp.Reader {self.shape} {self.dtype.name}{how}>"


def _check_member(dataset: h5py.Dataset) -> None:
    check_open(dataset)
    if dataset.file.mode != "r":
        raise ValueError(f"{dataset.file.filename} is open for writing, which may move its chunks; open it with 'r'")
    if not dataset.shape:
        raise ValueError(f"{dataset.name} has no axes; read it with h5py")


def _joined(handle: Handle | None, dataset: h5py.Dataset) -> Handle:
    if not holds_plain_numbers(dataset):
        raise ValueError("it does not hold plain numbers")
    if handle is None:
        return Handle.of(dataset)
    handle.append(dataset)
    return handle


def _closed() -> Any:
    raise ValueError("the Reader is closed")
