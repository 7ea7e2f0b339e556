"""Describes arrays to the library, and runs its long calls so that a signal can stop them."""

import threading
from typing import Any

from .._library import check, ffi
from .elements import Element
from .selection import Hyperslab
from .view import View

ARRAY = ffi.typeof("h5zfp_array *")
POINTER = ffi.typeof("void *")
_STRIDES = ffi.typeof("int64_t[]")

_raised: list[BaseException] = []
# Entering any Python function runs the pending signal handlers, so this one needs no body.
_SHOULD_STOP = ffi.callback("int(void)", lambda: 0, error=1, onerror=lambda _, error, __: _raised.append(error))


def array_of(view: View, element: Element, slab: Hyperslab | None = None) -> tuple[Any, Any]:
    """The `h5zfp_array *` for the cells of `slab`, or for crops; and its strides, which must be kept as long as it."""
    steps = [stride * element.per_item for stride in view.strides[:-1]] + list(view.strides[-1:])
    strides = ffi.new(_STRIDES, slab.spread(steps) if slab else steps)
    data, stream = ffi.cast(POINTER, view.address), ffi.cast(POINTER, view.stream or 0)
    return ffi.new(ARRAY, [data, element.code, view.stream is not None, strides, stream]), strides


def interruptible(function: Any, *arguments: Any) -> None:
    """Calls a function whose last argument is `should_stop`, and raises its failure."""
    # Only the main thread runs signal handlers.
    should_stop = _SHOULD_STOP if threading.get_ident() == threading.main_thread().ident else ffi.NULL
    try:
        status = function(*arguments, should_stop)
        if _raised and should_stop:
            raise _raised.pop()
    except SystemError as error:
        # h5py's driver for file objects leaves their exception set, which cffi does not expect.
        raise error.__cause__ or error from None
    if status:
        check(status)
