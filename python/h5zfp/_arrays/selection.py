"""Turns an index into the cells that it picks along each axis."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_ALL = slice(None)


class Picks(NamedTuple):
    """A slice or a list of cells along each axis of a dataset."""

    starts: list[int]
    steps: list[int]
    counts: list[int]
    lists: dict[int, NDArray[np.int64]]
    """For the axes that have them. Such an axis's start is 0."""
    kept: list[int]
    """The axes that the result has. An integer drops its axis."""
    shape: tuple[int, ...]
    """The result's."""

    def spread(self, strides: list[int]) -> list[int]:
        """The result's strides, as one for each axis of the dataset."""
        spread = [0] * len(self.starts)
        for axis, stride in zip(self.kept, strides, strict=True):
            spread[axis] = stride
        return spread

    def indices(self) -> list[Any]:
        """A slice or an array for each axis."""
        slices = zip(itertools.count(), self.starts, self.steps, self.counts)
        return [
            self.lists[axis] + start if axis in self.lists else slice(start, start + count * step, step)
            for axis, start, step, count in slices
        ]


def per_axis(selection: Any, rank: int) -> tuple[Any, ...]:
    """One index for each axis, or more than that if there are too many."""
    indices = selection if isinstance(selection, tuple) else (selection,)
    for at, index in enumerate(indices):
        if index is ...:
            return indices[:at] + (_ALL,) * (rank + 1 - len(indices)) + indices[at + 1 :]
    return indices + (_ALL,) * (rank - len(indices))


def picks_of(selection: Any, shape: tuple[int, ...]) -> Picks:
    """Takes slices, integers, an Ellipsis, and lists of integers or flags. Each list selects along its own axis.

    Raises:
        IndexError, TypeError, ValueError: The selection is something else, or does not fit the shape.
    """
    indices = per_axis(selection, len(shape))
    if len(indices) > len(shape):
        raise ValueError(f"{len(indices)} indices were given for {len(shape)} axes")
    starts, steps, counts, lists, kept = [], [], [], {}, []
    for axis, index in enumerate(indices):
        size = shape[axis]
        if type(index) is not slice and not (type(index) is int and 0 <= index < size):
            index = _cells(index, axis, size)
        if type(index) is int:
            start, stop, step = index, index + 1, 1
        elif type(index) is slice:
            start, stop, step = index.indices(size)
            if step < 0:
                raise ValueError(f"the step along axis {axis} is {step}; give 1 or more")
            kept.append(axis)
        else:
            start, stop, step = 0, len(index), 1
            lists[axis] = index
            kept.append(axis)
        starts.append(start)
        steps.append(step if step <= size else 1)
        counts.append((stop - start + step - 1) // step if stop > start else 0)
    return Picks(starts, steps, counts, lists, kept, tuple([counts[axis] for axis in kept]))


def picks_or_none(selection: Any, shape: tuple[int, ...]) -> Picks | None:
    """None for a selection that is left to h5py, which knows what it means, or what is wrong with it."""
    try:
        return picks_of(selection, shape)
    except (IndexError, TypeError, ValueError):
        return None


def _cells(index: Any, axis: int, size: int) -> Any:
    """An integer or an array of them, counted from the start of an axis of this size."""
    if isinstance(index, np.integer) and 0 <= index < size:
        return int(index)
    # This takes a tensor off its GPU too.
    cells = np.asarray(index.tolist() if hasattr(index, "tolist") and not isinstance(index, np.ndarray) else index)
    if cells.dtype.kind == "b" and cells.ndim == 1:
        if len(cells) != size:
            raise IndexError(f"{len(cells)} flags were given for axis {axis}, which has {size} cells")
        return np.flatnonzero(cells)
    if cells.ndim > 1 or (cells.dtype.kind not in "iu" and cells.size):
        raise TypeError(f"the index along axis {axis} is {index!r}; give a slice, an integer, or a list of integers")
    for cell in [int(cells.min()), int(cells.max())] if cells.size else []:
        if not -size <= cell < size:
            raise IndexError(f"index {cell} is out of range for axis {axis}, which has {size} cells")
    return cells.astype(np.int64) % max(size, 1) if cells.ndim else int(cells) % size
