"""Turns a bound that the user gives into one for each slice, so that no slice is erased."""

from collections.abc import Callable

import numpy as np

from .._zfp import BLOCK_SIDE
from .meaning import Mask
from .ranges import Floats, Ranges
from .slices import Axes
from .survey import Survey

_ERASING_SHARE = 0.1
"""A bound above this share of a range would leave little of the values."""

_UNLIKE_RATIO = 10
# Models leave traces of the wrong sign, such as -1e-22 in rain. This is their share of the range.
_TRACE = 1e-6


def relative_bounds(survey: Survey, share: float) -> Floats:
    """A share of the range, or of each slice's own where those are unlike. It broadcasts to the array."""
    return share * np.nan_to_num(spans_of(survey, unlike_slices(survey)))


def absolute_bounds(survey: Survey, bound: float) -> Floats:
    """The bound, or 0 for each slice that it would all but erase. It broadcasts to the array."""

    def sizes_of(slices: Ranges) -> Floats:
        """A constant is erased only if it is small itself."""
        return np.where(slices.spans > 0, slices.spans, np.abs(slices.most))

    def is_erased(slices: Ranges) -> Mask:
        return _has_detail(slices) & (bound > _ERASING_SHARE * sizes_of(slices))

    def is_lost(fine: Ranges, coarse: Ranges) -> Mask:
        """A slice that is like the rest shares their fate, unless it would fit between two points of the grid."""
        stands_out = sizes_of(fine) < np.maximum(coarse.spans / _UNLIKE_RATIO, 2 * bound)
        return is_erased(fine) & ~is_erased(coarse) & stands_out

    slices = _coarsest(survey, is_lost)
    return np.where(is_erased(slices), 0.0, bound)


def unlike_slices(survey: Survey) -> Ranges:
    """The fewest slices whose ranges are at most ten times those of all their parts."""
    return _coarsest(survey, lambda fine, coarse: _has_detail(fine) & (fine.spans < coarse.spans / _UNLIKE_RATIO))


def spans_of(survey: Survey, slices: Ranges) -> Floats:
    """A slice of nothing but zeros and a fill value cannot tell which is far apart, but the whole array can."""
    return np.minimum(slices.spans, survey.whole.spans)


def axes_to_keep_apart(slices: Ranges) -> Axes:
    """The axes along which one of ZFP's blocks could hold slices of unlike ranges."""
    sizes = np.where(slices.spans > 0, slices.spans, np.nan)
    apart = []
    for axis, length in enumerate(sizes.shape):
        blocks = range(0, length, BLOCK_SIDE)
        with np.errstate(over="ignore"):
            width = np.fmax.reduceat(slices.most, blocks, axis) - np.fmin.reduceat(slices.least, blocks, axis)
        if np.any(np.fmin.reduceat(sizes, blocks, axis) < width / _UNLIKE_RATIO):
            apart.append(axis)
    return tuple(apart)


def channels_of(survey: Survey, rough: Axes) -> Ranges:
    """The slices that may each hold another quantity: those of unlike ranges, and those along rough axes."""
    unlike = axes_of(unlike_slices(survey).lowest)
    table = survey.table_along(unlike)
    return table.merged(tuple(axis for axis in axes_of(table.lowest) if axis in rough or axis in unlike))


def has_one_sign(survey: Survey, slices: Ranges) -> Mask:
    """Whether the user sees no negative value in each slice, or no positive one."""
    meaning = survey.meaning
    ends = meaning.unpacked(slices.least), meaning.unpacked(slices.most)
    slack = _TRACE * abs(meaning.scale) * slices.spans + _TRACE * abs(meaning.offset)
    is_one_sided: Mask = (np.minimum(*ends) >= -slack) | (np.maximum(*ends) <= slack)
    return is_one_sided


def axes_of(table: Floats) -> Axes:
    """The axes along which a table that broadcasts to an array has an item for each index."""
    return tuple(axis for axis, size in enumerate(table.shape) if size > 1)


def _has_detail(slices: Ranges) -> Mask:
    """False for a slice with nothing but zeros and missing cells, which no bound changes."""
    has_detail: Mask = (slices.least < 0) | (slices.most > 0)
    return has_detail


def _coarsest(survey: Survey, is_lost: Callable[[Ranges, Ranges], Mask]) -> Ranges:
    """Merges the surveyed slices along each axis, the longest first, unless some slice `is_lost` in the merged one.

    If the array was cut in several ways, the way whose slices typically have the narrowest range wins.
    """
    results = []
    for cut, fine in survey.tables.items():
        if not is_lost(fine, survey.whole).any():
            continue
        axes, best = cut, fine
        for axis in sorted(cut, key=fine.lowest.shape.__getitem__, reverse=True):
            fewer = tuple(other for other in axes if other != axis)
            if fewer and not is_lost(fine, coarse := fine.merged(fewer)).any():
                axes, best = fewer, coarse
        results.append(best)
    return min(results, key=_typical_span, default=survey.whole)


def _typical_span(slices: Ranges) -> float:
    """The mean of the logarithms."""
    spans = slices.spans[slices.spans > 0]
    return float(np.log(spans).mean()) if spans.size else -np.inf
