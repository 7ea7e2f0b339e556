"""A dataset's chunks as they are stored."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import h5py

from ._header import filters_of
from ._library import check, ffi, lib
from ._zfp import FILTER_ID


def stored_bytes(dataset: h5py.Dataset) -> int:
    """What the dataset takes in its file. HDF5 counts a lone chunk only once it has left the cache."""
    if dataset.chunks and dataset.file.mode != "r":
        dataset.flush()
    return int(dataset.id.get_storage_size())


def stored_origins(dataset: h5py.Dataset) -> list[tuple[int, ...]]:
    """Where each chunk that has been written starts, in C order."""
    return sorted(origin for origin, _, _ in stored_chunks(dataset))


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
