"""Makes kerchunk-style references to the chunks of a netCDF-4 file's root group, and opens them with xarray.

The references name the file by a URL, from which Zarr then fetches only the chunks that it needs.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr

import h5zfp


def codec_of(filter_id: int, words: tuple[int, ...], itemsize: int) -> dict[str, Any]:
    """The numcodecs configuration for one of HDF5's filters."""
    codecs = {
        h5zfp.FILTER_ID: {"id": "h5zfp", "cd_values": list(words)},
        h5py.h5z.FILTER_DEFLATE: {"id": "zlib"},
        h5py.h5z.FILTER_SHUFFLE: {"id": "shuffle", "elementsize": itemsize},
        h5py.h5z.FILTER_FLETCHER32: {"id": "fletcher32"},
    }
    if filter_id not in codecs:
        raise ValueError(f"no codec is known for filter {filter_id}")
    return codecs[filter_id]


def as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode()
    return value.tolist()


def array_metadata(dataset: h5py.Dataset, shape: tuple[int, ...]) -> dict[str, Any]:
    creation = dataset.id.get_create_plist()
    steps = map(creation.get_filter, range(creation.get_nfilters()))
    # In Zarr's format 2, xarray masks the fill value. NaN and the infinities are written as text.
    fill = np.ravel(dataset.attrs.get("_FillValue", [None])).tolist()[0]
    return {
        "zarr_format": 2,
        "shape": shape,
        "chunks": dataset.chunks or shape,
        "dtype": dataset.dtype.str,
        "order": "C",
        "fill_value": fill if fill is None or np.isfinite(fill) else json.dumps(fill),
        "filters": [codec_of(filter_id, words, dataset.dtype.itemsize) for filter_id, _, words, _ in steps] or None,
        "compressor": None,
    }


def byte_ranges(dataset: h5py.Dataset) -> dict[str, tuple[int, int]]:
    """The offset and size of each stored chunk, by its key in Zarr."""
    if dataset.chunks is None:
        size = dataset.id.get_storage_size()
        if size and dataset.id.get_offset() is None:
            raise ValueError(f"{dataset.name} lies in its header, where no reference can lead")
        return {".".join("0" * max(1, dataset.ndim)): (dataset.id.get_offset(), size)} if size else {}
    stored, ranges = [], {}
    dataset.id.chunk_iter(stored.append)
    with open(dataset.file.filename, "rb") as file:
        for chunk in stored:
            # For some layouts HDF5 lists wrong places, but it reads from the right ones.
            file.seek(chunk.byte_offset)
            if dataset.id.read_direct_chunk(chunk.chunk_offset) != (0, file.read(chunk.size)):
                raise ValueError(f"a chunk of {dataset.name} has skipped a filter, or is not where HDF5 lists it")
            key = ".".join(str(start // side) for start, side in zip(chunk.chunk_offset, dataset.chunks, strict=True))
            ranges[key] = chunk.byte_offset, chunk.size
    return ranges


def references(path: str, url: str) -> dict[str, Any]:
    """References to the variables of numbers in the file at `path`, which will be served at `url`."""
    with h5py.File(path) as file, h5netcdf.File(path) as netcdf:
        documents = {".zgroup": {"zarr_format": 2}, ".zattrs": dict(netcdf.attrs)}
        chunks = {}
        for name, variable in netcdf.variables.items():
            dataset = file[name]
            if dataset.dtype.kind not in "fiu":
                print(f"{name} is left out, since it does not hold numbers")
                continue
            attributes = {key: value for key, value in variable.attrs.items() if key != "_FillValue"}
            documents[f"{name}/.zattrs"] = attributes | {"_ARRAY_DIMENSIONS": variable.dimensions}
            documents[f"{name}/.zarray"] = array_metadata(dataset, variable.shape)
            chunks |= {f"{name}/{key}": [url, *place] for key, place in byte_ranges(dataset).items()}
    return {"version": 1, "refs": {key: json.dumps(one, default=as_json) for key, one in documents.items()} | chunks}


def open_references(path: Path, protocol: str, **options: Any) -> xr.Dataset:
    """This needs h5zfp to be installed, and no import of it."""
    storage = {"fo": str(path), "remote_protocol": protocol, "remote_options": {"asynchronous": True}}
    return xr.open_dataset(
        "reference://", engine="zarr", zarr_format=2, consolidated=False, storage_options=storage, **options
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the netCDF-4 file")
    parser.add_argument("url", help="where it is served, by a server that takes range requests")
    parser.add_argument("references", type=Path, help="the JSON file to write")
    options = parser.parse_args()

    options.references.write_text(json.dumps(references(options.file, options.url)))
    print(open_references(options.references, options.url.partition("://")[0]).mean())


if __name__ == "__main__":
    main()
