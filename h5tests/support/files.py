"""Writes, reads and inspects files with one dataset, `v`. Each call opens the file anew, so no cache is involved."""

import itertools
import zlib

import h5py
import numpy as np

ZFP = 32013
SEAL_MARK, SEAL_BYTES = b"\x89h5seal\n", 12
MANDATORY, OPTIONAL = h5py.h5z.FLAG_MANDATORY, h5py.h5z.FLAG_OPTIONAL


def write(path, values, compression, chunks=None, **options):
    """Stores `values`, as one chunk by default. `compression` is a `Zfp`, or the filter's `cd_values`."""
    if isinstance(compression, tuple):
        compression, options["compression_opts"] = ZFP, compression
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=values, chunks=chunks or values.shape, compression=compression, **options)
    return path


def creation_list(chunks, pipeline):
    """A creation property list with exactly these filters, each an id, flags and `cd_values`."""
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk(chunks)
    for step in pipeline:
        creation.set_filter(*step)
    return creation


def write_with(path, values, creation):
    with h5py.File(path, "w") as file:
        datatype, space = h5py.h5t.py_create(values.dtype), h5py.h5s.create_simple(values.shape)
        h5py.Dataset(h5py.h5d.create(file.id, b"v", datatype, space, creation))[...] = values
    return path


def replace_first_chunk(path, chunk):
    with h5py.File(path, "r+") as file:
        file["v"].id.write_direct_chunk((0,) * file["v"].ndim, chunk)


def read(path, name="v"):
    with h5py.File(path) as file:
        return file[name][...]


def filters(path):
    """The pipeline in order, as a dictionary from a filter's id to its stored `cd_values`."""
    with h5py.File(path) as file:
        creation = file["v"].id.get_create_plist()
        steps = [creation.get_filter(index) for index in range(creation.get_nfilters())]
    return {step[0]: step[2] for step in steps}


def header(path):
    """ZFP's `cd_values`. H5Z-ZFP leaves the last byte of a 6-word header unset, so that is cleared."""
    words = list(filters(path)[ZFP])
    if len(words) > 5 and words[3] >> 20 == 0xFFF:
        words[5] &= 0x00FFFFFF
    return words


def unsealed(chunk):
    """A chunk without the seal that it may end in, which must be right."""
    if not chunk.endswith(SEAL_MARK):
        return chunk
    content = chunk[:-SEAL_BYTES]
    assert chunk == content + zlib.crc32(content).to_bytes(4, "little") + SEAL_MARK
    return content


def stored_chunks(path):
    """Every chunk's stream and trailer."""
    checksum_bytes = 4 if h5py.h5z.FILTER_FLETCHER32 in filters(path) else 0
    return [unsealed(chunk[: len(chunk) - checksum_bytes]) for chunk in whole_chunks(path)]


def whole_chunks(path):
    """Every chunk's bytes. Fails if a chunk has bypassed a filter."""
    with h5py.File(path) as file:
        dataset = file["v"]
        corners = itertools.product(*map(range, itertools.repeat(0), dataset.shape, dataset.chunks))
        masks, chunks = zip(*map(dataset.id.read_direct_chunk, corners), strict=True)
    assert not any(masks), "some chunks are stored unfiltered"
    return list(chunks)


def same_bits(first, second):
    """Unlike `==`, this tells NaNs apart, and -0 from 0. The byte orders may differ."""
    if first.shape != second.shape or first.dtype.str[1:] != second.dtype.str[1:]:
        return False
    return np.array_equal(*(values.view(f"{values.dtype.str[0]}u{values.itemsize}") for values in (first, second)))


def largest_error(first, second):
    return np.abs(first.astype(np.longdouble) - second).max()
