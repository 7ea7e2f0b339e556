"""Compares a changed dataset with its source, and holds it to what its storage promises."""

import dataclasses
import zlib
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .._advice.slabs import Shape, Slab, part_of, pieces
from .._advice.storage import Storage
from .values import Numbers, count_beyond

_SEAL_BYTES = 12


@dataclasses.dataclass(frozen=True, slots=True)
class Checked:
    """What was found in a changed dataset."""

    max_error: float
    digest: int = 0
    ends: NDArray[Any] | None = None
    """The least and the greatest value, of the source and then of the copy, if `actual_range` states them."""


def digest_of(chunks: Iterable[tuple[Shape, int, bytes]]) -> int:
    """Sums up chunks as `stored_chunks` gives them, in any order."""
    digest = 0
    for origin, skipped, chunk in chunks:
        # A seal is a CRC of what it follows, and would cancel that out of a CRC of both.
        body, seal = memoryview(chunk)[:-_SEAL_BYTES], bytes(chunk[-_SEAL_BYTES:])
        digest += zlib.crc32(repr((origin, skipped, zlib.crc32(body), seal)).encode())
    return digest


class Check:
    """It takes a slab at a time, on any thread."""

    def __init__(self, old: h5py.Dataset, new: h5py.Dataset, storage: Storage | None) -> None:
        self.storage = storage if storage and storage.is_lossy else None
        self.is_quantized = storage is not None and storage.method == "quantized"
        self.numbers, self.largest, self.digest = Numbers(old, new), 0.0, 0
        self.ends = np.full((2, 2), np.nan) if self.storage and "actual_range" in old.attrs else None

    def add(
        self, slab: Slab, original: NDArray[Any], copy: NDArray[Any], chunks: Iterable[tuple[Shape, int, bytes]] = ()
    ) -> None:
        self.digest += digest_of(chunks)
        for old, new in zip(pieces(original), pieces(copy), strict=True):
            if self.storage:
                self._add_lossy(self.storage, old, new)
            elif old.tobytes() != new.tobytes():
                raise ValueError("its values have changed")
        bounds = self.storage.bounds if self.storage else None
        if bounds is not None and bounds.size > 1 and (count := count_beyond(original, copy, part_of(bounds, slab))):
            raise ValueError(f"{count} cells are further off than the bound of their slice")

    def _add_lossy(self, storage: Storage, old: NDArray[Any], new: NDArray[Any]) -> None:
        meaning = storage.meaning
        is_positive = meaning.keeps_sign and not meaning.offset and old.min() > 0 and new.min() >= 0
        if meaning.keeps_sign and not is_positive and meaning.crosses_zero(old, new).any():
            raise ValueError("some values have left zero, or crossed it")
        if meaning.valid and np.any(meaning.is_present(old) != meaning.is_present(new)):
            raise ValueError("some cells have become missing or ceased to be, by its valid range")
        if self._may_set_a_record(old, new):
            self.numbers.add(old, new)
            self.largest = self.numbers.errors()["max_error"] or 0.0
        if self.ends is not None:
            is_present = meaning.is_present(old)
            for ends, values in zip(self.ends, (old[is_present], new[is_present]), strict=True):
                if values.size:
                    ends[:] = np.fmin(ends[0], values.min()), np.fmax(ends[1], values.max())

    def _may_set_a_record(self, old: NDArray[Any], new: NDArray[Any]) -> bool:
        """False if the same cells are missing and every error is below the largest so far.

        That holds for most pieces, and takes a fraction of the time of the exact measure. Rounding keeps the order of
        numbers, so an error that rounds to less than the largest does is less. The errors of quantizing need no
        rounding, and many of them equal the largest.
        """
        if old.dtype.kind != "f" or any(np.any((old == cell) != (new == cell)) for cell in self.numbers.missing):
            return True
        with np.errstate(all="ignore"):
            errors = old - new
            rounded = np.abs(errors, out=errors).max()
            if np.isnan(rounded):
                if np.any(np.isnan(old) != np.isnan(new)):
                    return True
                rounded = np.fmax.reduce(errors)
            record = old.dtype.type(self.largest)
            return bool(rounded > record or (rounded == record > 0 and not self.is_quantized))

    def result(self) -> Checked:
        """Raises an error if the promise of the mode is broken."""
        if mismatched := self.numbers.errors()["mismatched"]:
            raise ValueError(f"{mismatched} cells have become missing or ceased to be")
        bounds = self.storage.bounds if self.storage else None
        if bounds is not None and self.largest > bounds.max():
            raise ValueError(f"its largest error, {self.largest}, is above {bounds.max()}")
        return Checked(self.largest, self.digest, self.ends)
