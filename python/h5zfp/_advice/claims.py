"""The attributes that promise a precision, which a lossy mode would make false."""

import re

from .._access.fills import Attributes

# In turn: netCDF's and NCO's own, NCO's older ones, those of netCDF4 for Python, and CF's.
_CLAIM = re.compile(
    r"_?Quantize\w+NumberOfSignificant(Digits|Bits)"
    r"|number_of_significant_(digits|bits)"
    r"|least_significant_digit"
    r"|quantization(_nsd|_nsb|_maximum_relative_error)?"
)


def claims_in(attributes: Attributes) -> list[str]:
    return [key for key in attributes if isinstance(key, str) and _CLAIM.fullmatch(key)]
