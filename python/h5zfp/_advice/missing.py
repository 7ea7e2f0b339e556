"""The range of an array's cells that are not missing."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._access.fills import Attributes, declared_missing, in_type, numbers_in
from .slabs import Slab, pieces, slabs_of, values_in

Range = tuple[float, float]

# Files use these without declaring them. Counted in a range, one would loosen a relative bound past all use.
# Leaving out a true value only tightens a bound, so the list can be generous. Each counts with either sign.
_NETCDF_FILL = 9.969209968386869e36
_NINES = (999, 999.9, 9999, 9999.9, 99999, 999999, 9.99e8, 9.99e33)
_POWERS = (1e20, 1e30, 1e34, 1e35, 1e36)
_LIMITS = (32767, 32768, float(np.finfo("f4").max), float(np.finfo("f8").max))
_CUSTOMARY_FILLS = [sign * size for size in (_NETCDF_FILL, *_NINES, *_POWERS, *_LIMITS) for sign in (1, -1)]


def valid_range(attributes: Attributes, dtype: np.dtype[Any]) -> Range | None:
    """The limits outside which CF takes a value as missing."""
    both, least, most = (numbers_in(attributes, f"valid_{key}", dtype) for key in ("range", "min", "max"))
    if len(both) == 2:
        return both[0], both[1]
    return (max(least, default=-math.inf), min(most, default=math.inf)) if least or most else None


def value_range(
    array: Any,
    attributes: Attributes,
    missing: Sequence[Any] = (),
    slabs: Iterable[Slab] | None = None,
    enough: float = math.inf,
) -> Range | None:
    """The least and the greatest value, or None if every cell is missing.

    Args:
        array: Anything with a shape, a dtype and slicing.
        attributes: Its attributes, which may declare missing values and a valid range.
        missing: Further missing values. NaN, the infinities and the customary fill values always are.
        slabs: The parts to look at; by default, all of it.
        enough: The search ends as soon as the range is this wide.
    """
    left_out = [*missing, *declared_missing(attributes, array.dtype), *_customary_fills(array.dtype)]
    valid, found = valid_range(attributes, array.dtype), None
    for slab in slabs_of(array) if slabs is None else slabs:
        for least, most in _ranges(values_in(array, slab), left_out, valid):
            found = (min(found[0], least), max(found[1], most)) if found else (least, most)
            if found[1] - found[0] > enough:
                return found
    return found


@functools.cache
def _customary_fills(dtype: np.dtype[Any]) -> list[Any]:
    return in_type(_CUSTOMARY_FILLS, dtype)


def _ranges(values: NDArray[Any], missing: list[Any], valid: Range | None) -> Iterator[Range]:
    """The range of each piece that has one."""
    for piece in pieces(values):
        if valid:
            piece = piece[(piece >= valid[0]) & (piece <= valid[1])]
        # A missing value matters only where it is an extreme, so most pieces are never masked.
        while piece.size:
            least, most = piece.min(), piece.max()
            if not (np.isfinite(least) and np.isfinite(most)):
                piece = piece[np.isfinite(piece)]
            elif least in missing:
                piece = piece[piece != least]
            elif most in missing:
                piece = piece[piece != most]
            else:
                yield least.item(), most.item()
                break


def share_of(share: float, found: Range) -> float:
    """A share of a range, whose width may be more than a double can hold."""
    width = found[1] - found[0]
    return share * width if math.isfinite(width) else share * found[1] - share * found[0]
