"""The rounding of quantized accuracy, with a bound for each slice."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays.elements import element_named
from .._library import check, ffi, lib
from .bounds import axes_of
from .meaning import Meaning
from .slabs import part_of, tiles

# A cell that rounding would harm tries so many finer grids, and then stays as it is.
_FINER_GRIDS = 6
_PIECE_CELLS = 1 << 20
_MOST_MISSING = 3
"""The missing values that the library's rounding takes."""


def rounded(values: NDArray[Any], bounds: NDArray[Any], meaning: Meaning) -> NDArray[Any]:
    """A copy of float32 or float64 values, rounded to within bounds that have their rank and broadcast to them.

    A bound of 0 leaves its cells as they are. No cell changes its meaning.
    """
    result = np.empty(values.shape, values.dtype)
    for piece in tiles(values.shape, (1,) * values.ndim, _PIECE_CELLS):
        old, new, own = (part_of(array, piece) for array in (values, result, bounds))
        new[...] = on_grid(old, own, meaning)
        if meaning.has_limits or len(meaning.missing) > _MOST_MISSING:
            _mend(old, new, own, meaning)
    return result


def on_grid(values: NDArray[Any], bounds: NDArray[Any], meaning: Meaning) -> NDArray[Any]:
    """The same, as the filter would do it, which knows of no valid range or offset."""
    axes = axes_of(bounds)
    moved = np.moveaxis(values, axes, range(len(axes)))
    result = np.array(moved, values.dtype.newbyteorder("="), order="C")
    if result.size:
        tolerances = bounds.astype("f8").ravel().tolist()
        missing = [float(value) for value in meaning.missing[:_MOST_MISSING]]
        cells, run = ffi.from_buffer(result.reshape(-1)), result.size // bounds.size
        code = element_named(result.dtype).code
        check(lib.h5zfp_quantize(code, cells, result.size, run, tolerances, len(tolerances), missing, len(missing)))
    return np.moveaxis(result, range(len(axes)), axes)


def _mend(original: NDArray[Any], result: NDArray[Any], bounds: NDArray[Any], meaning: Meaning) -> None:
    """Moves each cell that rounding has harmed back towards its original: by a quarter of a step, or three eighths, and
    so on. Such a point rounds to the same multiple, and so comes to the same place a second time.
    """
    harmed = meaning.harms(original, result)
    wanted, multiples = original[harmed], result[harmed]
    half_steps = np.ldexp(0.5, np.frexp(np.broadcast_to(bounds, result.shape)[harmed])[1])
    mended = wanted.copy()
    for halvings in range(_FINER_GRIDS, 0, -1):
        points = (multiples + np.sign(wanted - multiples) * half_steps * (1 - 0.5**halvings)).astype(result.dtype)
        is_near = np.abs(points - multiples) < half_steps
        mended = np.where(is_near & ~meaning.harms(wanted, points), points, mended)
    result[harmed] = mended
