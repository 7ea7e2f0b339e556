"""Turns an index, as h5py takes it, into a hyperslab."""

from typing import Any, NamedTuple

import numpy as np

_ALL = slice(None)
_INTEGERS = (int, np.integer)


class Hyperslab(NamedTuple):
    """A range of cells along each axis of a dataset."""

    starts: list[int]
    steps: list[int]
    counts: list[int]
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


def per_axis(selection: Any, rank: int) -> tuple[Any, ...]:
    """One index for each axis, or more than that if there are too many."""
    indices = selection if isinstance(selection, tuple) else (selection,)
    for at, index in enumerate(indices):
        if index is ...:
            return indices[:at] + (_ALL,) * (rank + 1 - len(indices)) + indices[at + 1 :]
    return indices + (_ALL,) * (rank - len(indices))


def hyperslab(selection: Any, shape: tuple[int, ...]) -> Hyperslab | None:
    """None for all but valid slices, integers and an Ellipsis: h5py knows what else means, or what is wrong with it."""
    indices = per_axis(selection, len(shape))
    if len(indices) > len(shape):
        return None
    starts, steps, counts, kept = [], [], [], []
    for axis, index in enumerate(indices):
        size = shape[axis]
        if isinstance(index, slice):
            start, stop, step = index.indices(size)
            if step < 0:
                return None
            kept.append(axis)
        elif isinstance(index, _INTEGERS) and not isinstance(index, bool) and -size <= int(index) < size:
            start = int(index) % size
            stop, step = start + 1, 1
        else:
            return None
        starts.append(start)
        steps.append(step if step <= size else 1)
        counts.append((stop - start + step - 1) // step if stop > start else 0)
    return Hyperslab(starts, steps, counts, kept, tuple([counts[axis] for axis in kept]))
