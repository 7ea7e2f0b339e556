"""The rules that `repack` and `encoding` share: which variables stay exact, and how the others are stored."""

import enum
import math

import numpy as np

from .bounds import absolute_bounds, relative_bounds
from .layout import Layout
from .slices import is_gridded
from .storage import Mode, Storage, lossless, within_bounds, without_bound
from .variable import Variable

NOT_NUMBERS = "not 32- or 64-bit numbers"
ALL_MISSING, CONSTANT = "every cell is missing", "constant"
# A chunk index alone takes about 3 KiB, so a smaller array would hardly shrink.
_LEAST_BYTES = 8 << 10


class Scope(enum.IntEnum):
    """How closely the user has singled a variable out. The closer, the fewer rules keep it exact."""

    ALL = 0
    SOME = 1
    """It lies in a group that is named, or fits a glob."""
    OWN = 2


def decide(
    variable: Variable, mode: Mode, scope: Scope = Scope.ALL, layout: Layout | None = None, *, can_round: bool = True
) -> Storage | str:
    """How to store a variable, or the reason to leave it as it is.

    Args:
        variable: Its values and attributes.
        mode: What the user asks for.
        scope: How the user has named it.
        layout: What its chunks must suit.
        can_round: The caller passes the values through `Storage.prepared`. Otherwise the filter must do all the work,
            with one bound for all slices.
    """
    array, layout = variable.array, layout or Layout()
    if array.dtype.kind not in "fiu" or array.dtype.itemsize not in (4, 8):
        return NOT_NUMBERS
    if math.prod(array.shape) < 2:
        return "fewer than 2 values"
    has_bound = "accuracy" in mode or "relative" in mode
    is_lossy = "reversible" not in mode and mode.get("accuracy") != 0 and mode.get("relative") != 0
    if scope < Scope.OWN and (reason := _unsuited(variable, is_lossy, scope)):
        return reason
    if not is_lossy or (has_bound and array.dtype.kind != "f"):
        return lossless(variable, layout)
    if not has_bound:
        return without_bound(variable, mode, layout)

    if "relative" in mode:
        bounds = relative_bounds(variable.survey, mode["relative"])
    else:
        bounds = absolute_bounds(variable.survey, mode["accuracy"])
    if "accuracy" in mode and bounds.size == 1 and scope == Scope.OWN:
        # Whoever names a variable has judged the bound against all of it.
        bounds = np.full_like(bounds, mode["accuracy"])
    if bounds.any():
        return within_bounds(variable, mode, bounds, layout, can_round)
    if scope == Scope.OWN or "relative" in mode:
        return lossless(variable, layout)
    span = variable.survey.whole.spans.item()
    what = f"its range, {span:.3g}" if bounds.size == 1 else "each slice's range"
    return f"the bound {mode['accuracy']:.3g} exceeds a tenth of {what}"


def _unsuited(variable: Variable, is_lossy: bool, scope: Scope) -> str | None:
    """Why a mode that is not the variable's own does not hold for it."""
    array = variable.array
    if variable.mark:
        return variable.mark
    if is_lossy and array.dtype.kind != "f":
        return "integers"
    if math.prod(array.shape) * array.dtype.itemsize < _LEAST_BYTES:
        return f"under {_LEAST_BYTES >> 10} KiB"
    if not is_lossy:
        return None
    if scope == Scope.ALL and not is_gridded(array.shape):
        return "not a gridded field"
    if variable.is_monotonic():
        return "an axis, since it is monotonic"
    whole = variable.survey.whole
    if np.isnan(whole.least).all():
        return ALL_MISSING
    if not whole.spans.any():
        return CONSTANT
    return "whole numbers" if variable.survey.is_whole_numbers else None
