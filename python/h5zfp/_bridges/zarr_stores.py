"""Writes xarray's objects to Zarr within a bound. xarray and Zarr are imported only once that is asked for."""

import contextlib
import posixpath
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._advice.dask_borders import common_unit
from .._advice.policy import ALL_MISSING, CONSTANT
from .._advice.quantize import rounded_array
from .._advice.slabs import Shape
from .._advice.storage import Storage
from .._advice.zarr_chunks import suits_zfp, zarr_chunks
from .._zfp import LIMITS
from .xarray_encoding import Encoding, groups_of, storages

if TYPE_CHECKING:
    import xarray as xr

_OUR_ARGUMENTS = ("accuracy", "relative", "reversible", "missing", "keep_sign", "quantize")
_NEED_THE_TRANSFORM = ("rate", "precision", *LIMITS, "tight")
_MODES_THAT_KEEP_ARRAYS = ("a", "a-", "r+")
# xarray hands these on from the store that a variable was read from, and some are lossy.
_CODECS = ("serializer", "filters", "compressors", "compressor")
_REVERSIBLE = {"name": "zfp", "configuration": {"mode": "reversible"}}
_BLOSC = {"name": "blosc", "configuration": {"cname": "zstd", "clevel": 5, "shuffle": "shuffle"}}
_CHECKSUM = {"name": "crc32c"}


def to_zarr(ds: "xr.Dataset | xr.DataArray | xr.DataTree", store: Any, **arguments: Any) -> Any:
    """Does what `ds.to_zarr(store)` does, but rounds the data to within a bound, and compresses it losslessly.

    The rules of `encoding` say which variables stay exact. The others are stored with Zarr's registered codec `zfp` in
    reversible mode, and a checksum. Blosc takes the place of `zfp` where the chunks cannot be made of its blocks: in an
    array of more than 4 axes, or one with a very short axis. The store has no tolerance, so give the bound for each
    append or region too. Each variable is read or computed once for the rules, and once to be written.

    Args:
        ds: What to save. It is not changed.
        store: Anything that xarray takes for a store.
        arguments: `accuracy`, `relative` or `reversible`, and `missing`, as for `encoding`. All others go to xarray's
            `to_zarr`, such as `mode`, `append_dim`, `region`, `compute` and `encoding`.

    Returns:
        What xarray's `to_zarr` returns.

    Raises:
        ValueError: `encoding` would refuse the arguments, or they ask for what rounding cannot give.
    """
    _check_arguments(arguments)
    ours = {key: arguments.pop(key) for key in (*_OUR_ARGUMENTS, *_NEED_THE_TRANSFORM) if key in arguments}
    groups = {path: group.copy() for path, group in groups_of(ds).items()}
    given = _by_group(ds, arguments.pop("encoding", None) or {})
    present = {path: _stored_variables(store, path, arguments) for path in groups}
    for path, group in groups.items():
        for name, variable in group.variables.items():
            _settle_encoding(variable, given.get(path, {}).get(name), present[path].get(name))

    # With compute=False, others may go on to write each of Dask's chunks as a region, all at once.
    is_template = not arguments.get("compute", True)
    for path, decided in storages(groups, ours, can_round=True).items():
        for name, storage in decided.items():
            variable, is_new = groups[path].variables[name], name not in present[path]
            if isinstance(storage, Storage) and storage.is_lossy:
                _round(name, variable, storage, is_new)
            # A blank variable is likely to be given its values by later writes.
            if is_new and (isinstance(storage, Storage) or storage in (ALL_MISSING, CONSTANT)):
                variable.encoding |= _layout(variable, given.get(path, {}).get(name, {}), is_template)
    return _save(ds, groups, given, store, {"align_chunks": True} | arguments)


def _check_arguments(arguments: Mapping[str, Any]) -> None:
    refused = [key for key in _NEED_THE_TRANSFORM if arguments.get(key) not in (None, False)]
    if refused or arguments.get("quantize") is False:
        what = refused[0] if refused else "quantize=False"
        raise ValueError(f"to_zarr rounds values to a grid, and so cannot take {what}; give accuracy or relative")
    if arguments.get("zarr_format") == 2:
        raise ValueError("to_zarr needs Zarr's format 3, since format 2 has no codec zfp")


def _by_group(ds: Any, encoding: Mapping[Any, Any]) -> Mapping[str, Mapping[Hashable, Encoding]]:
    import xarray as xr

    return encoding if isinstance(ds, xr.DataTree) else {"/": encoding}


def _stored_variables(store: Any, path: str, arguments: Mapping[str, Any]) -> Mapping[Hashable, "xr.Variable"]:
    """The variables of a group that this write will add to."""
    import xarray as xr

    adds = arguments.get("append_dim") is not None or arguments.get("region") is not None
    if adds or arguments.get("mode") in _MODES_THAT_KEEP_ARRAYS:
        group = posixpath.join(arguments.get("group") or "", path.lstrip("/")).strip("/")
        with contextlib.suppress(FileNotFoundError):
            stored: xr.Dataset = xr.open_zarr(
                store,
                group or None,
                chunks=None,
                consolidated=False,
                decode_times=False,
                decode_timedelta=False,
                storage_options=arguments.get("storage_options"),
            )
            return stored.variables
    return {}


def _settle_encoding(variable: "xr.Variable", given: Encoding | None, stored: "xr.Variable | None") -> None:
    """Gives a variable the encoding that xarray will really use, since the rules judge its stored form."""
    if stored is not None:
        variable.encoding = dict(stored.encoding)
        variable.attrs = stored.attrs | variable.attrs
    elif given is not None:
        variable.encoding = dict(given)
    else:
        variable.encoding = {key: value for key, value in variable.encoding.items() if key not in _CODECS}


def _round(name: Hashable, variable: "xr.Variable", storage: Storage, is_new: bool) -> None:
    from xarray.conventions import encode_cf_variable

    assert storage.bounds is not None
    _check_exact_codecs(name, variable.encoding)
    if "scale_factor" in variable.encoding or "add_offset" in variable.encoding:
        # The grid is in packed units. xarray packs again what is added to an array, which would leave the grid.
        if not is_new:
            return
        packed = encode_cf_variable(variable, name=name)
        variable.data, variable.attrs, variable.encoding = packed.data, packed.attrs, packed.encoding
    values = variable.data.astype(variable.encoding.get("dtype", variable.dtype), copy=False)
    variable.data = rounded_array(values, storage.bounds, storage.meaning)


def _check_exact_codecs(name: Hashable, encoding: Encoding) -> None:
    """These come from the argument `encoding`, or from an array that something else has made."""
    serializer = encoding.get("serializer") or {"name": "bytes"}
    described = serializer.to_dict() if hasattr(serializer, "to_dict") else serializer
    if encoding.get("filters") or not (described in (_REVERSIBLE, "auto") or described["name"] == "bytes"):
        raise ValueError(f"{name!r} has a serializer or filters that may add error; save it anew, without them")


def _layout(variable: "xr.Variable", given: Encoding, is_template: bool) -> Encoding:
    """The chunks and the codecs of a new array, as far as they are not `given`."""
    itemsize = np.dtype(variable.encoding.get("dtype", variable.dtype)).itemsize
    unit = common_unit(variable.chunks) if variable.chunks and is_template else None
    if given.get("shards"):
        unit = _sides(given["shards"], variable)
    chunks = _sides(given["chunks"], variable) if given.get("chunks") else zarr_chunks(variable.shape, itemsize, unit)
    # Libraries differ on what zfp does with the top bit of an unsigned integer.
    if suits_zfp(variable.shape, chunks) and variable.dtype.kind != "u":
        codecs = {"serializer": _REVERSIBLE, "compressors": [_CHECKSUM]}
    else:
        codecs = {"compressors": [_BLOSC, _CHECKSUM]}
    chosen = {"chunks": chunks, "shards": None} | codecs
    return {key: value for key, value in chosen.items() if key not in given}


def _sides(sides: Any, variable: "xr.Variable") -> Shape:
    """xarray takes one number for all axes."""
    return tuple(np.broadcast_to(sides, variable.ndim).tolist())


def _save(
    ds: Any, groups: Mapping[str, "xr.Dataset"], given: Mapping[str, Any], store: Any, arguments: dict[str, Any]
) -> Any:
    """Saves the groups as the kind of object that `ds` is. xarray checks the encodings that were `given`."""
    import xarray as xr

    encoding = {path: {name: groups[path].variables[name].encoding for name in given[path]} for path in given}
    if isinstance(ds, xr.DataTree):
        return xr.DataTree.from_dict(groups, name=ds.name).to_zarr(store, encoding=encoding, **arguments)
    whole: Any = groups["/"]
    if isinstance(ds, xr.DataArray):
        [array] = whole.data_vars.values()
        whole = array.rename(ds.name)
    return whole.to_zarr(store, encoding=encoding["/"], **arguments)
