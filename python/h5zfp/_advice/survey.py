"""Reads an array once, and notes all that the rules need to know of its values."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._access.fills import in_type
from .meaning import Meaning
from .ranges import Floats, Ranges, as_rows, extremes_of, ranges_of
from .slabs import Parts, Shape, Slab, part_of, tiles
from .slices import Axes

# Files use these as fill values without declaring them, and they need not lie far from the data. They include those
# that the filter keeps exactly.
_NINES = (999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 9999999, 9.99e8)
_CUSTOMARY_FILLS = (*_NINES, *(-nines for nines in _NINES), -99, -99.9, -99.99, 32767, -32767, -32768, 65535)
_PIECE_CELLS = 1 << 22
_FIRST_CELLS = 256


class Survey:
    """What an array's values are like. Cells that are missing count for nothing but `has_holes`.

    Attributes:
        tables: For each way to cut the array, the ranges of its slices. They broadcast to the array's shape.
        has_holes: Some cell is missing, or holds a customary fill value.
        customary_fills: Those that it holds.
        outside: The invalid values that lie nearest to the valid range.
    """

    def __init__(self, shape: Shape, meaning: Meaning, cuts: Sequence[Axes], parts: Parts) -> None:
        self.meaning, self.has_holes, self.outside = meaning, False, np.full(2, np.nan)
        self.customary_fills: set[Any] = set()
        self.tables = {axes: Ranges.blank(_table_shape(shape, axes)) for axes in cuts}
        self._has_fractions, self._could_have_fractions = False, False
        for slab, values in parts:
            for piece in tiles(values.shape, (1,) * values.ndim, _PIECE_CELLS):
                place = zip(slab, piece, strict=True)
                self._add(tuple(slice(at.start + own.start, at.start + own.stop) for at, own in place), values[piece])

    @functools.cached_property
    def whole(self) -> Ranges:
        """The range of the whole array."""
        return next(iter(self.tables.values())).merged(())

    def table_along(self, axes: Axes) -> Ranges:
        """The first table that cuts at least these axes."""
        return next(table for cut, table in self.tables.items() if set(axes) <= set(cut))

    @property
    def is_whole_numbers(self) -> bool:
        """Floats that are too large to hold a fraction say nothing either way."""
        return self._could_have_fractions and not self._has_fractions

    def _add(self, slab: Slab, stored: NDArray[Any]) -> None:
        values = stored.astype(_float_type(stored.dtype), copy=False)
        for axes, table in self.tables.items():
            rows, found = self._ranges_of(as_rows(values, axes))
            if not self._has_fractions:
                self._look_for_fractions(rows, found)
            known = table.mapped(functools.partial(part_of, slab=slab))
            if not np.isnan(known.lowest).all():
                found = known.with_more(found)
            for old, new in zip(known, found, strict=True):
                old[...] = new.reshape(old.shape)

    def _ranges_of(self, rows: Floats) -> tuple[Floats, Ranges]:
        """The rows with NaN in their holes, and their ranges. Most rows have none, which their extremes show."""
        lowest, highest = rows.min(axis=1), rows.max(axis=1)
        if self._may_be_missing(lowest.min(), highest.max()):
            rows = self._without_missing(rows)
            lowest, highest = extremes_of(rows)
        low, high = np.fmin.reduce(lowest), np.fmax.reduce(highest)
        fills = [fill for fill in _customary_fills(rows.dtype) if low <= fill <= high and (rows == fill).any()]
        if fills:
            self.has_holes = True
            self.customary_fills.update(fills)
            rows = np.where(np.isin(rows, fills), np.nan, rows)
            lowest, highest = extremes_of(rows)
        return rows, ranges_of(rows, lowest, highest)

    def _may_be_missing(self, low: Any, high: Any) -> bool:
        is_between = any(low <= value <= high for value in self.meaning.missing)
        return is_between or not self.meaning.is_present(np.array([low, high])).all()

    def _without_missing(self, rows: Floats) -> Floats:
        is_present = self.meaning.is_present(rows)
        if is_present.all():
            return rows
        self.has_holes = True
        if valid := self.meaning.valid:
            holes = rows[~is_present]
            holes = holes[~np.isin(holes, self.meaning.missing)]
            self.outside[0] = np.fmax.reduce(holes[holes < valid[0]], initial=self.outside[0])
            self.outside[1] = np.fmin.reduce(holes[holes > valid[1]], initial=self.outside[1])
        return np.where(is_present, rows, np.nan)

    def _look_for_fractions(self, rows: Floats, found: Ranges) -> None:
        """The first few cells of most arrays settle it."""
        for cells in rows[:, :_FIRST_CELLS], rows:
            is_in_core = (cells >= found.least[:, None]) & (cells <= found.most[:, None])
            if np.any(is_in_core & (cells != np.rint(cells))):
                self._has_fractions = True
                return
        if not self._could_have_fractions:
            is_small = np.abs(rows) < 2.0 ** np.finfo(rows.dtype).nmant
            self._could_have_fractions = bool(np.any(is_in_core & is_small & (rows != 0)))


def _table_shape(shape: Shape, axes: Axes) -> Shape:
    return tuple(size if axis in axes else 1 for axis, size in enumerate(shape))


def _float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype("f4" if dtype.kind == "f" and dtype.itemsize <= 4 else "f8")


@functools.cache
def _customary_fills(dtype: np.dtype[Any]) -> list[Any]:
    return in_type(_CUSTOMARY_FILLS, dtype)
