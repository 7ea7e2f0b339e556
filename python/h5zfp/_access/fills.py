"""The values that a dataset, or an array's attributes, declare to mean "missing"."""

import contextlib
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from .header import named_missing

Attributes = Mapping[str, Any]


def in_type(value: Any, dtype: np.dtype[Any]) -> list[Any]:
    """Those numbers of an attribute or an option that cells of this type can equal, other than NaN and infinity."""
    found = []
    for item in np.ravel(value).tolist():
        with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
            number = float(item) if isinstance(item, str | bytes) else item
            cell = dtype.type(number)
            if np.isfinite(cell) and (dtype.kind == "f" or cell.item() == number):
                found.append(cell)
    return found


def fill_of(dataset: h5py.Dataset) -> list[Any]:
    """HDF5's fill value, unless it is 0, which is also its default."""
    is_set = dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    return [value for value in in_type(dataset.fillvalue, dataset.dtype) if value] if is_set else []


def numbers_in(attributes: Attributes, key: str, dtype: np.dtype[Any]) -> list[Any]:
    return in_type(attributes[key], dtype) if key in attributes else []


def declared_missing(attributes: Attributes, dtype: np.dtype[Any]) -> list[Any]:
    return numbers_in(attributes, "_FillValue", dtype) + numbers_in(attributes, "missing_value", dtype)


def filled_in(values: NDArray[Any], dataset: h5py.Dataset) -> NDArray[Any]:
    """The values, with a value that marks missing cells in the dataset for any that they mask."""
    if not np.ma.is_masked(values):
        return np.asarray(values)
    declared = [*fill_of(dataset), *declared_missing(dataset.attrs, dataset.dtype), *named_missing(dataset)]
    is_float = dataset.dtype.kind == "f"
    if not declared and not is_float:
        raise ValueError(f"the array masks some cells, and {dataset.name} has no fill value; create it with fillvalue=")
    is_nan = is_float and (not declared or np.isnan(dataset.fillvalue))
    # The fill value may not fit the array's own type.
    values = values.astype(np.promote_types(values.dtype, dataset.dtype), copy=False)
    return np.asarray(np.ma.filled(values, np.nan if is_nan else declared[0]))
