"""How a dataset is stored."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import h5py

from .._access.fills import fill_of
from .._access.header import filters_of, mode_of, named_missing
from .._access.stored import stored_bytes
from .._zfp import Zfp
from .chunk_shapes import advice
from .samples import Sample
from .stand_ins import has_stand_ins


def info(dataset: h5py.Dataset) -> dict[str, Any]:
    """Says how a dataset is stored. It reads a lossy one's chunks to find trailers, and decodes samples for advice.

    The result is a dictionary of plain values:

    - `name`, `shape`, `dtype` and `chunks`, as h5py has them, and the names of the `filters` in order.
    - `mode`: `"rate"`, `"precision"`, `"accuracy"`, `"expert"` or `"reversible"`; None without ZFP.
    - `parameters`: the mode as `Zfp`'s arguments, with `tight`, `quantize` and `keep_sign` if they are on. The file
      keeps a tolerance rounded down to a power of two, or to five digits if it is tight.
    - `missing`: the values that the encoder keeps exactly, beside NaN and the infinities.
    - `bytes` of the values that have been written, `stored_bytes`, and their `ratio`, or None if there are none.
    - `trailers`: whether any cell has an exact value that only h5zfp reads; None if a later filter hides that.
    - `advice`: sentences on what the chunk shape wastes.
    """
    if not isinstance(dataset, h5py.Dataset):
        raise TypeError(f"the dataset is a {type(dataset).__name__}, and not an h5py.Dataset")
    if not dataset.id.valid:
        raise ValueError("the dataset is not open; its file has been closed")
    return describe(dataset, lambda _: None)


def describe(dataset: h5py.Dataset, on_read: Callable[[int], Any]) -> dict[str, Any]:
    """`info`, which tells `on_read` the size of each chunk that it reads."""
    mode, parameters = mode_of(dataset)
    itemsize, stored = dataset.id.get_type().get_size(), stored_bytes(dataset)
    cells = dataset.size if stored else 0
    if dataset.chunks:
        cells = min(cells, dataset.id.get_num_chunks() * math.prod(dataset.chunks))
    return {
        "name": dataset.name,
        "shape": dataset.shape,
        "dtype": dataset.dtype.name if dataset.dtype.kind in "fiucb" else _class_name(dataset),
        "chunks": dataset.chunks,
        "filters": list(filters_of(dataset).values()),
        "mode": mode,
        "parameters": parameters,
        "missing": [value.item() for value in named_missing(dataset)],
        "bytes": cells * itemsize,
        "stored_bytes": stored,
        "ratio": cells * itemsize / stored if stored else None,
        "trailers": has_stand_ins(dataset, on_read),
        "advice": _advice(dataset, parameters, is_full=cells == dataset.size) if mode else [],
    }


def _advice(dataset: h5py.Dataset, parameters: dict[str, Any], is_full: bool) -> list[str]:
    """Goes by the shape alone if some values are unwritten or cannot be decoded."""
    better, saving = None, 0.0
    if is_full and dataset.size > 1:
        with contextlib.suppress(OSError, ValueError):
            fill = fill_of(dataset)
            others = [value for value in named_missing(dataset) if value not in fill]
            sample = Sample(dataset, Zfp(**parameters, missing=others[0] if others else None), fill)
            better = sample.best_chunks(dataset.chunks)
            saving = sample.saving(dataset.chunks, better)
    return advice(dataset.shape, dataset.chunks, dataset.dtype.itemsize, "rate" in parameters, better, saving)


def _class_name(dataset: h5py.Dataset) -> str:
    """Such as `string` or `compound`."""
    return type(dataset.id.get_type()).__name__.removeprefix("Type").removesuffix("ID").lower()
