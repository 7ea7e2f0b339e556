"""Measures one numeric dataset against another, as the user would see both."""

import dataclasses
import math
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .._advice.bounds import channels_of, has_one_sign, relative_bounds
from .._advice.meaning import Meaning
from .._advice.slabs import Slab, part_of
from .._advice.storage import Mode
from .._advice.variable import Variable
from .regions import Cover
from .values import Numbers, Progress, count_beyond, sparse_slabs


@dataclasses.dataclass
class _Standard:
    """What the original's values ask of a copy. The arrays broadcast to the dataset."""

    span: float
    bounds: NDArray[Any]
    is_one_signed: NDArray[np.bool_]


def measure(
    first: h5py.Dataset, second: h5py.Dataset, cover: Cover, mode: Mode | None, advance: Progress
) -> dict[str, Any]:
    """The errors. With a `mode`, also its largest `tolerance`, and whether each cell is within its own.

    `crossed` counts the cells of data with one sign that have left zero or crossed it.
    """
    missing = list(Numbers(first, second).missing)
    written = sparse_slabs(first) if first.chunks else cover.slabs if cover.gap_cells else None
    variable = Variable(first, first.attrs, (), missing, None, written)
    standard = _standard(variable, mode or {})

    stored = _Tally(first, second, variable.meaning, standard)
    for slab in cover.slabs:
        stored.add(slab)
        advance(first.id.get_storage_size() // len(cover.slabs))
    total = stored.result()
    if cover.gap is not None:
        # One cell stands for all that neither side has stored.
        unwritten = _Tally(first, second, variable.meaning, standard)
        unwritten.add(cover.gap)
        total = _sum(total, unwritten.result(), cover.gap_cells)

    total["psnr"] = _psnr(standard.span, total["rmse"]) if total["cells"] else None
    beyond, tolerance = total.pop("beyond"), float(standard.bounds.max())
    is_within = not beyond and (total["max_error"] or 0) <= tolerance
    return total | ({"tolerance": tolerance, "within_tolerance": is_within} if mode else {})


def _standard(variable: Variable, mode: Mode) -> _Standard:
    ones = (1,) * variable.array.ndim
    bounds = np.full(ones, float(mode.get("accuracy", 0)))
    if variable.array.size < 2:
        return _Standard(0, bounds, np.zeros(ones, bool))
    survey = variable.survey
    if "relative" in mode:
        bounds = relative_bounds(survey, mode["relative"])
    is_one_signed = has_one_sign(survey, channels_of(survey, variable.rough))
    return _Standard(np.nan_to_num(survey.whole.spans).item(), bounds, is_one_signed)


class _Tally:
    def __init__(self, first: h5py.Dataset, second: h5py.Dataset, meaning: Meaning, standard: _Standard) -> None:
        self.numbers, self.standard = Numbers(first, second), standard
        # A copy that has no valid range of its own is held to the original's.
        valid = Meaning.of(second.attrs, second.dtype).valid or meaning.valid
        self.meanings = meaning, dataclasses.replace(meaning, valid=valid)
        self.counts = dict.fromkeys(["changed_validity", "crossed", "beyond"], 0)

    def add(self, slab: Slab) -> None:
        original, copy = self.numbers.read(slab)
        bounds, is_one_signed = self.standard.bounds, self.standard.is_one_signed
        has_limits = any(meaning.valid for meaning in self.meanings)
        if not (has_limits or bounds.size > 1 or is_one_signed.any()):
            self.numbers.add(original, copy)
            return
        was_present, is_present = self.meanings[0].is_present(original), self.meanings[1].is_present(copy)
        is_measured = was_present & is_present
        if is_one_signed.any():
            crosses = self.meanings[0].crosses_zero(original, copy) & is_measured & part_of(is_one_signed, slab)
            self.counts["crossed"] += int(np.count_nonzero(crosses))
        if bounds.size > 1:
            self.counts["beyond"] += count_beyond(
                original, np.where(is_measured, copy, original), part_of(bounds, slab)
            )
        if has_limits:
            self.counts["changed_validity"] += int(np.count_nonzero(was_present != is_present))
            original, copy = original[is_measured], copy[is_measured]
        self.numbers.add(original, copy)

    def result(self) -> dict[str, Any]:
        found = self.numbers.errors() | self.counts
        found["mismatched"] += found.pop("changed_validity")
        return found


def _sum(stored: dict[str, Any], cell: dict[str, Any], count: int) -> dict[str, Any]:
    """What was found in the stored cells, and in `count` more that are all like one `cell`."""
    total = stored | {key: stored[key] + count * cell[key] for key in ("cells", "mismatched", "crossed", "beyond")}
    if cell["cells"]:
        share, rest = stored["cells"] / total["cells"], count / total["cells"]
        total["max_error"] = max(stored["max_error"] or 0, cell["max_error"])
        total["bias"] = share * (stored["bias"] or 0) + rest * cell["bias"]
        total["rmse"] = math.hypot(math.sqrt(share) * (stored["rmse"] or 0), math.sqrt(rest) * cell["rmse"])
    return total


def _psnr(span: float, rmse: float) -> float | None:
    if not rmse:
        return math.inf
    return 20 * (math.log10(span) - math.log10(rmse)) if span else None
