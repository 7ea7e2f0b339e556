"""Finds the smallest way to store a variable in a mode that leaves each cell's meaning as it is.

Rounding to a grid is safe by construction, for every reader, but for the lines that the filter does not know of. ZFP's
transform moves each value by up to the bound, either way, so it is safe only if no value lies that near to zero, to a
limit of the valid range or to a missing value. Both are judged on a few *witnesses*: the values that lie nearest to
those lines. In the modes that have no bound, only a trial of the whole variable can tell.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._zfp import OPTION_FLAGS, Zfp
from .bounds import axes_of, axes_to_keep_apart, channels_of, has_one_sign, unlike_slices
from .layout import Layout
from .meaning import Meaning
from .ranges import Floats, Ranges
from .rounding import on_grid, rounded
from .slabs import SLAB_BYTES, Shape, Slab, chunks_meeting, joined, part_of, tiles
from .trials import has_room, read_back
from .variable import Variable

Mode = Mapping[str, Any]
"""`Zfp`'s arguments but for `missing`, or `relative`, which is `accuracy` as a share of the range."""

_LOSSLESS = Zfp(reversible=True)
# A file's many datasets then share a few of these.
_shared_zfp = functools.lru_cache(64, typed=True)(Zfp)
# The transform can miss a tolerance that is finer than so many of the floats' own steps. It then needs a trailer.
_LEAST_FLOAT_STEPS = 16
# After so many halvings, a grid is finer than any float near the bound.
_MOST_HALVINGS = 64


@dataclasses.dataclass(frozen=True, slots=True)
class Storage:
    """How a variable is to be stored."""

    compression: Zfp
    meaning: Meaning
    """The missing values, the valid range and the signs that the copy keeps."""
    bounds: Floats | None
    """The largest errors, which broadcast to the variable. None in a mode that has no bound."""
    is_rounded: bool = False
    """The filter is lossless, and the values must be `prepared` for it."""
    chunks: Shape = ()
    expected_bytes: int = 0

    @property
    def is_lossy(self) -> bool:
        return self.bounds is None or bool(self.bounds.any())

    @property
    def method(self) -> str:
        """One of "lossless", "quantized", "tight" and "transform"."""
        config = self.compression.get_config()
        if self.is_rounded or config.get("quantize"):
            return "quantized"
        return "lossless" if "reversible" in config else "tight" if "tight" in config else "transform"

    def prepared(self, values: NDArray[Any], slab: Slab) -> NDArray[Any]:
        """What to give the filter for a slab of the variable."""
        if self.bounds is None or not self.is_rounded:
            return values
        return rounded(values, part_of(self.bounds, slab), self.meaning)


def without_options(mode: Mode) -> dict[str, Any]:
    return {key: value for key, value in mode.items() if key not in OPTION_FLAGS}


def lossless(variable: Variable, layout: Layout) -> Storage:
    return _sized(_lossless(variable), variable, layout, ())


def within_bounds(variable: Variable, mode: Mode, bounds: Floats, layout: Layout, can_round: bool) -> Storage:
    """The smaller of rounding and the transform, among those that are safe and that the mode allows."""
    witnesses = _Witnesses(variable, bounds)
    wants_transform = bool(mode.get("tight")) or mode.get("quantize") is False
    transform = None if mode.get("quantize") else _transform(variable, mode, witnesses, wants_transform)
    ways = [transform] if transform else []
    # Whoever asks for tight wants the least space, which the finest of several bounds may not give.
    is_settled = transform and wants_transform and not (mode.get("tight") and bounds.size > 1)
    if not is_settled:
        ways.insert(0, _rounding(variable, bounds, witnesses, can_round))
    apart = axes_to_keep_apart(unlike_slices(variable.survey))
    return min((_sized(way, variable, layout, apart) for way in ways), key=lambda way: way.expected_bytes)


def without_bound(variable: Variable, mode: Mode, layout: Layout) -> Storage | str:
    """Rate, precision or expert mode, or the reason that it would do harm."""
    survey, is_float = variable.survey, variable.array.dtype.kind == "f"
    is_one_signed = bool(has_one_sign(survey, channels_of(survey, variable.rough)).any())
    keeps_sign = bool(mode.get("keep_sign", is_one_signed)) and (is_float or is_one_signed)
    meaning = dataclasses.replace(variable.meaning, keeps_sign=keeps_sign)
    filter_keeps_sign = keeps_sign and is_float and not meaning.offset
    compression = _compression(variable, without_options(mode) | {"keep_sign": filter_keeps_sign})
    no_room = f"this mode has no room for its missing values, {' and '.join(map(str, meaning.missing))}"
    if compression is None:
        return no_room
    apart = axes_to_keep_apart(unlike_slices(survey))
    chunks = layout.chunks(variable.sample.under(compression), apart, must_keep_apart=True)
    # The room in the header depends on the rank of the chunks.
    if not has_room(compression, variable.array.dtype, variable.fill, chunks):
        return no_room
    storage = _sized(Storage(compression, meaning, None), variable, Layout(given=chunks), ())
    if (meaning.valid or keeps_sign != filter_keeps_sign) and _does_harm(variable, storage):
        return "this mode would take cells across zero or a limit of the valid range; an error bound would not"
    return storage


class _Witnesses:
    """The values that an error would harm first. If they come to no harm, no other does."""

    def __init__(self, variable: Variable, bounds: Floats) -> None:
        survey = variable.survey
        channels = channels_of(survey, variable.rough)
        is_one_signed = has_one_sign(survey, channels)
        self.finest = float(bounds[bounds > 0].min())
        self.of_limits = _numbers(*survey.whole[:4], survey.outside, np.array([*survey.customary_fills]))
        self.of_signs = _numbers(*(ends[is_one_signed] for ends in channels[:4]))
        # The signs of data that keeps clear of zero need no care.
        distances = np.abs(variable.meaning.unpacked(self.of_signs))
        is_near_zero = bool(np.any(distances <= 2 * float(bounds.max()) * abs(variable.meaning.scale)))
        self.meaning = dataclasses.replace(variable.meaning, keeps_sign=is_near_zero)

        exact = Ranges.blank((0,))
        if not bounds.all():
            axes = axes_of(bounds)
            exact = survey.table_along(axes).merged(axes).mapped(lambda column: column[bounds == 0])
        self.constants = _numbers(exact.least, exact.lowest, exact.highest)
        """The values of the slices that must stay exact, if `are_constants_all`."""
        self.are_constants_all = not np.any(exact.spans > 0)

    def are_safe_from(self, error: float, keeps_sign: bool) -> bool:
        """Whether no cell would cross a limit of the valid range if it moved by so much, perhaps stopping at zero."""
        if not self.meaning.valid:
            return True
        limits, cells = Meaning(valid=self.meaning.valid), self.of_limits
        moved = np.stack([cells + error, cells - error])
        if keeps_sign:
            moved[limits.crosses_zero(cells, moved)] = 0
        return not limits.harms(cells, moved).any()

    def survive_the_filter(self, bound: float, dtype: np.dtype[Any]) -> bool:
        """Whether the filter's rounding, with one bound for all, keeps the limits and the constants."""
        if not (self.meaning.has_limits or self.constants.size):
            return True
        cells = np.concatenate([self.of_limits, self.of_signs]).astype(dtype)
        constants = self.constants.astype(dtype)
        new_cells, new_constants = (on_grid(old, np.array([bound]), self.meaning) for old in (cells, constants))
        return not self.meaning.harms(cells, new_cells).any() and np.array_equal(constants, new_constants)


def _numbers(*arrays: NDArray[Any]) -> Floats:
    numbers: Floats = np.concatenate([array.ravel() for array in arrays])
    return numbers[np.isfinite(numbers)]


def _lossless(variable: Variable) -> Storage:
    return Storage(_LOSSLESS, variable.meaning, np.zeros((1,) * len(variable.array.shape)))


def _rounding(variable: Variable, bounds: Floats, witnesses: _Witnesses, can_round: bool) -> Storage:
    """The filter's own rounding is preferred, since its header tells the bound and later writes follow it."""
    dtype, meaning, bound = variable.array.dtype, witnesses.meaning, witnesses.finest
    fits = _fitting(variable, {"accuracy": bound, "quantize": True}) is not None
    is_plain = bounds.size == 1 and not (meaning.keeps_sign and meaning.offset)
    if can_round and not (fits and is_plain and witnesses.survive_the_filter(bound, dtype)):
        return Storage(_LOSSLESS, meaning, bounds, is_rounded=True)
    if fits and witnesses.are_constants_all:
        for finer in filter(None, (bound / 2**halvings for halvings in range(_MOST_HALVINGS))):
            compression = _compression(variable, {"accuracy": finer, "quantize": True})
            if compression and witnesses.survive_the_filter(finer, dtype):
                return Storage(compression, meaning, np.full((1,) * bounds.ndim, finer))
    return _lossless(variable)


def _transform(variable: Variable, mode: Mode, witnesses: _Witnesses, is_wanted: bool) -> Storage | None:
    """The transform at the finest bound, if it does no harm. Only if it `is_wanted` may it rest on a trailer."""
    bound, keeps_sign = witnesses.finest, bool(mode.get("keep_sign", witnesses.meaning.keeps_sign))
    meaning = dataclasses.replace(witnesses.meaning, keeps_sign=keeps_sign)
    if witnesses.constants.size or (keeps_sign and meaning.offset) or not witnesses.are_safe_from(bound, keeps_sign):
        return None
    if not is_wanted and (keeps_sign or _needs_trailer(variable, bound)):
        return None
    options = {"tight": True} if mode.get("tight") else {"quantize": False}
    compression = _fitting(variable, {"accuracy": bound, "keep_sign": meaning.keeps_sign} | options)
    return compression and Storage(compression, meaning, np.full((1,) * len(variable.array.shape), bound))


def _needs_trailer(variable: Variable, bound: float) -> bool:
    """Whether the transform would leave cells that only h5zfp reads as they should be."""
    survey = variable.survey
    lowest, highest, least, most = (end.item() for end in survey.whole[:4])
    return bool(
        survey.has_holes
        or variable.written is not None
        or (lowest, highest) != (least, most)
        or any(lowest - bound <= float(value) <= highest + bound for value in variable.meaning.missing)
        or bound < _LEAST_FLOAT_STEPS * float(np.finfo(variable.array.dtype).eps) * max(highest, -lowest)
    )


def _compression(variable: Variable, mode: Mode) -> Zfp | None:
    """The filter learns the fill value from HDF5, and takes one more missing value. None if there are others still."""
    others = [value for value in variable.meaning.missing if value not in variable.fill]
    return _shared_zfp(**mode, missing=others[0] if others else None) if len(others) < 2 else None


def _fitting(variable: Variable, mode: Mode) -> Zfp | None:
    """The same, but None too if the filter's header has no room for all that."""
    compression = _compression(variable, mode)
    return compression if compression and has_room(compression, variable.array.dtype, variable.fill, (4,)) else None


def _sized(storage: Storage, variable: Variable, layout: Layout, apart: tuple[int, ...]) -> Storage:
    """The storage with its chunks, and the size that samples foresee."""
    sample = variable.sample.under(storage.compression, storage.prepared if storage.is_rounded else None)
    chunks = layout.chunks(sample, apart, must_keep_apart=False)
    if layout.given:
        # This raises the filter's refusal of the chunks, if it has one.
        has_room(storage.compression, variable.array.dtype, variable.fill, chunks)
    count = None if variable.written is None else len(chunks_meeting(variable.written, chunks, sample.shape))
    return dataclasses.replace(storage, chunks=chunks, expected_bytes=sample.expected_bytes(chunks, count))


def _does_harm(variable: Variable, storage: Storage) -> bool:
    array, most_cells = variable.array, SLAB_BYTES // variable.array.dtype.itemsize
    if variable.written is None:
        slabs = list(tiles(array.shape, storage.chunks, most_cells))
    else:
        slabs = joined(chunks_meeting(variable.written, storage.chunks, array.shape), most_cells)
    return any(
        storage.meaning.harms(values, read_back(values, storage.compression, storage.chunks, variable.fill)).any()
        for _, values in variable.read(array, slabs)
    )
