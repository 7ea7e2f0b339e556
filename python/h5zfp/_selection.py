"""Turns an index, as h5py takes it, into a hyperslab."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Hyperslab:
    """A range of cells along each axis of a dataset."""

    ranges: list[range]
    kept: list[bool]
    """Whether each axis is one of the result's. An integer drops its axis."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(cells) for cells, kept in zip(self.ranges, self.kept, strict=True) if kept)

    def spread(self, strides: tuple[int, ...]) -> list[int]:
        """The result's strides, as one for each axis of the dataset."""
        remaining = iter(strides)
        return [next(remaining) if kept else 0 for kept in self.kept]


def hyperslab(selection: Any, shape: tuple[int, ...]) -> Hyperslab | None:
    """None for all but valid slices, integers and an Ellipsis: h5py knows what else means, or what is wrong with it."""
    indices = list(selection) if isinstance(selection, tuple) else [selection]
    at = next((at for at, index in enumerate(indices) if index is ...), len(indices))
    before, after = indices[:at], indices[at + 1 :]
    if len(before) + len(after) > len(shape):
        return None
    indices = [*before, *[slice(None)] * (len(shape) - len(before) - len(after)), *after]

    ranges = []
    for index, size in zip(indices, shape, strict=True):
        if isinstance(index, slice) and (cells := range(size)[index]).step > 0:
            ranges.append(range(cells.start, cells.stop, min(cells.step, size + 1)))
        elif isinstance(index, int | np.integer) and not isinstance(index, bool) and -size <= int(index) < size:
            ranges.append(range(int(index) % size, int(index) % size + 1))
        else:
            return None
    return Hyperslab(ranges, [isinstance(index, slice) for index in indices])
