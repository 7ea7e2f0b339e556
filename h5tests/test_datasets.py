"""Copying, rechunking and rewriting datasets, in either byte order."""

import shutil

import h5py
import numpy as np
import pytest

from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

MODES = [Zfp(rate=12), Zfp(precision=20), Zfp(accuracy=0.01), Zfp(reversible=True), Zfp()]


def creation_list_of(path, chunks):
    with h5py.File(path) as file:
        creation = file["v"].id.get_create_plist()
    creation.set_chunk(chunks)
    return creation


@pytest.mark.parametrize("compression", MODES, ids=repr)
@pytest.mark.parametrize("chunks", [(4, 6, 20), (1, 24, 10), (1, 1, 20)], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_reused_creation_list_keeps_its_mode(path, other, compression, chunks, dtype):
    values = fields.smooth((8, 24, 20), dtype)
    stock.write(other, values.astype("f4"), compression, (8, 8, 8))
    files.write_with(path, values, creation_list_of(other, chunks))
    stock.write(other, values, compression, chunks)
    assert (files.header(path), files.stored_chunks(path)) == (files.header(other), files.stored_chunks(other))


def test_a_reused_creation_list_keeps_its_missing_value(path, other):
    values = fields.smooth((8, 24, 20))
    values[3, 3, 3] = 1e20
    files.write(other, values, Zfp(rate=16, missing=1e20))
    decoded = files.read(files.write_with(path, values, creation_list_of(other, (4, 8, 8))))
    assert files.largest_error(decoded, values) < 0.01


def test_a_reused_creation_list_scales_expert_limits_to_the_rank(path, other):
    values = fields.smooth((8, 24, 20))
    files.write(other, values, Zfp(minbits=512, maxbits=1024, maxprec=30, minexp=-8))
    files.write_with(path, values, creation_list_of(other, (1, 24, 20)))
    stock.write(other, values, Zfp(minbits=128, maxbits=256, maxprec=30, minexp=-8), (1, 24, 20))
    assert files.stored_chunks(path) == files.stored_chunks(other)


def test_a_reused_optional_filter_lets_strings_through(path, other):
    files.write(other, fields.smooth((16,)), Zfp(rate=16))
    values = np.arange(16).astype("S4")
    assert (files.read(files.write_with(path, values, creation_list_of(other, (16,)))) == values).all()


def test_a_stale_header_stops_a_write(path, other):
    """H5Z-ZFP keeps the old header when it is given a reused list, and then reads past the chunk's buffer."""
    stock.write(other, fields.smooth((16, 16)), Zfp(rate=8))
    with stock.registered(), h5py.File(path, "w") as file:
        file.create_dataset("v", (4, 4), "f4", dcpl=creation_list_of(other, (4, 4)))
    code = """
        with h5py.File(args[0], "r+") as file:
            file["v"][...] = 1
    """
    assert "chunks of 1024 bytes, but this chunk has 64" in process.python(code, path).stderr
    assert (files.read(path) == 1).all()


@pytest.mark.parametrize("compression", MODES, ids=repr)
@pytest.mark.parametrize("dtype", [">f4", ">f8", ">i4", ">u8"])
def test_big_endian_data(path, other, compression, dtype):
    values = fields.smooth((9, 10, 11), dtype)
    files.write(other, values.astype(values.dtype.newbyteorder()), compression)
    files.write(path, values, compression)
    assert files.stored_chunks(path) == files.stored_chunks(other)
    assert files.read(path).dtype == dtype
    assert files.same_bits(files.read(path), files.read(other))
    assert files.same_bits(stock.read(path), stock.read(other))


def test_big_endian_data_with_missing_cells(path):
    values = fields.smooth((9, 10, 11), ">f8")
    values[1, 2, 3:6] = [np.inf, -9999.25, 1e20]
    decoded = files.read(files.write(path, values, Zfp(rate=24, missing=1e20), fillvalue=-9999.25))
    assert np.allclose(decoded, values, rtol=0, atol=1e-4)
    assert files.same_bits(decoded[1, 2, 3:6], values[1, 2, 3:6])


def test_rewriting_a_big_endian_machines_file(path, data_folder):
    shutil.copyfile(data_folder / "h5z-zfp" / "test_zfp_be.h5", path)
    with h5py.File(path, "r+") as file:
        file.move("compressed", "v")
        values = -file["v"][...]
        file["v"][...] = values
    assert files.largest_error(files.read(path), values) < 0.05 * np.abs(values).max()
    assert files.same_bits(stock.read(path), files.read(path))


def test_copying_a_dataset_whose_chunks_are_cached(path):
    """`H5Ocopy` puts each raw chunk into the buffer that the last encoding left, so a shrunken one overflows."""
    code = """
        with h5py.File(args[0], "w") as file:
            source = file.create_dataset("source", (64, 32, 32), "f4", chunks=(8, 32, 32), **h5zfp.Zfp(rate=2))
            for start in range(0, 64, 4):
                source[start : start + 4] = fields.smooth((4, 32, 32), seed=start)
                if start == 56:
                    file.flush()
                    source[::2] += 1
            file.copy(source, "v")
    """
    process.python(code, path, MALLOC_CHECK_=3, MALLOC_PERTURB_=90)
    assert files.same_bits(files.read(path), stock.read(path))
    assert files.same_bits(files.read(path), files.read(path, "source"))


def test_deflate_after_zfp(path, other):
    values = fields.smooth((20, 20))
    values[3, 3] = np.nan
    zfp = (files.ZFP, files.MANDATORY, Zfp(rate=8).filter_options)
    files.write_with(path, values, files.creation_list(values.shape, [zfp, (h5py.h5z.FILTER_DEFLATE, 0, (4,))]))
    assert list(files.filters(path)) == [files.ZFP, h5py.h5z.FILTER_DEFLATE]
    assert files.same_bits(files.read(path), files.read(files.write(other, values, Zfp(rate=8))))


def test_shuffle_before_reversible_zfp(path):
    values = fields.smooth((20, 20))
    files.write(path, values, Zfp(reversible=True), shuffle=True)
    assert files.same_bits(files.read(path), values)
    assert files.same_bits(stock.read(path), values)


@pytest.mark.skipif(h5py.version.hdf5_version_tuple < (2,), reason="HDF5 takes chunks over 4 GiB from 2.0 on")
def test_the_header_of_a_chunk_over_4_gib(path, other):
    def create(path):
        with h5py.File(path, "w", libver="latest") as file:
            file.create_dataset("v", (1100, 1024, 1024), "f8", chunks=(1100, 1024, 1024), **Zfp(rate=8))

    create(path)
    with stock.registered():
        create(other)
    assert files.header(path) == files.header(other)
