"""The `encoding=` argument of xarray's `to_netcdf`. xarray is imported only once that is asked for."""

import math
import posixpath
import warnings
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._access.fills import in_type
from .._advice.claims import claims_in
from .._advice.dask_borders import common_unit
from .._advice.layout import Layout
from .._advice.marks import listed_marks, own_mark
from .._advice.policy import NOT_NUMBERS, Scope, decide
from .._advice.slabs import Slab
from .._advice.storage import Mode, Storage
from .._advice.variable import Variable
from .._zfp import LIMITS, MODE_NUMBERS, Zfp

if TYPE_CHECKING:
    import xarray as xr

Encoding = dict[str, Any]

_MODE_ARGUMENTS = {"relative", *MODE_NUMBERS, *LIMITS}
# What we give takes the place of a variable's own encoding, so all that says what its values mean is carried over.
_MEANINGS = ("dtype", "_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned", "units", "calendar")
# Chunks of fewer cells would take more space in HDF5's index than they save.
_LEAST_CHUNK_CELLS = 64


def encoding(ds: "xr.Dataset | xr.DataArray | xr.DataTree", **arguments: Any) -> dict[Any, Encoding]:
    """The `encoding=` with which `ds.to_netcdf(path, engine="h5netcdf")` compresses the data, and keeps axes exact.

    It follows the rules of `h5zfp repack`, and reads or computes each gridded variable once for them. The filter has
    one bound for a whole variable, so where slices need unlike bounds, all get the finest.

    Args:
        ds: What will be saved.
        arguments: Those of `Zfp`, or `relative`, which is `accuracy` as a share of a variable's range. Each is one
            value, or a dictionary by variable. A variable's own mode outranks a general one, and the rules.

    Raises:
        ValueError: No mode is given, a name is unknown, or a variable with a mode of its own cannot be compressed.
    """
    import xarray as xr

    groups = groups_of(ds)
    decided = storages(groups, arguments, can_round=False)
    encodings = {path: _group_encoding(group, decided[path]) for path, group in groups.items()}
    return encodings if isinstance(ds, xr.DataTree) else encodings["/"]


def groups_of(ds: "xr.Dataset | xr.DataArray | xr.DataTree") -> dict[str, "xr.Dataset"]:
    """Each group that will be saved, by its path."""
    import xarray as xr
    from xarray.backends.api import DATAARRAY_VARIABLE

    if isinstance(ds, xr.DataArray):
        is_renamed = ds.name is None or ds.name in ds.coords or ds.name in ds.dims
        ds = ds.to_dataset(name=DATAARRAY_VARIABLE if is_renamed else ds.name)
    if isinstance(ds, xr.DataTree):
        return {node.path: node.to_dataset(inherit=False) for node in ds.subtree}
    if isinstance(ds, xr.Dataset):
        return {"/": ds}
    raise TypeError(f"ds is a {type(ds).__name__}, and not an xarray Dataset, DataArray or DataTree")


def storages(
    groups: Mapping[str, "xr.Dataset"], arguments: Mapping[str, Any], *, can_round: bool
) -> dict[str, dict[Hashable, Storage | str]]:
    """What `decide` says of each variable's stored form, by group and name, for the arguments of `encoding`.

    A caller that `can_round` rounds every variable that has a bound, and chooses the chunks itself.
    """
    request, marks = _Request(arguments, groups), _marks(groups)
    decided: dict[str, dict[Hashable, Storage | str]] = {path: {} for path in groups}
    for path, group in groups.items():
        for name, variable in group.variables.items():
            mode, scope = request.of(path, name)
            storage: Storage | str = "it has no mode"
            try:
                if _MODE_ARGUMENTS & mode.keys():
                    _check_mode(mode)
                    storage = _storage(name, variable, mode, marks[path, name], scope, can_round)
                # A mode of "reversible" is met by leaving a variable alone.
                if isinstance(storage, str) and scope == Scope.OWN and "reversible" not in mode:
                    raise ValueError(storage)
            except ValueError as error:
                raise ValueError(f"{name!r} cannot be compressed: {error}") from error
            decided[path][name] = storage
    return decided


class _Request:
    """The arguments, sorted into those for all variables and those for some."""

    def __init__(self, arguments: Mapping[str, Any], groups: Mapping[str, "xr.Dataset"]) -> None:
        self._by_name = {key: value for key, value in arguments.items() if isinstance(value, Mapping)}
        self._general = _given({key: value for key, value in arguments.items() if key not in self._by_name})
        if _MODE_ARGUMENTS & self._general.keys():
            _check_mode(self._general)
        elif not _MODE_ARGUMENTS & self._by_name.keys():
            raise ValueError("encoding needs a mode, such as accuracy=0.01, relative=1e-4 or reversible=True")
        known = {key for path, group in groups.items() for name in group.variables for key in _keys_of(path, name)}
        for argument, values in self._by_name.items():
            if unknown := [name for name in values if name not in known]:
                raise ValueError(f"{argument} names {unknown[0]!r}, and there is no such variable")

    def of(self, path: str, name: Hashable) -> tuple[dict[str, Any], Scope]:
        """A variable's arguments, and how its mode names it."""
        keys = _keys_of(path, name)
        own = _given({word: values[key] for word, values in self._by_name.items() for key in keys if key in values})
        is_named, general = bool(_MODE_ARGUMENTS & own.keys()), self._general
        if is_named and _MODE_ARGUMENTS & general.keys():
            # An option that came with the general mode may have no meaning beside this one.
            options = {key: value for key, value in general.items() if key not in _MODE_ARGUMENTS}
            general = {key: value for key, value in options.items() if _is_valid({key: value} | own)}
        return general | own, Scope.OWN if is_named else Scope.ALL


def _keys_of(path: str, name: Hashable) -> list[Hashable]:
    """The ways to name a variable. A later one outranks an earlier."""
    whole = posixpath.join(path, str(name))
    return [name, whole.lstrip("/"), whole]


def _given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if value is not None and (value or key != "reversible")}


def _check_mode(arguments: Mode) -> None:
    """Raises what `Zfp` would, even if the rules leave every variable exact."""
    mode = dict(arguments)
    if "relative" in mode:
        if others := _MODE_ARGUMENTS & mode.keys() - {"relative"}:
            raise ValueError(f"encoding takes one mode, and these conflict: relative, {', '.join(sorted(others))}")
        if not 0 <= mode["relative"] < 1:
            raise ValueError(f"relative is {mode['relative']}; give a share of the range, from 0 to below 1")
        mode["accuracy"] = mode.pop("relative")
    Zfp(**mode)


def _is_valid(arguments: Mode) -> bool:
    try:
        _check_mode(arguments)
    except ValueError:
        return False
    return True


def _marks(groups: Mapping[str, "xr.Dataset"]) -> dict[tuple[str, Hashable], str | None]:
    """What marks each variable as no data. A variable may name its coordinates in another group."""
    paths = {
        posixpath.join(path, str(name)): (path, name) for path, group in groups.items() for name in group.variables
    }
    objects = [(path, group.attrs) for path, group in groups.items()]
    objects += [(path, groups[path][name].encoding | groups[path][name].attrs) for path, name in paths.values()]
    listed = listed_marks(objects, lambda whole: whole if whole in paths else None)
    marks: dict[tuple[str, Hashable], str | None] = {}
    for whole, (path, name) in paths.items():
        group = groups[path]
        own = "a coordinate" if name in group.coords else own_mark(whole, group.variables[name].attrs, group.attrs)
        marks[path, name] = listed.get(whole) or own
    return marks


def _group_encoding(group: "xr.Dataset", decided: Mapping[Hashable, Storage | str]) -> dict[Any, Encoding]:
    from xarray.conventions import CF_RELATED_DATA

    encodings = {}
    for name, storage in decided.items():
        own = group.variables[name].encoding
        kept = {key: own[key] for key in (*_MEANINGS, *CF_RELATED_DATA) if key in own}
        if isinstance(storage, Storage):
            encodings[name] = kept | {**storage.compression, "chunksizes": storage.chunks}
        elif own.get("compression") == "unknown":
            # That is what h5netcdf's engine reports for ZFP, and it cannot be saved.
            encodings[name] = kept | ({"fletcher32": True} if own.get("fletcher32") else {})
    return encodings


def _storage(
    name: Hashable, variable: "xr.Variable", arguments: Mode, mark: str | None, scope: Scope, can_round: bool
) -> Storage | str:
    if variable.dtype.kind not in "fiu":
        return NOT_NUMBERS
    stored, mode = _Stored(name, variable), dict(arguments)
    missing = in_type(mode.pop("missing", []), stored.dtype)
    if "accuracy" in mode:
        # The bound is in the units that the user sees.
        mode["accuracy"] /= abs(float(variable.encoding.get("scale_factor") or 1))
    if can_round:
        mode["quantize"] = True
    # h5netcdf makes this HDF5's fill value.
    fill = [value for value in np.ravel(stored.attributes.get("_FillValue", [])).astype(stored.dtype) if value]
    unit = common_unit(variable.chunks) if variable.chunks and variable.size and not can_round else None
    is_splintered = unit is not None and math.prod(unit) < min(_LEAST_CHUNK_CELLS, variable.size)
    layout = Layout(unit=None if is_splintered else unit)
    storage = decide(Variable(stored, stored.attributes, fill, missing, mark), mode, scope, layout, can_round=can_round)
    if isinstance(storage, str):
        is_packed = storage == NOT_NUMBERS and stored.dtype != variable.dtype
        return f"its encoding packs it as {stored.dtype.name}; call drop_encoding() first" if is_packed else storage

    reason = None
    if is_splintered:
        reason = "its Dask chunks are too small or too uneven to be made of whole stored chunks; rechunk it"
    elif storage.is_lossy and (claims := claims_in(variable.attrs)):
        reason = f"its attribute {claims[0]} would become false; delete that first"
    if reason and scope != Scope.OWN:
        warnings.warn(f"{name!r} is not compressed: {reason}", stacklevel=4)
    if scope != Scope.OWN and storage.expected_bytes > variable.size * stored.dtype.itemsize:
        return "ZFP would make it larger"
    return reason or storage


class _Stored:
    """A variable's values as `to_netcdf` will store them, filled and packed. It has what `decide` needs of an array."""

    def __init__(self, name: Hashable, variable: "xr.Variable") -> None:
        self._name, self._variable, self.shape = name, variable, variable.shape
        empty = self._encoded((slice(0),) * variable.ndim)
        self.dtype, self.attributes = empty.dtype, empty.attrs
        preferred = variable.encoding.get("preferred_chunks", {})
        # Slabs are made of these, so that each chunk is computed or decoded once.
        self.chunksize = tuple(
            max(1, *variable.chunksizes.get(dimension, [preferred.get(dimension, 1)])) for dimension in variable.dims
        )

    def __getitem__(self, slab: Slab) -> NDArray[Any]:
        return self._encoded(slab).to_numpy()

    def _encoded(self, slab: Slab) -> "xr.Variable":
        from xarray.conventions import encode_cf_variable

        return encode_cf_variable(self._variable[slab], name=self._name)
