"""What a variable's stored numbers mean to its user: which cells are missing, and where zero lies."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._access.fills import Attributes, declared_missing, numbers_in

Mask = NDArray[np.bool_]

_DOUBLE = np.dtype("f8")


@dataclasses.dataclass(frozen=True, slots=True)
class Meaning:
    missing: tuple[Any, ...] = ()
    """The values that mark missing cells, beside NaN and the infinities."""
    valid: tuple[Any, Any] | None = None
    """The limits outside which CF takes a cell as missing."""
    scale: float = 1.0
    offset: float = 0.0
    keeps_sign: bool = False
    """Whether it is harm for a value to leave zero or cross it."""

    @classmethod
    def of(cls, attributes: Attributes, dtype: np.dtype[Any], missing: Sequence[Any] = ()) -> "Meaning":
        """`missing` has the values that the attributes do not give."""
        both, least, most = (numbers_in(attributes, f"valid_{key}", dtype) for key in ("range", "min", "max"))
        valid = None
        if len(both) == 2:
            valid = both[0], both[1]
        elif least or most:
            valid = max(least, default=-math.inf), min(most, default=math.inf)
        scale = next(iter(numbers_in(attributes, "scale_factor", _DOUBLE)), 1)
        offset = next(iter(numbers_in(attributes, "add_offset", _DOUBLE)), 0)
        all_missing = dict.fromkeys([*missing, *declared_missing(attributes, dtype)])
        return cls(tuple(all_missing), valid, float(scale), float(offset))

    @property
    def has_limits(self) -> bool:
        """Whether some line must not be crossed that the filter does not know of."""
        return bool(self.valid or (self.keeps_sign and self.offset))

    def is_present(self, values: NDArray[Any]) -> Mask:
        present: Mask = np.isfinite(values)
        for value in self.missing:
            present &= values != value
        if self.valid:
            present &= (values >= self.valid[0]) & (values <= self.valid[1])
        return present

    def unpacked(self, values: NDArray[Any], dtype: Any = _DOUBLE) -> NDArray[Any]:
        """The values that the user sees, as computed in a type of floats."""
        number = np.dtype(dtype).type
        with np.errstate(all="ignore"):
            unpacked: NDArray[Any] = values.astype(number) * number(self.scale) + number(self.offset)
        return unpacked

    def crosses_zero(self, old: NDArray[Any], new: NDArray[Any]) -> Mask:
        """The cells that the user sees leave zero, or cross it."""
        if not self.offset:
            return _crosses_zero(old, new)
        # Readers differ in the precision with which they unpack.
        single, double = (_crosses_zero(self.unpacked(old, one), self.unpacked(new, one)) for one in ("f4", "f8"))
        return single | double

    def harms(self, old: NDArray[Any], new: NDArray[Any]) -> Mask:
        """The cells whose new value changes what they mean."""
        harmed: Mask = self.is_present(old) != self.is_present(new)
        for value in self.missing:
            harmed |= (old == value) != (new == value)
        if self.keeps_sign:
            harmed |= self.crosses_zero(old, new)
        return harmed


def _crosses_zero(old: NDArray[Any], new: NDArray[Any]) -> Mask:
    crosses: Mask = ((new > 0) & (old <= 0)) | ((new < 0) & (old >= 0))
    return crosses
