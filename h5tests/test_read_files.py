"""`h5zfp.read` is right however the file is laid out and opened, and for datasets that ZFP does not compress."""

import ctypes
import io

import h5py
import numpy as np
import pytest
from numpy import s_

import h5zfp
from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

SHAPE, CHUNKS = (13, 22, 19), (8, 9, 12)
VALUES = fields.smooth(SHAPE)
PARTS = [..., s_[3:11, ::5, 13], s_[-1]]


def create(file, **options):
    return file.create_dataset("v", data=VALUES, chunks=CHUNKS, **Zfp(accuracy=0.01), **options)


def check_is_direct(route, dataset):
    before = route.count()
    found = route.read(dataset)
    assert route.count() - before == dataset.id.get_num_chunks()
    assert files.largest_error(found, VALUES) <= 0.01
    route.check(dataset, *PARTS)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("unlimited", [(), (0,), (1,), (2,), (0, 2)], ids=str)
def test_unlimited_dimensions(path, route, libver, unlimited):
    with h5py.File(path, "w", libver=libver) as file:
        create(file, maxshape=[None if axis in unlimited else size + 20 for axis, size in enumerate(SHAPE)])
    with h5py.File(path) as file:
        check_is_direct(route, file["v"])


@pytest.mark.parametrize("made", ["by HDF5", "by another program"])
def test_a_user_block(path, route, made):
    with h5py.File(path, "w", userblock_size=1024 if made == "by HDF5" else None) as file:
        create(file)
    if made != "by HDF5":
        path.write_bytes(bytes(2048) + path.read_bytes())
    with h5py.File(path) as file:
        check_is_direct(route, file["v"])


@pytest.mark.parametrize("driver", ["sec2", "stdio", "core", "family", "split", "fileobj"])
def test_file_drivers(tmp_path, route, driver):
    name = {"fileobj": io.BytesIO(), "family": tmp_path / "file-%d.h5"}.get(driver, tmp_path / "file.h5")
    options = {"driver": driver} | ({"memb_size": 4096} if driver == "family" else {})
    with h5py.File(name, "w", **options) as file:
        create(file)
    with h5py.File(name, "r", **options) as file:
        check_is_direct(route, file["v"])


def test_an_exception_in_a_file_object_reaches_the_caller(route):
    class Unreliable(io.BytesIO):
        is_broken = False

        def readinto(self, buffer):
            if self.is_broken:
                raise ConnectionError("the line is down")
            return super().readinto(buffer)

    with h5py.File(stream := Unreliable(), "w") as file:
        create(file)
    with h5py.File(stream) as file:
        dataset = file["v"]
        route.check(dataset, 0)
        stream.is_broken = True
        with pytest.raises(ConnectionError, match="the line is down"):
            route.read(dataset)
        stream.is_broken = False
        check_is_direct(route, dataset)


def test_a_file_that_was_replaced_after_it_was_opened(path, other, route):
    with h5py.File(path, "w") as file:
        create(file)
    with h5py.File(path) as file:
        files.write(other, -VALUES, Zfp(rate=3), CHUNKS).replace(path)
        check_is_direct(route, file["v"])


def test_links_into_other_files(path, other, route):
    with h5py.File(other, "w") as file:
        create(file)
    layout = h5py.VirtualLayout((26, 22, 19), "f4")
    layout[5:18] = h5py.VirtualSource(other, "v", SHAPE)
    with h5py.File(path, "w") as file:
        file["v"] = h5py.ExternalLink(other, "v")
        file.create_virtual_dataset("virtual", layout, fillvalue=7)
    with h5py.File(path) as file:
        check_is_direct(route, file["v"])
        route.check(file["virtual"], *PARTS)


def test_writes_that_are_not_flushed(path, route):
    """HDF5's cache holds them exactly, and gives the lossy values only once they have been stored."""
    with h5py.File(path, "w") as file:
        dataset = create(file)
        dataset[2:9, 3] = 1234.5
        found = route.read(dataset)
        assert np.abs(found[2:9, 3] - 1234.5).max() <= 0.01
        assert files.same_bits(found, dataset[...])


def test_a_dataset_that_has_shrunk_and_grown(path, route):
    with h5py.File(path, "w") as file:
        create(file, maxshape=(None, None, 19), fillvalue=5).resize((7, 10, 19))
        file["v"].resize((20, 30, 19))
    route.check_file(path, *PARTS)


def test_edge_chunks_that_are_stored_raw(path, route):
    creation = files.creation_list(CHUNKS, [(files.ZFP, files.MANDATORY, Zfp(rate=8).filter_options)])
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(creation.id), 2) >= 0
    files.write_with(path, VALUES, creation)
    assert files.same_bits(files.read(path)[8:], VALUES[8:])
    route.check_file(path, *PARTS)


def test_another_filter_after_zfp(path, route):
    pipeline = [(files.ZFP, files.MANDATORY, Zfp(rate=8).filter_options), (h5py.h5z.FILTER_DEFLATE, 0, (1,))]
    route.check_file(files.write_with(path, VALUES, files.creation_list(CHUNKS, pipeline)), *PARTS)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u1", ">i2", "u2", ">u4", "i8"])
@pytest.mark.parametrize("options", [{}, {"chunks": CHUNKS, "compression": "gzip", "shuffle": True}], ids=len)
def test_numbers_without_zfp(path, route, dtype, options):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=(VALUES + 100).astype(dtype), **options)
        file["scalar"] = np.array(7, dtype)
        file["six"] = np.arange(720).astype(dtype).reshape(2, 3, 4, 5, 3, 2)
        file["none"] = np.zeros((0, 3), dtype)
    with h5py.File(path) as file:
        route.check(file["v"], *PARTS, s_[1, 2, 3])
        route.check(file["scalar"], ..., ())
        route.check(file["six"], ..., s_[:, 1:, ::2, 3])
        route.check(file["none"])


def test_types_that_are_not_plain_numbers(path):
    with h5py.File(path, "w") as file:
        file["text"], file["mask"], file["complex"] = ["a", "bc", "d"], np.arange(3) > 0, np.arange(3) * 1j
        file["record"] = np.array([(1, 2.5)] * 3, [("a", "i4"), ("b", "f8")])
        file["enum"] = np.array([0, 1, 1], h5py.enum_dtype({"off": 0, "on": 1}, "i2"))
        for dataset in file.values():
            assert h5zfp.read(dataset, s_[1:]).dtype == dataset.dtype
            assert h5zfp.read(dataset, s_[1:]).tolist() == dataset[1:].tolist()
        assert h5zfp.read(file["record"], "b", dtype="f4").tolist() == [2.5] * 3
        assert h5zfp.read(file["enum"], dtype="uint1").tolist() == [0b110]
        assert h5zfp.read(file.create_dataset("null", dtype="f4")) == h5py.Empty("f4")
        with pytest.raises(TypeError, match="complex128 values go only to and from NumPy arrays"):
            h5zfp.read(file["complex"], dtype="f4")


@pytest.mark.parametrize(("access", "how"), [("r", "by file address"), ("r+", "through H5Dread_chunk")])
def test_only_a_file_that_cannot_change_is_read_by_address(path, access, how):
    files.write(path, VALUES, Zfp(rate=8), CHUNKS)
    code = "h5zfp.read(h5py.File(*args)['v'])"
    assert f"reading 12 chunks {how}" in process.python(code, path, access, H5ZFP_LOG="debug").stderr


def test_at_a_fixed_rate_only_the_selected_blocks_of_an_unsealed_chunk_are_fetched(path):
    stock.write(path, fields.smooth((64, 64, 64)), Zfp(rate=8))
    code = """
        dataset, fetched = h5py.File(args[0])["v"], lambda: int(open("/proc/self/io").read().split()[1])
        h5zfp.read(dataset, 0)
        before = fetched()
        h5zfp.read(dataset, 30)
        print(fetched() - before)
    """
    assert 64 * 64 * 4 <= int(process.python(code, path, H5ZFP_BACKEND="cpu").stdout) < 64 * 64 * 5
