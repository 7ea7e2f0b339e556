"""Whether a reader with only H5Z-ZFP gets other values than h5zfp does."""

from collections.abc import Callable
from typing import Any

import h5py
import numpy as np

from .._access.chunk_codec import ChunkCodec
from .._access.header import filters_of, mode_of
from .._access.stored import has_trailers, stored_chunks
from .._library import DamagedError
from .._zfp import FILTER_ID
from .slabs import all_of, shape_of, slab_at

# A trailer starts with these bytes; see docs/format.md.
_TRAILER_MARK = b"\x89h5zfp\r\n"


def has_stand_ins(dataset: h5py.Dataset, on_read: Callable[[int], Any] = lambda _: None) -> bool | None:
    """None if a later filter hides that. `on_read` is told the size of each chunk that is searched for a trailer.

    A trailer alone proves nothing, since it may hold only the padding of an edge chunk, or a ledger. So each chunk that
    has one is decoded with it and without it.
    """
    mode, parameters = mode_of(dataset)
    if mode in (None, "reversible") or "quantize" in parameters:
        return False
    if not (answer := has_trailers(dataset, on_read)):
        return answer
    codec = ChunkCodec(dataset.id.get_create_plist().get_filter_by_id(FILTER_ID)[1])
    checksum_bytes = 4 * (list(filters_of(dataset))[-1] != FILTER_ID)
    for origin, skipped, chunk in stored_chunks(dataset):
        stream, mark, _ = chunk.partition(_TRAILER_MARK)
        if not mark or skipped:
            continue
        try:
            sides = [codec.decode(one) for one in (chunk[: len(chunk) - checksum_bytes], stream)]
        except DamagedError:
            return True
        inside = all_of(shape_of(slab_at(origin, dataset.chunks, dataset.shape)))
        ours, theirs = (side.view(f"u{dataset.dtype.itemsize}").reshape(dataset.chunks)[inside] for side in sides)
        if not np.array_equal(ours, theirs):
            return True
    return False
