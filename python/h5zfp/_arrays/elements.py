"""The types that direct reads and writes store."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Element:
    name: str
    code: int
    """Its `H5ZFP_TYPE_*` in `h5zfp.h`."""
    storage: np.dtype[Any]
    """The NumPy type of an array of these. For those that NumPy lacks, it holds their bits."""
    per_item: int
    """How many are packed in one item of that array."""

    @property
    def array_type(self) -> str:
        """What an array of these is called by a library that has bfloat16."""
        return self.name if self.per_item == 1 else self.storage.name

    def array_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Packed rows are padded to whole bytes."""
        return shape and (*shape[:-1], -(-shape[-1] // self.per_item))


_PACKED = {"int4": 2, "uint4": 2, "int2": 4, "uint2": 4, "uint1": 8}
_STORAGE = {"bfloat16": "uint16"} | dict.fromkeys(_PACKED, "uint8")
_FLOATS = ["float32", "float64", "float16", "bfloat16"]
_INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]

ELEMENTS = {
    name: Element(name, code, np.dtype(_STORAGE.get(name, name)), _PACKED.get(name, 1))
    for code, name in enumerate([*_FLOATS, *_INTEGERS, *_PACKED], start=1)
}


@functools.cache
def name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works this out anew each time, which takes as long as a small read."""
    return dtype.name


def element_named(dtype: Any) -> Element:
    """Takes a name, anything that `np.dtype` takes, or a PyTorch type."""
    name = name_of(dtype) if isinstance(dtype, np.dtype) else str(dtype).strip().lower().removeprefix("torch.")
    if name not in ELEMENTS:
        with contextlib.suppress(TypeError, ValueError):
            name = np.dtype(dtype).name
    if name not in ELEMENTS:
        raise TypeError(f"the dtype {dtype!r} is not one of {', '.join(ELEMENTS)}")
    return ELEMENTS[name]
