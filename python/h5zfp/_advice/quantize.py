"""The public form of the rounding, for arrays that are stored some other way."""

import functools
import math
import operator
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._access.fills import Attributes, in_type
from .bounds import spans_of
from .marks import listed_marks, own_mark
from .meaning import Meaning
from .rounding import rounded
from .slabs import part_of, parts_of
from .survey import Survey


def quantize(array: Any, *, accuracy: Any = None, relative: Any = None, axis: Any = None, missing: Any = None) -> Any:
    """Rounds floats as `Zfp(accuracy=..., quantize=True)` does. Store the result with `Zfp(reversible=True)`.

    Each value goes to the nearest multiple of the largest power of two that is at most twice its bound. Missing cells
    stay as they are, and no other cell becomes missing. Integers are not changed.

    Args:
        array: A NumPy, Dask or xarray array, or an xarray `Dataset`, whose data variables are rounded. The result is of
            the same kind. xarray's attributes and encoding give the missing values and the valid range.
        accuracy: The largest absolute error: one number, or one for each index along `axis`. For a `Dataset` it may be
            a dictionary by variable.
        relative: The same as a share of the range, which is each index's own along `axis`. Missing cells, and values
            that stand far apart from the rest, are no part of a range.
        axis: The axis whose indices have bounds of their own, or for xarray the name of its dimension.
        missing: Values that mark missing cells, beside NaN and the infinities.
    """
    if (accuracy is None) == (relative is None):
        raise ValueError("quantize takes one bound: accuracy or relative")
    bound = {"accuracy": accuracy} if relative is None else {"relative": relative}
    xarray = sys.modules.get("xarray")
    if xarray and isinstance(array, xarray.Dataset):
        return _of_dataset(array, bound, axis, missing)
    if xarray and isinstance(array, xarray.DataArray | xarray.Variable):
        return _of_variable(array, bound, axis, missing)
    return _of_array(array, {}, bound, axis, missing)


def _of_dataset(ds: Any, bound: dict[str, Any], dimension: Any, missing: Any) -> Any:
    [(kind, bounds)] = bound.items()
    if dimension is not None and dimension not in ds.dims:
        raise ValueError(f"for a Dataset, axis names one of its dimensions {list(ds.dims)}, and not {dimension!r}")
    if not isinstance(bounds, Mapping):
        listed = listed_marks((("/", one.encoding | one.attrs) for one in ds.variables.values()), lambda path: path)
        marks = {name: listed.get(f"/{name}") or own_mark(str(name), ds[name].attrs, {}) for name in ds.data_vars}
        bounds = {name: bounds for name, mark in marks.items() if not mark}
    if unknown := [name for name in bounds if name not in ds.variables]:
        raise ValueError(f"{kind} names {unknown[0]!r}, and there is no such variable")
    changed = {
        name: _of_variable(ds[name].variable, {kind: own}, dimension if dimension in ds[name].dims else None, missing)
        for name, own in bounds.items()
        if ds[name].dtype.kind == "f"
    }
    return ds.assign(changed)


def _of_variable(variable: Any, bound: dict[str, Any], axis: Any, missing: Any) -> Any:
    if axis is not None and not isinstance(axis, int | np.integer):
        axis = variable.get_axis_num(axis)
    # These describe the stored numbers, which are not the values of a packed variable.
    is_packed = "scale_factor" in variable.encoding or "add_offset" in variable.encoding
    attributes = {} if is_packed else variable.encoding | variable.attrs
    return variable.copy(deep=False, data=_of_array(variable.data, attributes, bound, axis, missing))


def _of_array(array: Any, attributes: Attributes, bound: dict[str, Any], axis: Any, missing: Any) -> Any:
    array = array if hasattr(array, "map_blocks") else np.asanyarray(array)
    if array.dtype.kind in "iub":
        return array.copy()
    if array.dtype.kind != "f" or array.dtype.itemsize not in (4, 8):
        raise TypeError(f"the array holds {array.dtype.name}, and quantize takes float32 and float64")
    if axis is not None and not -array.ndim <= operator.index(axis) < array.ndim:
        raise ValueError(f"the array has {array.ndim} axes, and so no axis {axis}")
    axis = None if axis is None else axis % array.ndim
    meaning = Meaning.of(attributes, array.dtype, in_type([] if missing is None else missing, array.dtype))
    return rounded_array(array, _bounds(array, meaning, bound, axis), meaning)


def rounded_array(array: Any, bounds: NDArray[Any], meaning: Meaning) -> Any:
    """`rounded` for a NumPy array, which may be masked, or for a Dask array, which stays lazy."""
    if hasattr(array, "map_blocks"):
        round_block = functools.partial(_rounded_block, bounds=bounds, meaning=meaning)
        return array.map_blocks(round_block, dtype=array.dtype, meta=array._meta)
    return _rounded_where_unmasked(array, bounds, meaning)


def _bounds(array: Any, meaning: Meaning, bound: dict[str, Any], axis: int | None) -> NDArray[Any]:
    """The largest errors, which broadcast to the array."""
    [(kind, given)] = bound.items()
    bounds, count = np.asarray(given, np.float64), 1 if axis is None else array.shape[axis]
    if bounds.shape not in [(), (count,)]:
        cure = "give one number, or name an axis" if axis is None else f"axis {axis} has {count} indices"
        raise ValueError(f"{kind} has shape {bounds.shape}; {cure}")
    if not np.all((bounds >= 0) & (bounds < (1 if kind == "relative" else math.inf))):
        wanted = "a share of the range, from 0 to below 1" if kind == "relative" else "a finite number, 0 or more"
        raise ValueError(f"{kind} is {given}; give {wanted}")
    bounds = np.broadcast_to(bounds, count).reshape([count if at == axis else 1 for at in range(array.ndim)])
    if kind == "accuracy":
        return bounds
    if not (array.ndim and array.size):
        return np.zeros_like(bounds)
    cut = () if axis is None else (axis,)
    survey = Survey(array.shape, meaning, [cut], parts_of(array))
    relative: NDArray[Any] = bounds * np.nan_to_num(spans_of(survey, survey.tables[cut]))
    return relative


def _rounded_block(block: NDArray[Any], *, bounds: NDArray[Any], meaning: Meaning, block_info: Any = None) -> Any:
    """Dask tells a function with the argument `block_info` where its block lies."""
    slab = tuple(slice(*ends) for ends in block_info[0]["array-location"])
    return _rounded_where_unmasked(block, part_of(bounds, slab), meaning)


def _rounded_where_unmasked(values: NDArray[Any], bounds: NDArray[Any], meaning: Meaning) -> NDArray[Any]:
    result = rounded(np.ma.getdata(values), bounds, meaning)
    if not np.ma.isMaskedArray(values):
        return result
    masked = values.copy()
    np.copyto(masked.data, result, where=~np.ma.getmaskarray(values))
    return masked
