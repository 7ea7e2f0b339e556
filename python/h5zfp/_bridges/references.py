"""kerchunk's references to the chunks of a file. Zarr is imported only once they are asked for."""

import base64
import contextlib
import math
import os
from collections.abc import Collection
from typing import Any

import h5py
import numpy as np

from .._access import remote
from .file_chunks import Array, Group, Place, list_file


def references(
    path_or_url: str | os.PathLike[str],
    *,
    url: str | None = None,
    drop_variables: str | Collection[str] = (),
    **storage_options: Any,
) -> dict[str, Any]:
    """kerchunk's references to a netCDF-4 or HDF5 file, through which Zarr reads it without HDF5.

    They cover every group, in Zarr's format 2. Strings, and small variables that no reference can lead to, are copied
    into them. The file is not changed, and only its metadata is read.

    Args:
        path_or_url: The file, which may be at any URL that fsspec takes.
        url: Where readers will find the file, if that is not where it is now.
        drop_variables: The names or paths of variables to leave out.
        storage_options: fsspec's, for reading the file now.

    Returns:
        The references, which `json.dump` can save.

    Raises:
        ValueError: Zarr could not read some variable as HDF5 does.
    """
    source = os.fspath(path_or_url)
    is_remote = remote.is_remote(source, storage_options)
    with contextlib.ExitStack() as stack:
        opened = stack.enter_context(remote.opened(source, storage_options)) if is_remote else source
        root = list_file(stack.enter_context(h5py.File(opened, "r")), None, drop_variables)

    target = url or (source if is_remote else os.path.abspath(source))
    chunks = {
        f"{prefix}{name}/{key}": _reference(target, chunk)
        for prefix, group in root.subtree()
        for name, array in group.arrays.items()
        for key, chunk in array.chunks.items()
    }
    return {"version": 1, "refs": _documents(root) | chunks}


def _documents(root: Group) -> dict[str, Any]:
    """Zarr's metadata. It is consolidated too, since Zarr 3.1 cannot list the nested groups of references."""
    import numcodecs
    import zarr

    store: dict[str, Any] = {}
    for prefix, group in root.subtree():
        made = zarr.create_group(store, path=prefix, zarr_format=2, attributes=group.attributes)
        for name, array in group.arrays.items():
            fill = _fill_value(prefix + name, array)
            attributes = array.attributes | {"_ARRAY_DIMENSIONS": list(array.dimensions)}
            if fill is None and array.missing is not None:
                attributes["_FillValue"] = array.missing.item()
            made.create_array(
                name,
                shape=array.shape,
                dtype=array.dtype,
                chunks=array.sides,
                filters=list(map(numcodecs.get_codec, array.codecs)) or "auto",
                compressors=None,
                fill_value=fill,
                order="C",
                attributes=attributes,
            )
    zarr.consolidate_metadata(store, zarr_format=2)
    return {key: document.to_bytes().decode() for key, document in store.items()}


def _fill_value(path: str, array: Array) -> Any:
    """In format 2, this is both what unwritten chunks read as and what xarray masks. With None, they read as zeros."""
    if len(array.chunks) == math.prod(array.grid):
        return array.missing
    if not array.fill:
        return None
    if array.missing is not None and not np.array_equal(array.missing, array.fill, equal_nan=True):
        raise ValueError(
            f"/{path} has unwritten chunks that read as {array.fill}, and the _FillValue {array.missing}, but Zarr's "
            "format 2 has one value for both; use h5zfp.VirtualParser, or drop that variable"
        )
    return array.fill


def _reference(url: str, chunk: Place | bytes) -> Any:
    return f"base64:{base64.b64encode(chunk).decode()}" if isinstance(chunk, bytes) else [url, *chunk]
