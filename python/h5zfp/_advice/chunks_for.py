"""The public form of the choice of chunks."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._arrays.elements import element_named
from .._zfp import BLOCK_SIDE
from . import chunk_shapes
from .bounds import axes_to_keep_apart, unlike_slices
from .layout import kept_apart, sides_for
from .slabs import Shape, Slab, values_in
from .slices import NARROW
from .variable import Variable

# An axis that will grow is taken to be this long, which is more than any chunk's side.
_GROWING_LENGTH = 1 << 24
# The values in a window of about this size decide which axes have unlike channels.
_WINDOW_CELLS, _WINDOW_SIDE = 1 << 22, 128
# A longer axis holds no channels.
_MOST_CHANNELS = 160
# Where no values tell, a short axis is taken for channels if it comes before planes of so many cells.
_PLANE_CELLS = 1 << 18
# A side of 1 along an axis that is merely not smooth must leave chunks of so many cells.
_FAIR_CELLS = 1 << 13


def chunks_for(shape_or_array: Any, dtype: Any = None, *, read: Any = None) -> tuple[int, ...]:
    """Chunks that suit ZFP, for `create_dataset`: about 1 to 4 MiB, with at most four sides longer than 1.

    An axis of unlike channels gets a side of 1, since a block that mixes them is larger, and in some modes erases the
    faint ones. A window of an array's values shows such axes. With only a shape, any short axis before large planes is
    taken for one.

    Args:
        shape_or_array: A shape, or anything that has one. A length of 0 or None stands for an axis that will grow.
        dtype: The dataset's type. By default the array's, or float32.
        read: The shape of a typical read, which the chunks will not exceed. None, and each axis that is left out at the
            end, is read whole. So `read=1` is one step at a time, and `read=(None, 16, 16)` the series of small tiles.
    """
    shape = getattr(shape_or_array, "shape", shape_or_array)
    lengths = _lengths(shape, "shape")
    if shape is None or not lengths or min(length or 0 for length in lengths) < 0:
        raise ValueError(f"the shape {shape!r} has no chunks; it needs at least one axis, and no negative length")
    sides = [] if read is None else _lengths(read, "read")
    if len(sides) > len(lengths) or any(side is not None and side < 1 for side in sides):
        raise ValueError(
            f"read is {read!r}; give at most {len(lengths)} sides, each 1 or more, or None for a whole axis"
        )
    element = element_named(getattr(shape_or_array, "dtype", "float32") if dtype is None else dtype)

    whole = tuple(length or _GROWING_LENGTH for length in lengths)
    most = sides_for(sides, whole)
    short = [axis for axis, size in enumerate(whole) if size <= _MOST_CHANNELS]
    if short and all(lengths) and math.prod(whole) > 1 and _has_host_numbers(shape_or_array):
        window = Variable(values_in(shape_or_array, _window(whole)))
        unlike = axes_to_keep_apart(unlike_slices(window.survey))
        most = kept_apart(most, tuple(axis for axis in short if axis in unlike))
        most = kept_apart(most, tuple(axis for axis in short if _is_unrelated_along(axis, window)), _FAIR_CELLS)
    elif math.prod(whole[-2:]) >= _PLANE_CELLS:
        most = kept_apart(most, tuple(axis for axis in short if axis < len(whole) - 2))
    return chunk_shapes.chunks_for(most, element.storage.itemsize)


def _lengths(given: Any, what: str) -> list[int | None]:
    try:
        return [
            None if one is None else operator.index(one) for one in (given if isinstance(given, Iterable) else [given])
        ]
    except TypeError:
        raise TypeError(f"the {what} {given!r} is not made of integers") from None


def _has_host_numbers(array: Any) -> bool:
    dtype = getattr(array, "dtype", None)
    is_sliceable = hasattr(array, "__array__") and not hasattr(array, "__cuda_array_interface__")
    return is_sliceable and isinstance(dtype, np.dtype) and dtype.kind in "fiu"


def _window(shape: Shape) -> Slab:
    """The middle of an array. Long axes are cut before short ones, and the first before the last."""
    sides = list(shape)
    long_axes = [axis for axis, size in enumerate(shape) if size > _MOST_CHANNELS]
    for axes, least in (long_axes, _WINDOW_SIDE), (range(len(shape)), BLOCK_SIDE):
        for axis in axes:
            room = _WINDOW_CELLS * sides[axis] // math.prod(sides)
            sides[axis] = min(sides[axis], max(least, room))
    return tuple(slice((size - side) // 2, (size + side) // 2) for size, side in zip(shape, sides, strict=True))


def _is_unrelated_along(axis: int, window: Variable) -> bool:
    """Whether the axis is rough, in a field that is smooth along two long ones."""
    smooth = [other for other, size in enumerate(window.array.shape) if size > NARROW and other not in window.rough]
    return axis in window.rough and len(smooth) > 1
