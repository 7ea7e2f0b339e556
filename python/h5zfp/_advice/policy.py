"""Which arrays stay exact, and the compression of the others. An array needs only a shape, a dtype and slicing."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from .._access.fills import Attributes, declared_missing
from .._zfp import OPTION_FLAGS, Zfp
from .axes import is_monotonic
from .missing import share_of, value_range
from .slabs import Slab

Mode = Mapping[str, Any]
"""`Zfp`'s arguments but for `missing`, or `relative`, which is `accuracy` as a share of the array's range."""

NOT_NUMBERS = "not 32- or 64-bit numbers"
# A chunk index alone takes about 3 KiB, so a smaller array would hardly shrink.
_LEAST_BYTES = 8 << 10
# A bound above this share of the range would leave little of an array.
_ERASING_SHARE = 0.1


def compression_of(mode: Mode, missing: Any = None) -> Zfp:
    """The one place where a mode becomes the filter's parameters."""
    return Zfp(**mode, missing=missing)


def without_options(mode: Mode) -> dict[str, Any]:
    return {key: value for key, value in mode.items() if key not in OPTION_FLAGS}


def decide(
    array: Any,
    attributes: Attributes,
    mode: Mode,
    *,
    fill: Sequence[Any] = (),
    missing: Sequence[Any] = (),
    mark: str | None = None,
    is_named: bool = False,
    slabs: Sequence[Slab] | None = None,
) -> Zfp | str:
    """The compression for an array, or the reason to leave it as it is.

    Args:
        array: The values, which are read only as far as the decision needs.
        attributes: Its attributes.
        mode: What the user asks for.
        fill: HDF5's fill value, if there will be one other than 0.
        missing: Missing values that neither `fill` nor the attributes give.
        mark: What marks it as an axis, if anything does; see `axes`.
        is_named: The user has named this array, so only what ZFP cannot do is a reason.
        slabs: The parts that hold values; by default, all of it.
    """
    if mode.get("accuracy") == 0 or mode.get("relative") == 0:
        mode = {"reversible": True}
    if array.dtype.kind not in "fiu" or array.dtype.itemsize not in (4, 8):
        return NOT_NUMBERS
    if array.dtype.kind != "f":
        mode = without_options(mode)
    if math.prod(array.shape) < 2:
        return "fewer than 2 values"
    if not is_named and (reason := mark or _unsuited(array, mode)):
        return reason

    # The filter learns the fill value from HDF5, and its parameters have room for one more.
    declared = dict.fromkeys([*declared_missing(attributes, array.dtype), *missing])
    others = [] if "reversible" in mode else [value for value in declared if value not in fill]
    if len(others) > 1:
        return f"more than one missing value beside HDF5's fill value: {' and '.join(map(str, others))}"
    if not is_named and is_monotonic(array, attributes, [*fill, *missing], slabs):
        return "an axis, since it is strictly monotonic"

    if "relative" in mode or ("accuracy" in mode and not is_named):
        enough = mode.get("accuracy", math.inf) / _ERASING_SHARE
        found = value_range(array, attributes, [*fill, *missing], slabs, enough)
        tolerance = mode.get("accuracy") or (share_of(mode["relative"], found) if found else 0)
        if not is_named and (reason := _erased(tolerance, found)):
            return reason
        if not tolerance:
            return compression_of({"reversible": True})
        mode = {key: value for key, value in mode.items() if key != "relative"} | {"accuracy": tolerance}
    return compression_of(mode, others[0] if others else None)


def _unsuited(array: Any, mode: Mode) -> str | None:
    if array.dtype.kind != "f" and "reversible" not in mode:
        return "integers"
    return f"under {_LEAST_BYTES >> 10} KiB" if math.prod(array.shape) * array.dtype.itemsize < _LEAST_BYTES else None


def _erased(tolerance: float, found: tuple[float, float] | None) -> str | None:
    if found is None:
        return "every cell is missing"
    if found[0] == found[1]:
        return "constant"
    if tolerance > share_of(_ERASING_SHARE, found):
        return f"the bound {tolerance:.3g} exceeds a tenth of its range, {found[1] - found[0]:.3g}"
    return None
