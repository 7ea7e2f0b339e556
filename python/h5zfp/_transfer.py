"""Runs the library's direct read or write, so that a signal can stop it."""

import threading
from typing import Any

import h5py

from ._elements import Element
from ._library import HDF5, check, ffi
from ._selection import Hyperslab
from ._view import View

_raised: list[BaseException] = []
# Entering any Python function runs the pending signal handlers, so this one needs no body.
_SHOULD_STOP = ffi.callback("int(void)", lambda: 0, error=1, onerror=lambda _, error, __: _raised.append(error))


def transfer(function: Any, dataset: h5py.Dataset, slab: Hyperslab, view: View, element: Element) -> None:
    """`function` is `h5zfp_read_in` or `h5zfp_write_in`. The caller holds h5py's lock."""
    item_strides = [stride * element.per_item for stride in view.strides[:-1]] + list(view.strides[-1:])
    strides = ffi.new("int64_t[]", slab.spread(tuple(item_strides)))
    memory = [ffi.cast("void *", view.address), element.code, view.stream is not None, strides]
    array = ffi.new("h5zfp_array *", [*memory, ffi.cast("void *", view.stream or 0)])
    start, step, count = zip(*((cells.start, cells.step, len(cells)) for cells in slab.ranges), strict=True)
    # Only the main thread runs signal handlers.
    should_stop = _SHOULD_STOP if threading.current_thread() is threading.main_thread() else ffi.NULL
    try:
        status = function(HDF5, dataset.id.id, start, step, count, array, should_stop)
        if should_stop and _raised:
            raise _raised.pop()
    except SystemError as error:
        # h5py's driver for file objects leaves their exception set, which cffi does not expect.
        raise error.__cause__ or error from None
    check(status)
