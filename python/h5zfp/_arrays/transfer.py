"""Hands arrays to the library, and runs its long calls so that a signal can stop them."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._library import check, ffi, lib
from .elements import ELEMENTS, Element
from .selection import Picks
from .view import View, is_array, view_of

ARRAY = ffi.typeof("h5zfp_array *")
POINTER = ffi.typeof("void *")
WORDS = ffi.typeof("uint64_t[]")
_STRIDES = ffi.typeof("int64_t[]")

_raised: list[BaseException] = []
# Entering any Python function runs the pending signal handlers, so this one needs no body.
_SHOULD_STOP = ffi.callback("int(void)", lambda: 0, error=1, onerror=lambda _, error, __: _raised.append(error))


def array_of(view: View, element: Element, picks: Picks | None = None) -> tuple[Any, Any]:
    """The `h5zfp_array *` for the picked cells, or for all of the view; and its strides, which must outlast it."""
    steps = [stride * element.per_item for stride in view.strides[:-1]] + list(view.strides[-1:])
    strides = ffi.new(_STRIDES, picks.spread(steps) if picks else steps)
    data, stream = ffi.cast(POINTER, view.address), ffi.cast(POINTER, view.stream or 0)
    on_gpu = lib.H5ZFP_CUDA_QUEUED if view.is_queued else lib.H5ZFP_CUDA
    return ffi.new(
        ARRAY, [data, element.code, lib.H5ZFP_HOST if view.stream is None else on_gpu, strides, stream]
    ), strides


def lists_of(picks: Picks) -> Any:
    """The library's argument `lists`."""
    if not picks.lists:
        return ffi.NULL
    axes = range(len(picks.counts))
    return [ffi.from_buffer(WORDS, picks.lists[axis]) if axis in picks.lists else ffi.NULL for axis in axes]


def own_element(type_name: str) -> Element:
    if type_name not in ELEMENTS:
        raise TypeError(f"{type_name} values go only to and from NumPy arrays, and without device=, dtype= or out=")
    return ELEMENTS[type_name]


def copy(cells: NDArray[Any], view: View, element: Element, *, is_filled: bool) -> None:
    """Copies between dense native `cells` and a view of their shape, which is the destination if it `is_filled`."""
    array, _strides = array_of(view, element)
    code, address = own_element(cells.dtype.name).code, ffi.cast(POINTER, cells.ctypes.data)
    check(lib.h5zfp_copy(address, code, cells.ndim, cells.shape, array, is_filled))


def on_host(array: Any) -> NDArray[Any]:
    """The values of a host or device array, or of what NumPy takes for one."""
    if isinstance(array, np.ndarray) or not is_array(array):
        values: NDArray[Any] = np.asanyarray(array)
        return values
    view = view_of(array)
    values = np.empty(view.shape, view.type_name)
    copy(values, view, own_element(view.type_name), is_filled=False)
    return values


def interruptible(function: Any, *arguments: Any) -> None:
    """Calls a function whose last argument is `should_stop`, and raises its failure."""
    # Only the main thread runs signal handlers.
    should_stop = _SHOULD_STOP if threading.get_ident() == threading.main_thread().ident else ffi.NULL
    status = status_of(function, *arguments, should_stop)
    if _raised and should_stop:
        raise _raised.pop()
    if status:
        check(status)


def status_of(function: Any, *arguments: Any) -> int:
    """Calls a function that may read through a Python file object, and raises any exception of that object."""
    try:
        status: int = function(*arguments)
    except SystemError as error:
        # h5py's driver for file objects leaves their exception set, which cffi does not expect.
        raise error.__cause__ or error from None
    return status
