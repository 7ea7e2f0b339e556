"""The rounding of quantized accuracy, for arrays that are stored some other way."""

import functools
import math
import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._access.fills import Attributes, declared_missing, in_type
from .._arrays.elements import element_named
from .._library import check, ffi, lib
from .axes import axis_mark, coordinates_named
from .missing import Range, share_of, valid_range, value_range

# A cell that would leave or enter the valid range tries so many finer grids, and then stays as it is.
_FINER_GRIDS = 6


def quantize(array: Any, *, accuracy: Any = None, relative: Any = None, axis: Any = None, missing: Any = None) -> Any:
    """Rounds floats as `Zfp(accuracy=..., quantize=True)` does. Store the result with `Zfp(reversible=True)`.

    Each value goes to the nearest multiple of the largest power of two that is at most twice its bound. Missing cells
    stay as they are, and no other cell becomes missing. Integers are not changed.

    Args:
        array: A NumPy, Dask or xarray array, or an xarray `Dataset`, whose data variables are rounded. The result is of
            the same kind. xarray's attributes and encoding give the missing values and the valid range.
        accuracy: The largest absolute error: one number, or one for each index along `axis`. For a `Dataset` it may be
            a dictionary by variable.
        relative: The same as a share of the range, which is each index's own along `axis`.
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
        named = {name for one in ds.variables.values() for name in coordinates_named(one.encoding | one.attrs)}
        is_data = [name not in named and not axis_mark(str(name), ds[name].attrs, {}) for name in ds.data_vars]
        bounds = {name: bounds for name, is_one in zip(ds.data_vars, is_data, strict=True) if is_one}
    if unknown := [name for name in bounds if name not in ds.variables]:
        raise ValueError(f"{kind} names {unknown[0]!r}, and there is no such variable")
    rounded = {
        name: _of_variable(ds[name].variable, {kind: own}, dimension if dimension in ds[name].dims else None, missing)
        for name, own in bounds.items()
        if ds[name].dtype.kind == "f"
    }
    return ds.assign(rounded)


def _of_variable(variable: Any, bound: dict[str, Any], axis: Any, missing: Any) -> Any:
    if axis is not None and not isinstance(axis, int | np.integer):
        axis = variable.get_axis_num(axis)
    # These describe the stored numbers, which are not the values of a packed variable.
    is_packed = "scale_factor" in variable.encoding or "add_offset" in variable.encoding
    attributes = {} if is_packed else variable.encoding | variable.attrs
    return variable.copy(deep=False, data=_of_array(variable.data, attributes, bound, axis, missing))


def _of_array(array: Any, attributes: Attributes, bound: dict[str, Any], axis: Any, missing: Any) -> Any:
    is_lazy = hasattr(array, "map_blocks")
    array = array if is_lazy else np.asanyarray(array)
    if array.dtype.kind in "iub":
        return array.copy()
    if array.dtype.kind != "f" or array.dtype.itemsize not in (4, 8):
        raise TypeError(f"the array holds {array.dtype.name}, and quantize takes float32 and float64")
    if axis is not None and not -array.ndim <= operator.index(axis) < array.ndim:
        raise ValueError(f"the array has {array.ndim} axes, and so no axis {axis}")
    axis = None if axis is None else axis % array.ndim
    named = in_type([] if missing is None else missing, array.dtype)
    tolerances = _tolerances(array, attributes, bound, axis, named)
    rules: dict[str, Any] = {
        "missing": [*named, *declared_missing(attributes, array.dtype)],
        "valid": valid_range(attributes, array.dtype),
    }
    if is_lazy:
        round_block = functools.partial(_rounded_block, tolerances=tolerances, axis=axis, rules=rules)
        return array.map_blocks(round_block, dtype=array.dtype, meta=array._meta)
    return rounded(array, tolerances, axis, **rules)


def _tolerances(
    array: Any, attributes: Attributes, bound: dict[str, Any], axis: int | None, missing: list[Any]
) -> NDArray[np.float64]:
    """One for each index along the axis, or just one if there is no axis."""
    [(kind, given)] = bound.items()
    bounds, count = np.asarray(given, np.float64), 1 if axis is None else array.shape[axis]
    if bounds.shape not in [(), (count,)]:
        cure = "give one number, or name an axis" if axis is None else f"axis {axis} has {count} indices"
        raise ValueError(f"{kind} has shape {bounds.shape}; {cure}")
    if not np.all((bounds >= 0) & (bounds < (1 if kind == "relative" else math.inf))):
        wanted = "a share of the range, from 0 to below 1" if kind == "relative" else "a finite number, 0 or more"
        raise ValueError(f"{kind} is {given}; give {wanted}")
    bounds = np.broadcast_to(bounds, count)
    if kind == "accuracy":
        return bounds
    values: Any = np.ma.filled(array, np.nan) if np.ma.isMaskedArray(array) else array
    parts = [values] if axis is None else (values[(*[slice(None)] * axis, index, ...)] for index in range(count))
    ranges = (value_range(part, attributes, missing) for part in parts)
    return np.array([share_of(share, found) if found else 0 for share, found in zip(bounds, ranges, strict=True)])


def _rounded_block(
    block: NDArray[Any], *, tolerances: NDArray[Any], axis: int | None, rules: dict[str, Any], block_info: Any = None
) -> NDArray[Any]:
    """Dask tells a function with the argument `block_info` where its block lies."""
    own = tolerances if axis is None else tolerances[slice(*block_info[0]["array-location"][axis])]
    return rounded(block, own, axis, **rules)


def rounded(
    values: NDArray[Any], tolerances: Any, axis: int | None, missing: Sequence[Any] = (), valid: Range | None = None
) -> NDArray[Any]:
    """A copy of float32 or float64 values, rounded to within a tolerance for each index along `axis`, or one for all.

    The same cells are `missing`, masked, and outside the `valid` range, before and after.
    """
    original = np.ma.getdata(values)
    result = np.array(original, original.dtype.newbyteorder("="), order="C")
    if result.size:
        run = result.size if axis is None else math.prod(result.shape[axis + 1 :])
        lists = [np.array(numbers, np.float64).ravel().tolist() for numbers in (tolerances, missing)]
        cells, code = ffi.from_buffer(result.reshape(-1)), element_named(result.dtype).code
        check(lib.h5zfp_quantize(code, cells, result.size, run, lists[0], len(lists[0]), lists[1], len(lists[1])))
        if valid:
            shape = [-1 if at == axis else 1 for at in range(result.ndim)]
            _keep_validity(original, result, np.reshape(tolerances, shape), missing, valid)
    result = result.astype(original.dtype, copy=False)
    if not np.ma.isMaskedArray(values):
        return result
    masked = values.copy()
    np.copyto(masked.data, result, where=~np.ma.getmaskarray(values))
    return masked


def _keep_validity(
    original: NDArray[Any], result: NDArray[Any], tolerances: NDArray[Any], missing: Sequence[Any], valid: Range
) -> None:
    """Moves each cell that rounding has taken across a limit back towards its original: by a quarter of a step, or
    three eighths, and so on. Such a point rounds to the same multiple, and so comes to the same place a second time.
    """

    def is_valid(values: NDArray[Any]) -> NDArray[np.bool_]:
        return (values >= valid[0]) & (values <= valid[1])

    crossed = is_valid(original) != is_valid(result)
    wanted, multiples = original[crossed], result[crossed]
    half_steps = np.ldexp(0.5, np.frexp(np.broadcast_to(tolerances, result.shape)[crossed])[1])
    mended = wanted.copy()
    for halvings in range(_FINER_GRIDS, 0, -1):
        points = (multiples + np.sign(wanted - multiples) * half_steps * (1 - 0.5**halvings)).astype(result.dtype)
        is_near = np.abs(points - multiples) < half_steps
        mended = np.where(is_near & (is_valid(points) == is_valid(wanted)) & ~np.isin(points, missing), points, mended)
    result[crossed] = mended
