"""The ranges of many slices at once, without the values that stand far apart from the rest.

A slice's range is that of its *core*. The core starts as the middle half of the slice's distinct values, so a fill
value has one vote however many cells hold it. The core then takes in every value within ten times its width, again and
again, until none is left in reach:

    -9999                 . .. ...[.......]... .. .   .                                         1e15
    far apart             |<------- the core -------->|                                    far apart

Any start inside the core leads to the same end. So a few picked cells give the start, and most slices are never sorted.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .meaning import Mask

Floats = NDArray[np.floating[Any]]

_REACH = 10
# The middle half of fewer distinct values could hold a fill value.
_FIRM_COUNT = 8
_PICKS = 256


class Ranges(NamedTuple):
    """Arrays of one shape, with an item for each slice. A slice with no value has NaN."""

    lowest: Floats
    highest: Floats
    least: Floats
    """Where the core starts."""
    most: Floats
    """Where the core ends."""
    is_firm: Mask
    """Whether enough values were seen to trust the core's width. A part that is all fill value is not firm."""

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "Ranges":
        lowest, highest, least, most = np.full((4, *shape), np.nan)
        return cls(lowest, highest, least, most, np.zeros(shape, bool))

    def with_more(self, more: "Ranges") -> "Ranges":
        """The ranges of the same slices, once another part of each has been seen."""
        both = Ranges._make(np.stack([old, np.reshape(new, old.shape)]) for old, new in zip(self, more, strict=True))
        return both.merged(tuple(range(1, both.lowest.ndim))).mapped(lambda table: table[0])

    def mapped(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Ranges":
        return Ranges(*map(function, self))

    @property
    def spans(self) -> Floats:
        """The cores' widths, as far as a double can hold them."""
        with np.errstate(over="ignore"):
            return np.minimum(self.most - self.least, np.finfo("f8").max)

    def merged(self, axes: tuple[int, ...]) -> "Ranges":
        """The ranges of the larger slices that are left when only these axes are cut."""
        shape = tuple(size if axis in axes else 1 for axis, size in enumerate(self.lowest.shape))
        if shape == self.lowest.shape:
            return self
        parts = self.mapped(lambda table: as_rows(table, axes))
        points = np.concatenate(parts[:4], axis=1)
        is_firm = np.asarray(parts.is_firm.any(axis=1))
        least = _lowest(np.where(parts.is_firm, parts.least, np.nan))
        most = _highest(np.where(parts.is_firm, parts.most, np.nan))
        if not is_firm.all():
            least[~is_firm] = most[~is_firm] = _smallest(points[~is_firm])
        start = Ranges(_lowest(points), _highest(points), least, most, is_firm)
        return _grown(start, points).mapped(lambda column: column.reshape(shape))


def as_rows(values: NDArray[Any], axes: tuple[int, ...]) -> NDArray[Any]:
    """A row for each slice along these axes, in C order."""
    moved = values.transpose([*axes, *(axis for axis in range(values.ndim) if axis not in axes)])
    return moved.reshape(math.prod(moved.shape[: len(axes)]), -1)


def extremes_of(rows: Floats) -> tuple[Floats, Floats]:
    return _lowest(rows), _highest(rows)


def ranges_of(rows: Floats, lowest: Floats, highest: Floats) -> Ranges:
    """The ranges of rows whose extremes are known. Their missing cells hold NaN."""
    # An odd stride seldom keeps to one column of a grid.
    picks = rows[:, :: rows.shape[1] // _PICKS | 1]
    least, most, is_firm = _middles(picks)
    is_unsure = ~is_firm & (lowest < highest)
    if picks.shape != rows.shape and is_unsure.any():
        least[is_unsure], most[is_unsure], is_firm[is_unsure] = _middles(rows[is_unsure])
    is_constant = lowest == highest
    least[is_constant] = most[is_constant] = lowest[is_constant]
    start = Ranges(lowest.astype("f8"), highest.astype("f8"), least.astype("f8"), most.astype("f8"), is_firm)
    found = _grown(start, picks)
    return _grown(found, rows) if np.any((found.least > lowest) | (found.most < highest)) else found


def _middles(rows: Floats) -> tuple[Floats, Floats, Mask]:
    """Where each row's core starts, and whether that is firm."""
    ordered = np.sort(rows, axis=1)
    ranks = np.zeros(ordered.shape, np.int32)
    np.cumsum(ordered[:, 1:] > ordered[:, :-1], axis=1, out=ranks[:, 1:])
    last, each = ranks[:, -1:], np.arange(len(rows))
    least, most = (ordered[each, np.argmax(ranks >= last * quarters // 4, axis=1)] for quarters in (1, 3))
    is_firm = last[:, 0] + 1 >= _FIRM_COUNT
    if not is_firm.all():
        least[~is_firm] = most[~is_firm] = _smallest(ordered[~is_firm])
    return least, most, is_firm


def _smallest(rows: Floats) -> Floats:
    """Each row's value of least magnitude, which is the least like a fill value. Zero is taken only for want of any."""
    sizes = np.where(rows == 0, np.finfo(rows.dtype).max, np.abs(rows))
    smallest: Floats = rows[np.arange(len(rows)), np.argmin(np.where(np.isnan(sizes), np.inf, sizes), axis=1)]
    return smallest


def _grown(start: Ranges, rows: Floats) -> Ranges:
    """Widens each core by the values of its row that come within reach."""
    least, most = start.least.copy(), start.most.copy()
    is_open = least <= most
    while True:
        with np.errstate(over="ignore"):
            # A few values say little about their spread, so their magnitude stands in for it.
            reach = _REACH * np.where(start.is_firm, most - least, np.maximum(most, -least))
            floor, ceiling = least - reach, most + reach
        is_whole = (start.lowest >= floor) & (start.highest <= ceiling)
        least[is_whole], most[is_whole] = start.lowest[is_whole], start.highest[is_whole]
        is_open &= ~is_whole
        if not is_open.any():
            return start._replace(least=least, most=most)
        values = rows[is_open]
        with np.errstate(over="ignore"):
            floor, ceiling = (limit[is_open, None].astype(rows.dtype) for limit in (floor, ceiling))
        values[(values < floor) | (values > ceiling)] = np.nan
        before = least[is_open], most[is_open]
        least[is_open], most[is_open] = np.fmin(before[0], _lowest(values)), np.fmax(before[1], _highest(values))
        is_open[is_open] = (least[is_open] < before[0]) | (most[is_open] > before[1])


def _lowest(rows: Floats) -> Floats:
    lowest: Floats = np.fmin.reduce(rows, axis=1)
    return lowest


def _highest(rows: Floats) -> Floats:
    highest: Floats = np.fmax.reduce(rows, axis=1)
    return highest
