"""The `compression=` argument."""

import struct
from typing import Any

import h5py
import numpy as np

FILTER_ID = 32013
"""ZFP's number among HDF5's filters."""

_NO_LIMITS = {"minbits": 1, "maxbits": 16658, "maxprec": 64, "minexp": -1074}


class Zfp(h5py.filters.FilterRefBase):
    """ZFP compression for `create_dataset`, as `compression=Zfp(...)` or `**Zfp(...)`.

    Give one mode. With none, zfp keeps as much as its lossy coder can, which is not always every bit.

    Args:
        rate: Compressed bits per value.
        precision: Bit planes kept per block, which limits the relative error.
        accuracy: The largest absolute error. With 0, every bit is kept.
        reversible: Keep every bit.
        minbits: Expert mode, which needs all four of its limits: the fewest bits in a block.
        maxbits: The most bits in a block.
        maxprec: The most bit planes.
        minexp: The exponent of the smallest error worth coding.
        missing: A value that marks missing cells, such as a `missing_value` attribute. Those cells come back exactly
            and do not harm their neighbours. NaN, the infinities and the dataset's fill value need not be named.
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
    ) -> None:
        modes = _given(rate=rate, precision=precision, accuracy=accuracy, reversible=True if reversible else None)
        limits = _given(minbits=minbits, maxbits=maxbits, maxprec=maxprec, minexp=minexp)
        if len(modes) + bool(limits) > 1:
            raise ValueError(f"Zfp takes one mode, and these conflict: {', '.join(modes | limits)}")
        if limits and (absent := [name for name in _NO_LIMITS if name not in limits]):
            raise ValueError(f"Zfp's expert mode also needs {', '.join(absent)}")

        self._config = modes | limits | _given(missing=missing)
        if missing is None:
            self.filter_options = _mode_words(modes | limits)
        else:
            self.filter_options = _mode_words(modes | limits or _NO_LIMITS) + _missing_words(missing)

    def get_config(self) -> dict[str, Any]:
        """The arguments that were given."""
        return dict(self._config)

    def __repr__(self) -> str:
        return f"Zfp({', '.join(f'{name}={value!r}' for name, value in self._config.items())})"


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _mode_words(mode: dict[str, Any]) -> tuple[int, ...]:
    """H5Z-ZFP's six `cd_values`, or none for no mode."""
    match mode:
        case {"rate": rate}:
            return (1, 0, *_split("<d", float(rate)), 0, 0)
        case {"precision": precision}:
            return (2, 0, _word("precision", precision), 0, 0, 0)
        case {"accuracy": tolerance}:
            return (3, 0, *_split("<d", float(tolerance)), 0, 0)
        case {"minbits": _}:
            return (4, 0, *(_word(name, mode[name], signed=name == "minexp") for name in _NO_LIMITS))
        case {"reversible": _}:
            return (5, 0, 0, 0, 0, 0)
    return ()


def _missing_words(missing: Any) -> tuple[int, ...]:
    """The value, then its form: 0 for a double, 1 or 2 for a signed or unsigned integer, which a double may round."""
    value = np.asarray(missing).item()
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        return (*_split("<q", value), 1) if value < 0 else (*_split("<Q", value), 2)
    return (*_split("<d", float(value)), 0)


def _split(layout: str, value: float) -> tuple[int, ...]:
    return struct.unpack("<II", struct.pack(layout, value))


def _word(name: str, value: float, signed: bool = False) -> int:
    least = -(2**31) if signed else 0
    if not least <= value < least + 2**32:
        raise ValueError(f"Zfp's {name} is {value}; give {least} to {least + 2**32 - 1}")
    return int(value) % 2**32
