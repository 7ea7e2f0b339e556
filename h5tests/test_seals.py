"""Damage anywhere in a sealed chunk is an error, or changes no value, in every way of reading."""

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

MODES = [Zfp(rate=8), Zfp(accuracy=0.01), Zfp(accuracy=0.01, quantize=True), Zfp(reversible=True)]
SHAPE, FIRST_PLANES = (24, 28, 30), np.s_[:5]


def field(has_nan):
    values = fields.smooth(SHAPE)
    if has_nan:
        values[2:7, 3:20, 5:9] = np.nan
    return values


def damaged_forms(chunk, stream_bytes):
    places = [*np.random.default_rng(0).integers(1, len(chunk), 10), *range(len(chunk) - 14, len(chunk))]
    for at in places:
        yield chunk[:at] + bytes([chunk[at] ^ 1 << at % 8]) + chunk[at + 1 :]
        yield chunk[:at] + bytes(len(chunk[at : at + 4096])) + chunk[at + 4096 :]
        # What is cut exactly there is a chunk that H5Z-ZFP might have written.
        if at != stream_bytes:
            yield chunk[:at]


@pytest.mark.parametrize("has_nan", [False, True])
@pytest.mark.parametrize("compression", MODES, ids=repr)
def test_damage_is_an_error_or_harmless(path, route, compression, has_nan):
    expected = files.read(files.write(path, field(has_nan), compression))[FIRST_PLANES]
    [chunk], errors = files.whole_chunks(path), 0
    ways = [
        lambda dataset: dataset[FIRST_PLANES],
        lambda dataset: route.read(dataset, FIRST_PLANES),
        lambda dataset: h5zfp.Reader(dataset)[FIRST_PLANES],
        lambda dataset: h5zfp.Reader(dataset, keep="cpu")[FIRST_PLANES],
    ]
    for number, damaged in enumerate(damaged_forms(chunk, chunk.find(b"\x89h5zfp"))):
        files.replace_first_chunk(path, damaged)
        with h5py.File(path) as file:
            for way in ways[:2] if number % 4 else ways:
                try:
                    assert files.same_bits(way(file["v"]), expected)
                except OSError as error:
                    assert isinstance(error, h5zfp.DamagedError) or way is ways[0]
                    errors += 1
    assert errors > 60


@pytest.mark.parametrize("compression", MODES[:2], ids=repr)
def test_a_seal_follows_h5z_zfps_stream_which_reads_it_as_ever(path, other, compression):
    [ours] = files.whole_chunks(files.write(path, field(False), compression))
    [theirs] = files.whole_chunks(stock.write(other, field(False), compression))
    assert (files.unsealed(ours), len(ours)) == (theirs, len(theirs) + files.SEAL_BYTES)
    assert files.same_bits(stock.read(path), stock.read(other))


@pytest.mark.parametrize(("cells", "stored"), [(4092, 4092), (4096, 4096 + files.SEAL_BYTES)])
def test_small_streams_have_none(path, cells, stored):
    assert len(files.whole_chunks(files.write(path, fields.smooth((cells,)), Zfp(rate=8)))[0]) == stored


def test_a_chunk_that_h5z_zfp_has_rewritten_has_none(path):
    files.write(path, field(False), Zfp(accuracy=0.01))
    with stock.registered(), h5py.File(path, "r+") as file:
        file["v"][0, 0, 0] = 5
    assert files.whole_chunks(path) == files.stored_chunks(path)
    assert files.same_bits(files.read(path), stock.read(path))


def test_without_trailers_the_bytes_are_h5z_zfps(path, other):
    code = "files.write(args[0], fields.smooth((24, 28, 30)), h5zfp.Zfp(accuracy=0.01), fillvalue=-9999)"
    process.python(code, path, H5ZFP_TRAILER="off")
    stock.write(other, field(False), Zfp(accuracy=0.01), fillvalue=-9999)
    assert (files.header(path), files.whole_chunks(path)) == (files.header(other), files.whole_chunks(other))
