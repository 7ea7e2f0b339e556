"""How a dataset is stored."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil

from ._chunks import advice
from ._library import HDF5, check, ffi, lib
from ._zfp import FILTER_ID

_MODES = {1: "rate", 2: "precision", 3: "accuracy", 4: "expert", 5: "reversible"}
_FILTERS = {1: "deflate", 2: "shuffle", 3: "fletcher32", 4: "szip", 5: "nbit", 6: "scaleoffset", FILTER_ID: "zfp"}


def info(dataset: h5py.Dataset) -> dict[str, Any]:
    """Says how a dataset is stored. To find trailers, it reads the chunks of a lossy one, without decoding them.

    Returns:
        A dictionary of plain values:

        - `name`, `shape`, `dtype` and `chunks`, as h5py has them, and the names of the `filters` in order.
        - `mode`: `"rate"`, `"precision"`, `"accuracy"`, `"expert"` or `"reversible"`; None without ZFP.
        - `parameters`: the mode as `Zfp`'s arguments. The file keeps a tolerance rounded down to a power of two.
        - `missing`: the values that the encoder keeps exactly, beside NaN and the infinities.
        - `bytes` of the values that have been written, `stored_bytes`, and their `ratio`, or None if there are none.
        - `trailers`: whether any chunk has exact values that only h5zfp reads; None if a later filter hides that.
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
    itemsize, stored = dataset.id.get_type().get_size(), dataset.id.get_storage_size()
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
        "trailers": mode not in (None, "reversible") and _has_trailers(dataset, on_read),
        "advice": advice(dataset.shape, dataset.chunks, itemsize, mode == "rate") if mode else [],
    }


def filters_of(dataset: h5py.Dataset) -> dict[int, str]:
    """The pipeline in order, from each filter's id to its name."""
    creation = dataset.id.get_create_plist()
    steps = map(creation.get_filter, range(creation.get_nfilters()))
    return {id: _FILTERS.get(id) or name.decode(errors="replace") or f"filter {id}" for id, _, _, name in steps}


def mode_of(dataset: h5py.Dataset) -> tuple[str | None, dict[str, Any]]:
    """The name of the stored mode, and `Zfp`'s arguments for it."""
    stored = ffi.new("h5zfp_mode *")
    with phil:
        check(lib.h5zfp_get_mode_in(HDF5, dataset.id.id, stored))
    match mode := _MODES.get(stored.mode):
        case None:
            return None, {}
        case "reversible":
            return mode, {mode: True}
        case "expert":
            return mode, {limit: getattr(stored, limit) for limit in ("minbits", "maxbits", "maxprec", "minexp")}
        case _:
            return mode, {mode: getattr(stored, mode)}


def named_missing(dataset: h5py.Dataset) -> list[Any]:
    """The missing values in the ZFP header, in the dataset's type."""
    found = ffi.new("h5zfp_cells *")
    with phil:
        check(lib.h5zfp_get_missing_in(HDF5, dataset.id.id, found))
    native = dataset.dtype.newbyteorder("=")
    return [np.array(cell, f"u{native.itemsize}").view(native)[()] for cell in found.cells[0 : found.count]]


def stored_chunks(dataset: h5py.Dataset) -> Iterator[tuple[tuple[int, ...], int, bytes]]:
    """The origin, the mask of skipped filters and the bytes of each chunk that has been written."""
    origins, left = _possible_origins(dataset), dataset.id.get_num_chunks()
    while left and (origin := next(origins, None)):
        try:
            skipped, chunk = dataset.id.read_direct_chunk(origin)
        except (OSError, RuntimeError):
            continue
        left -= 1
        yield origin, skipped, chunk
    if left:
        raise OSError(f"{left} of the dataset's chunks cannot be read")


def _possible_origins(dataset: h5py.Dataset) -> Iterator[tuple[int, ...]]:
    # HDF5's list can have wrong origins if a later axis than the first is unlimited, and old releases have no list.
    if None in dataset.maxshape[1:] or not hasattr(dataset.id, "chunk_iter"):
        return itertools.product(*map(range, itertools.repeat(0), dataset.shape, dataset.chunks))
    origins: list[tuple[int, ...]] = []
    dataset.id.chunk_iter(lambda chunk: origins.append(chunk.chunk_offset))
    return iter(origins)


def _has_trailers(dataset: h5py.Dataset, on_read: Callable[[int], Any]) -> bool | None:
    pipeline, answer = list(filters_of(dataset)), ffi.new("bool *")
    position = pipeline.index(FILTER_ID)
    later = pipeline[position + 1 :]
    if later not in ([], [h5py.h5z.FILTER_FLETCHER32]):
        return None
    for _, skipped, chunk in stored_chunks(dataset):
        on_read(len(chunk))
        if not skipped >> position & 1:
            checksum = 4 if later and not skipped >> position & 2 else 0
            check(lib.h5zfp_has_trailer(chunk, max(0, len(chunk) - checksum), answer))
            if answer[0]:
                return True
    return False


def _class_name(dataset: h5py.Dataset) -> str:
    """Such as `string` or `compound`."""
    return type(dataset.id.get_type()).__name__.removeprefix("Type").removesuffix("ID").lower()
