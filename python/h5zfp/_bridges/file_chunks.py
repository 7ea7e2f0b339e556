"""Where the chunks of a netCDF-4 or HDF5 file lie, and which of Zarr's codecs decode them.

h5netcdf gives the names, dimensions and attributes, as it does for xarray. kerchunk's and VirtualiZarr's own parsers
have no way to add a filter, and trust HDF5's list of chunks even where it is wrong.
"""

import dataclasses
import math
import posixpath
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil

from .._library import HDF5, check, ffi, lib
from .._zfp import FILTER_ID

Place = tuple[int, int]
"""An offset in the file, and a size."""

# These codecs of numcodecs find what else they need in each chunk.
_CODEC_IDS = {
    h5py.h5z.FILTER_DEFLATE: "zlib",
    h5py.h5z.FILTER_FLETCHER32: "fletcher32",
    307: "bz2",
    32001: "blosc",
    32015: "zstd",
}
# netCDF stores a variable under this prefix if it has the name of a dimension, and is not its coordinate.
_NOT_A_COORDINATE = "_nc4_non_coord_"
_MOST_COPIED_BYTES = 4 << 20


@dataclasses.dataclass(frozen=True)
class Array:
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    attributes: dict[str, Any]
    """As JSON takes them, and without `_FillValue`."""
    missing: Any
    """The attribute `_FillValue`, or None."""
    fill: Any
    """What unwritten cells read as."""
    sides: tuple[int, ...] = ()
    codecs: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    """In the order in which they encode, as numcodecs configures them."""
    chunks: Mapping[str, Place | bytes] = dataclasses.field(default_factory=dict)
    """By their keys in Zarr's format 2. Values that no reference can lead to are copied, as one chunk."""

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(math.ceil(size / side) for size, side in zip(self.shape, self.sides, strict=True))


@dataclasses.dataclass(frozen=True)
class Group:
    attributes: dict[str, Any]
    arrays: dict[str, Array]
    groups: dict[str, "Group"]

    def subtree(self, prefix: str = "") -> Iterator[tuple[str, "Group"]]:
        """Each group, with the start of its keys."""
        yield prefix, self
        for name, group in self.groups.items():
            yield from group.subtree(f"{prefix}{name}/")


class _UnreachableError(Exception):
    """No reference can lead to a dataset's values."""


def list_file(file: h5py.File, group: str | None, drop_variables: str | Collection[str]) -> Group:
    """Describes a group and all below it, but for the variables that have one of these names or paths."""
    import h5netcdf

    dropped = {drop_variables} if isinstance(drop_variables, str) else set(drop_variables)
    with h5netcdf.File(file, "r", phony_dims="sort", decode_vlen_strings=True) as netcdf:
        path = (group or "").strip("/")
        if path and not isinstance(file.get(path), h5py.Group):
            raise ValueError(f"the file has no group {group!r}")
        return _group(netcdf[path] if path else netcdf, file, dropped)


def _group(group: Any, file: h5py.File, dropped: set[str]) -> Group:
    arrays = {}
    for name, variable in group.variables.items():
        path, hidden = (posixpath.join(group.name, prefix + name) for prefix in ("", _NOT_A_COORDINATE))
        if not dropped & {name, path, path.lstrip("/")}:
            arrays[name] = _array(variable, file[hidden if hidden in file else path], file)
    groups = {name: _group(child, file, dropped) for name, child in group.groups.items()}
    return Group(_as_json(group.attrs), arrays, groups)


def _array(variable: Any, dataset: h5py.Dataset, file: h5py.File) -> Array:
    is_text = dataset.dtype.kind == "O" and h5py.check_string_dtype(dataset.dtype) is not None
    if dataset.dtype.kind not in "fiubcS" and not is_text:
        raise ValueError(f"{variable.name} holds neither numbers nor strings; drop that variable")
    attributes = dict(variable.attrs)
    missing = attributes.pop("_FillValue", None)
    array = Array(
        dimensions=tuple(variable.dimensions),
        shape=tuple(map(int, variable.shape)),
        dtype=np.dtypes.StringDType() if is_text else np.dtype(dataset.dtype.str),
        attributes=_as_json(attributes),
        missing=None if missing is None or dataset.dtype.kind in "OS" else np.ravel(missing).astype(dataset.dtype)[0],
        fill="" if is_text else dataset.fillvalue,
    )
    try:
        if is_text or dataset.file != file:
            raise _UnreachableError("its values lie apart from it")
        return _chunked(array, dataset) if dataset.chunks else _contiguous(array, dataset)
    except _UnreachableError as error:
        if dataset.nbytes > _MOST_COPIED_BYTES:
            cure = "copy the file with h5repack, or drop that variable"
            raise ValueError(f"no reference can lead to {variable.name}, since {error}; {cure}") from None
        return _copied(array, variable)


def _chunked(array: Array, dataset: h5py.Dataset) -> Array:
    is_true = ffi.new("bool *")
    with phil:
        check(lib.h5zfp_has_true_listing_in(HDF5, dataset.id.id, is_true))
    if not is_true[0]:
        raise _UnreachableError("HDF5 does not list such chunks truly")
    stored: list[Any] = []
    dataset.id.chunk_iter(stored.append)
    masks = {chunk.filter_mask for chunk in stored} or {0}
    if len(masks) > 1:
        raise _UnreachableError("some of its chunks have skipped a filter")
    skipped, creation = masks.pop(), dataset.id.get_create_plist()
    filters = [creation.get_filter(at) for at in range(creation.get_nfilters()) if not skipped >> at & 1]
    codecs = [_codec(number, words) for number, _, words, _ in filters] if stored else []
    chunks = {_key(chunk.chunk_offset, dataset.chunks): (chunk.byte_offset, chunk.size) for chunk in stored}
    return dataclasses.replace(array, sides=dataset.chunks, codecs=codecs, chunks=chunks)


def _codec(number: int, words: tuple[int, ...]) -> dict[str, Any]:
    if number == FILTER_ID:
        return {"id": "h5zfp", "cd_values": list(words)}
    if number == h5py.h5z.FILTER_SHUFFLE:
        return {"id": "shuffle", "elementsize": words[0]}
    if number not in _CODEC_IDS:
        raise _UnreachableError(f"Zarr has no codec for its filter {number}")
    return {"id": _CODEC_IDS[number]}


def _contiguous(array: Array, dataset: h5py.Dataset) -> Array:
    creation = dataset.id.get_create_plist()
    if creation.get_layout() != h5py.h5d.CONTIGUOUS or creation.get_external_count():
        raise _UnreachableError("its values lie in its header, or in other datasets or files")
    size = dataset.id.get_storage_size()
    return _as_one_chunk(array, (dataset.id.get_offset(), size) if size else None)


def _copied(array: Array, variable: Any) -> Array:
    from numcodecs import VLenUTF8

    if array.dtype.kind == "T":
        return _as_one_chunk(array, bytes(VLenUTF8().encode(np.array(variable[...], object).ravel())))
    return _as_one_chunk(array, np.asarray(variable[...], array.dtype).tobytes())


def _as_one_chunk(array: Array, chunk: Place | bytes | None) -> Array:
    sides = tuple(max(size, 1) for size in array.shape)
    chunks = {_key((0,) * len(sides), sides): chunk} if chunk and all(array.shape) else {}
    return dataclasses.replace(array, sides=sides, chunks=chunks)


def _key(origin: tuple[int, ...], sides: tuple[int, ...]) -> str:
    return ".".join(str(start // side) for start, side in zip(origin, sides, strict=True)) or "0"


def _as_json(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _plain(value) for key, value in attributes.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str | int | float) else str(value)
