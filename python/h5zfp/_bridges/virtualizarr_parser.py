"""A parser for VirtualiZarr, which is imported only once the parser is called."""

import dataclasses
from collections.abc import Collection
from typing import Any

import h5py

from .file_chunks import Array, Group, Place, list_file

_SCALAR_KEY = "c"


@dataclasses.dataclass(frozen=True)
class VirtualParser:
    """Lets VirtualiZarr open netCDF-4 and HDF5 files that have ZFP datasets. It takes the place of its `HDFParser`.

    Args:
        group: The group to open, with all below it. By default, the root.
        drop_variables: The names or paths of variables to leave out.
    """

    group: str | None = None
    drop_variables: str | Collection[str] | None = None

    def __call__(self, url: str, registry: Any) -> Any:
        """The `ManifestStore` of the file at a URL, which one of the registry's stores holds."""
        from obspec_utils.readers import BlockStoreReader
        from virtualizarr.manifests import ManifestStore

        with h5py.File(BlockStoreReader(*registry.resolve(url)), "r") as file:
            root = list_file(file, self.group, self.drop_variables or ())
        return ManifestStore(_manifest_group(url, root), registry=registry)


def _manifest_group(url: str, group: Group) -> Any:
    from virtualizarr.manifests import ManifestGroup

    arrays = {name: _manifest_array(url, name, array) for name, array in group.arrays.items()}
    groups = {name: _manifest_group(url, child) for name, child in group.groups.items()}
    return ManifestGroup(arrays=arrays, groups=groups, attributes=group.attributes)


def _manifest_array(url: str, name: str, array: Array) -> Any:
    from virtualizarr.codecs import zarr_codec_config_to_v3
    from virtualizarr.manifests import ChunkManifest, ManifestArray
    from virtualizarr.manifests.utils import create_v3_array_metadata
    from virtualizarr.parsers.utils import encode_cf_fill_value

    missing = {} if array.missing is None else {"_FillValue": encode_cf_fill_value(array.missing, array.dtype)}
    entries = {key if array.shape else _SCALAR_KEY: _entry(url, chunk) for key, chunk in array.chunks.items()}
    try:
        manifest = ChunkManifest(entries, array.grid)
    except ValueError as error:
        if not any(isinstance(chunk, bytes) for chunk in array.chunks.values()):
            raise
        cure = "upgrade VirtualiZarr, or name it in drop_variables"
        raise ValueError(f"the values of {name!r} must be copied into the manifest; {cure}") from error
    metadata = create_v3_array_metadata(
        shape=array.shape,
        data_type=array.dtype,
        chunk_shape=array.sides,
        fill_value=array.fill,
        codecs=list(map(zarr_codec_config_to_v3, array.codecs)),
        attributes=array.attributes | missing,
        dimension_names=array.dimensions,
    )
    return ManifestArray(metadata, manifest)


def _entry(url: str, chunk: Place | bytes) -> dict[str, Any]:
    if isinstance(chunk, bytes):
        return {"path": "", "offset": 0, "length": len(chunk), "data": chunk}
    return {"path": url, "offset": chunk[0], "length": chunk[1]}
