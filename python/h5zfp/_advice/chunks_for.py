"""The public form of the choice of chunks."""

import operator
from collections.abc import Iterable
from typing import Any

from .._arrays.elements import element_named
from . import chunk_shapes

# An axis that will grow is taken to be this long, which is more than any chunk's side.
_GROWING_LENGTH = 1 << 24


def chunks_for(shape_or_array: Any, dtype: Any = None) -> tuple[int, ...]:
    """Chunks that suit ZFP, for `create_dataset`: about 1 to 4 MiB, with at most four sides longer than 1.

    Args:
        shape_or_array: A shape, or anything that has one. A length of 0 or None stands for an axis that will grow.
        dtype: The dataset's type. By default the array's, or float32.
    """
    shape = getattr(shape_or_array, "shape", shape_or_array)
    given = list(shape) if isinstance(shape, Iterable) else [shape]
    try:
        lengths = [0 if length is None else operator.index(length) for length in given]
    except TypeError:
        raise TypeError(f"the shape {shape!r} is not made of integers") from None
    if shape is None or not lengths or min(lengths) < 0:
        raise ValueError(f"the shape {shape!r} has no chunks; it needs at least one axis, and no negative length")
    element = element_named(getattr(shape_or_array, "dtype", "float32") if dtype is None else dtype)
    return chunk_shapes.chunks_for(tuple(length or _GROWING_LENGTH for length in lengths), element.storage.itemsize)
