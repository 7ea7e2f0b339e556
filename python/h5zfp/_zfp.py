"""The `compression=` argument."""

from typing import Any

import h5py
import numpy as np

from ._arrays.elements import ELEMENTS
from ._library import check, ffi, lib

FILTER_ID = 32013
"""ZFP's number among HDF5's filters."""

BLOCK_SIDE = 4
"""The cells along each axis of one of ZFP's blocks."""
MOST_AXES = 4
"""The most axes that ZFP codes together."""

MODE_NUMBERS = {"rate": 1, "precision": 2, "accuracy": 3, "expert": 4, "reversible": 5}
LIMITS = ("minbits", "maxbits", "maxprec", "minexp")
"""The arguments of expert mode."""
OPTION_FLAGS = {"tight": 1, "keep_sign": 2, "quantize": 4}
_NO_QUANTIZE = 8


class Zfp(h5py.filters.FilterRefBase):
    """ZFP compression for `create_dataset`, as `compression=Zfp(...)` or `**Zfp(...)`.

    Give one mode. With none, every bit is kept.

    Args:
        rate: Compressed bits per value.
        precision: Bit planes kept per block, which limits the error relative to each block's largest value. Integers
            keep every bit.
        accuracy: The largest absolute error. With 0, every bit is kept.
        reversible: Keep every bit.
        minbits: Expert mode, which needs all four of its limits: the fewest bits in a block.
        maxbits: The most bits in a block.
        maxprec: The most bit planes.
        minexp: The exponent of the smallest error worth coding.
        missing: A value that marks missing cells, such as a `missing_value` attribute. Those cells come back exactly
            and do not harm their neighbours. NaN, the infinities and the dataset's fill value need not be named.
        tight: With `accuracy`, spend the whole tolerance. Files are about half the size, their bytes are not
            H5Z-ZFP's, and the root-mean-square error is about ten times as large. H5Z-ZFP reads them within the
            tolerance, but if it writes to one, it uses a tolerance up to 20 times as wide.
        keep_sign: For floats in a lossy mode: a zero reads back as zero, and no value crosses zero. Only h5zfp's
            readers see that.
        quantize: With `accuracy`, round floats to a grid and store the result exactly, in place of ZFP's transform.
            Every reader then sees the same missing cells, zeros and signs, and no rewrite adds error. The
            root-mean-square error is about 12 times as large. By default a dataset is quantized if it has `missing`,
            or a fill value other than 0, and is not tight.
    """

    filter_name = "zfp"
    filter_id = FILTER_ID

    def __init__(
        self,
        rate: float | None = None,
        precision: int | None = None,
        accuracy: float | None = None,
        reversible: bool | None = False,
        minbits: int | None = None,
        maxbits: int | None = None,
        maxprec: int | None = None,
        minexp: int | None = None,
        *,
        missing: float | np.number[Any] | None = None,
        tight: bool = False,
        keep_sign: bool = False,
        quantize: bool | None = None,
    ) -> None:
        modes = _given(rate=rate, precision=precision, accuracy=accuracy, reversible=True if reversible else None)
        limits = _given(minbits=minbits, maxbits=maxbits, maxprec=maxprec, minexp=minexp)
        if len(modes) + bool(limits) > 1:
            raise ValueError(f"Zfp takes one mode, and these conflict: {', '.join(modes | limits)}")
        if limits and (absent := [name for name in LIMITS if name not in limits]):
            raise ValueError(f"Zfp's expert mode also needs {', '.join(absent)}")
        if (tight or quantize) and accuracy is None:
            raise ValueError(f"Zfp's {'tight' if tight else 'quantize'} needs accuracy, the largest error")
        if tight and quantize:
            raise ValueError("Zfp's tight and quantize are two ways to spend a tolerance; choose one")

        options = _given(tight=True if tight else None, keep_sign=True if keep_sign else None)
        options |= {} if quantize is None else {"quantize": bool(quantize)}
        flags = sum(OPTION_FLAGS[name] if is_on else _NO_QUANTIZE for name, is_on in options.items())
        self._config = modes | limits | _given(missing=missing) | options
        self.filter_options = _cd_values(modes | limits, flags, missing)

    def get_config(self) -> dict[str, Any]:
        """The arguments that were given."""
        return dict(self._config)

    def __repr__(self) -> str:
        return f"Zfp({', '.join(f'{name}={value!r}' for name, value in self._config.items())})"


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _cd_values(arguments: dict[str, Any], options: int, missing: Any) -> tuple[int, ...]:
    mode = native_mode(arguments) if arguments else ffi.NULL
    missing_type, missing_bits = 0, ffi.NULL
    if missing is not None:
        value = _widened(missing)
        missing_type, missing_bits = ELEMENTS[value.dtype.name].code, [int(value.view(np.uint64))]
    packed = ffi.new("h5zfp_words *")
    check(lib.h5zfp_pack_request(mode, options, missing_type, missing_bits, packed))
    return tuple(packed.words[0 : packed.count])


def native_mode(arguments: dict[str, Any]) -> Any:
    """The `h5zfp_mode *` for one mode's arguments."""
    mode = ffi.new("h5zfp_mode *")
    for name, value in arguments.items():
        mode.mode = MODE_NUMBERS["expert" if name in LIMITS else name]
        if name in ("rate", "accuracy"):
            setattr(mode, name, float(value))
        elif name != "reversible":
            setattr(mode, name, _word(name, value))
    return mode


def _widened(missing: Any) -> np.number[Any]:
    """An integer stays one, since a double may round it."""
    value = np.asarray(missing).item()
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        return np.int64(value) if value < 0 else np.uint64(value)
    return np.float64(float(value))


def _word(name: str, value: float) -> int:
    least = -(2**31) if name == "minexp" else 0
    if not least <= value < least + 2**32 or value != int(value):
        raise ValueError(f"Zfp's {name} is {value}; give a whole number from {least} to {least + 2**32 - 1}")
    return int(value)
