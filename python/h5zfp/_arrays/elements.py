"""The types that direct reads and writes store."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._library import ffi, lib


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


def _elements() -> Iterator[Element]:
    described, code = ffi.new("h5zfp_type *"), 1
    while lib.h5zfp_get_type(code, described):
        name = ffi.string(described.name).decode()
        numpy_lacks_it = name == "bfloat16" or described.bits < 8
        storage = np.dtype(f"uint{max(described.bits, 8)}" if numpy_lacks_it else name)
        yield Element(name, code, storage, max(8 // described.bits, 1))
        code += 1


ELEMENTS = {element.name: element for element in _elements()}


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
