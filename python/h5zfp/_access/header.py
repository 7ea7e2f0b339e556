"""What a dataset's filter pipeline and its ZFP header say."""

from typing import Any

import h5py
import numpy as np
from h5py._objects import phil

from .._library import HDF5, check, ffi, lib
from .._zfp import FILTER_ID, LIMITS, OPTION_FLAGS

_MODES = {1: "rate", 2: "precision", 3: "accuracy", 4: "expert", 5: "reversible"}
_FILTERS = {1: "deflate", 2: "shuffle", 3: "fletcher32", 4: "szip", 5: "nbit", 6: "scaleoffset", FILTER_ID: "zfp"}


def filters_of(dataset: h5py.Dataset) -> dict[int, str]:
    """The pipeline in order, from each filter's id to its name."""
    creation = dataset.id.get_create_plist()
    steps = map(creation.get_filter, range(creation.get_nfilters()))
    return {id: _FILTERS.get(id) or name.decode(errors="replace") or f"filter {id}" for id, _, _, name in steps}


def mode_of(dataset: h5py.Dataset) -> tuple[str | None, dict[str, Any]]:
    """The name of the stored mode, and `Zfp`'s arguments for it and for the options that are on."""
    stored, flags = ffi.new("h5zfp_mode *"), ffi.new("unsigned *")
    with phil:
        check(lib.h5zfp_get_mode_in(HDF5, dataset.id.id, stored))
        check(lib.h5zfp_get_options_in(HDF5, dataset.id.id, flags))
    options = {name: True for name, flag in OPTION_FLAGS.items() if flags[0] & flag}
    match mode := _MODES.get(stored.mode):
        case None:
            return None, {}
        case "reversible":
            return mode, {mode: True}
        case "expert":
            return mode, {limit: getattr(stored, limit) for limit in LIMITS} | options
        case _:
            return mode, {mode: getattr(stored, mode)} | options


def named_missing(dataset: h5py.Dataset) -> list[Any]:
    """The missing values in the ZFP header, in the dataset's type."""
    found = ffi.new("h5zfp_cells *")
    with phil:
        check(lib.h5zfp_get_missing_in(HDF5, dataset.id.id, found))
    native = dataset.dtype.newbyteorder("=")
    return [np.array(cell, f"u{native.itemsize}").view(native)[()] for cell in found.cells[0 : found.count]]
