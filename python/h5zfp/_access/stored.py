"""A dataset's chunks as they are stored."""

from collections.abc import Callable, Iterator
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil

from .._library import HDF5, check, ffi, lib
from .._zfp import FILTER_ID
from .header import filters_of


def stored_bytes(dataset: h5py.Dataset) -> int:
    """What the dataset takes in its file. HDF5 counts a lone chunk only once it has left the cache."""
    if dataset.chunks and dataset.file.mode != "r":
        dataset.flush()
    return int(dataset.id.get_storage_size())


def stored_origins(dataset: h5py.Dataset) -> list[tuple[int, ...]]:
    """Where each chunk that has been written starts, in C order."""
    expected, found = dataset.id.get_num_chunks(), ffi.new("size_t *")
    numbers = np.empty(expected, np.uintp)
    with phil:
        check(lib.h5zfp_list_chunks_in(HDF5, dataset.id.id, ffi.from_buffer("size_t[]", numbers), expected, found))
    if found[0] < expected:
        raise OSError(f"{expected - found[0]} of the dataset's chunks cannot be read")
    if not expected:
        return []
    grid = [-(-size // side) for size, side in zip(dataset.shape, dataset.chunks, strict=True)]
    origins = np.transpose(np.unravel_index(numbers.astype(np.intp), grid)) * dataset.chunks
    return list(map(tuple, origins.tolist()))


def stored_chunks(dataset: h5py.Dataset) -> Iterator[tuple[tuple[int, ...], int, bytes]]:
    """The origin, the mask of skipped filters and the bytes of each chunk that has been written."""
    for origin in stored_origins(dataset):
        try:
            skipped, chunk = dataset.id.read_direct_chunk(origin)
        except RuntimeError as error:
            raise OSError(f"the chunk at {origin} cannot be read: {error}") from None
        yield origin, skipped, chunk


def has_trailers(dataset: h5py.Dataset, on_read: Callable[[int], Any]) -> bool | None:
    """Whether any chunk has a trailer; None if a later filter hides that. `on_read` is told each chunk's size."""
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
