"""The array that a read fills: the caller's own, or a new one on the host or a GPU."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .device_array import allocate
from .dlpack import THREAD_STREAM
from .elements import Element, element_named, name_of
from .transfer import copy, own_element
from .view import View, is_array, queued_view_of, view_of


def converted(values: Any, device: Any, dtype: Any, out: Any) -> Any:
    """Values from the host, as `read` gives them for these arguments."""
    if not device_named(device)[0] and dtype is None and out is None:
        return values
    values = np.asarray(values)
    own_element(values.dtype.name)
    cells = np.asarray(values, values.dtype.newbyteorder("="), order="C")
    fill = functools.partial(copy, cells, is_filled=True)
    return filled(fill, values.shape, device, values.dtype if dtype is None else dtype, out)


def filled(
    fill: Callable[[View, Element], None], cells: tuple[int, ...], device: Any, dtype: Any, out: Any, wait: bool = True
) -> Any:
    """The result of a read of this shape, with `read`'s arguments, once `fill` has stored its cells."""
    on_cuda, ordinal = device_named(device)
    element = element_named(dtype)
    shape = element.array_shape(cells)
    if out is not None:
        if not is_array(out):
            raise TypeError(f"out is a {type(out).__name__}, and not a NumPy, DLPack or CUDA array")
        result, view = out, view_of(out) if wait else queued_view_of(out)
        _check_out(view, shape, element)
        _check_device(view, device)
    elif on_cuda:
        result = allocate(shape, element, ordinal)
        # No work is queued on a new array, and a graph capture may have the default stream tied up.
        view = dataclasses.replace(view_of(result), stream=THREAD_STREAM)
    else:
        result = (np.zeros if element.per_item > 1 else np.empty)(shape, _host_type(dtype, element))
        view = view_of(result)
    fill(view, element)
    if isinstance(result, np.ndarray) and not result.dtype.isnative:
        result.byteswap(inplace=True)
    return result[()] if out is None and not on_cuda and not shape else result


def device_named(device: Any) -> tuple[bool, int | None]:
    """Whether it is a CUDA device, and its ordinal if it gives one."""
    if device is None:
        return False, None
    found = re.fullmatch(r"cpu|(cuda)(?::(\d{1,4}))?", str(device).replace(" ", ""), re.I)
    if not found:
        raise ValueError(f"the device {device!r} is not 'cpu', 'cuda', or one such as 'cuda:1'")
    return bool(found[1]), int(found[2]) if found[2] else None


def _host_type(dtype: Any, element: Element) -> np.dtype[Any]:
    """Keeps what the element leaves out: a byte order, or the bfloat16 that another package has given NumPy."""
    with contextlib.suppress(TypeError, ValueError):
        named: np.dtype[Any] = np.dtype(dtype)
        if element.per_item == 1 and name_of(named) == element.name:
            return named
    return element.storage


def _check_out(view: View, shape: tuple[int, ...], element: Element) -> None:
    if view.shape != shape:
        raise ValueError(f"out has shape {view.shape}, and the result {shape}")
    if view.type_name not in (element.array_type, name_of(element.storage)):
        raise TypeError(f"out holds {view.type_name}, and the result {element.array_type}; dtype= chooses that")
    if view.read_only:
        raise ValueError("out is read-only")
    if all(shape) and any(stride == 0 and size > 1 for stride, size in zip(view.strides, shape, strict=True)):
        raise ValueError("out is broadcast, so its items share their memory")
    if element.per_item > 1 and shape and shape[-1] > 1 and view.strides[-1] != 1:
        raise ValueError(f"for {element.name}, out must be contiguous along its last axis")


def _check_device(view: View, device: Any) -> None:
    on_cuda, ordinal = device_named(device)
    if device is not None and on_cuda != (view.stream is not None):
        raise ValueError(f"out is on {'the CPU' if on_cuda else 'a GPU'}, and device is {device!r}")
    if ordinal is not None and all(view.shape) and ordinal != view.ordinal():
        raise ValueError(f"out is on cuda:{view.ordinal()}, and device is {device!r}")
