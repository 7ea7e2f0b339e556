"""Finds the axes whose indices may be channels, levels or columns, and so may need bounds of their own."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .slabs import Shape

Axes = tuple[int, ...]

NARROW = 16
"""An axis of at most this length is no axis of a grid."""

_MOST_LEVELS = 160
# Before the two axes of a plane, an axis of this length counts as levels even if the plane is smaller.
_FEW_LEVELS = 64
# An axis beside one that is this many times as long counts as the columns of a table, or the levels of a mesh.
_TABLE_RATIO = 8
# Of three unrelated values in a row, the middle one is a peak or a trough two times in three. In a smooth field it
# seldom is.
_ROUGH_SHARE = 0.5
_MOST_CELLS = 8192
# A slice has at least so many cells, or its range would be an accident.
_LEAST_CELLS = 64
# Where there are more than so many slices, each must be larger, or surveying them would take too long.
_MANY_SLICES, _LEAST_CELLS_OF_MANY = 4096, 1024
_MOST_SLICES = 1 << 18


def is_gridded(shape: Shape) -> bool:
    """False for an array with one long axis, and for a narrow table."""
    *others, _ = sorted(shape)
    return max(others, default=1) > NARROW or math.prod(others) >= _LEAST_CELLS


def rough_axes(boxes: NDArray[Any], shape: Shape) -> Axes:
    """The axes along which neighbours are no more alike than other cells, as a stack of boxes of the array shows."""
    return tuple(axis for axis, size in enumerate(shape) if size > 1 and _is_rough(np.moveaxis(boxes, 1 + axis, -1)))


def _is_rough(lines: NDArray[Any]) -> bool:
    if lines.shape[-1] < 4:
        return True
    lines = lines.reshape(-1, lines.shape[-1])
    with np.errstate(all="ignore"):
        slopes = np.sign(np.diff(lines[:: min(lines.size // _MOST_CELLS, len(lines) // 8) | 1].astype("f8")))
    turns = slopes[:, 1:] * slopes[:, :-1]
    return bool(np.count_nonzero(turns < 0) > _ROUGH_SHARE * np.count_nonzero(np.abs(turns) > 0))


def cuts_of(shape: Shape, rough: Axes) -> list[Axes]:
    """The ways to cut an array into slices, each as the axes that it cuts.

    The first cuts all the axes that are short or rough at once, as far as the slices stay large. That finds a level
    which is faint in only one channel. Each of the others cuts one such axis that did not fit.
    """
    joint: list[int] = []
    others: list[Axes] = []
    narrow = [axis for axis, size in enumerate(shape) if 1 < size <= NARROW]
    for axis in sorted({*narrow, *rough}, key=shape.__getitem__):
        # The columns of even a short table count.
        is_first_of_two = not joint and shape[axis] ** 2 <= math.prod(shape) and shape[axis] <= _MOST_SLICES
        if is_first_of_two or _leaves_large_slices(shape, [*joint, axis]):
            joint.append(axis)
        elif axis in rough and _leaves_large_slices(shape, [axis]):
            others.append((axis,))
    channels = list(joint)
    for axis in sorted(set(range(len(shape))) - set(joint), key=shape.__getitem__):
        if _has_levels(shape, axis, joint) and _leaves_large_slices(shape, [*joint, axis]):
            joint.append(axis)
        elif _has_levels(shape, axis, channels) and _leaves_large_slices(shape, [*channels, axis]):
            others.append(tuple(sorted([*channels, axis])))
    return [tuple(sorted(joint)), *dict.fromkeys(others)]


def _leaves_large_slices(shape: Shape, axes: list[int]) -> bool:
    count = math.prod(shape[axis] for axis in axes)
    least_cells = _LEAST_CELLS if count <= _MANY_SLICES else _LEAST_CELLS_OF_MANY
    return count <= _MOST_SLICES and math.prod(shape) >= count * least_cells


def _has_levels(shape: Shape, axis: int, cut: list[int]) -> bool:
    """Whether a smooth axis is short beside the long axes that are not yet cut."""
    size = shape[axis]
    if not NARROW < size <= _MOST_LEVELS:
        return False
    long = [other for other, length in enumerate(shape) if length > NARROW and other not in (axis, *cut)]
    return (
        sum(shape[other] > size for other in long) >= 2
        or (size <= _FEW_LEVELS and sum(other > axis for other in long) >= 2)
        or any(abs(other - axis) == 1 and shape[other] >= _TABLE_RATIO * size for other in long)
    )
