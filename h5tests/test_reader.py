"""`Reader` gives h5py's values, however they are selected, kept and delivered."""

import ctypes

import h5py
import numpy as np
import pytest
from numpy import s_

import h5zfp
from h5tests.support import cuda, fields, files, stock
from h5tests.support.readers import check, crops_of, device_of
from h5tests.support.routes import random_compression, random_layout
from h5zfp import Reader, Zfp

SHAPE, CHUNKS = (21, 30, 37), (8, 12, 16)


def test_random_layouts_give_h5z_zfps_values(path, route, keep):
    for seed in range(12):
        random = np.random.default_rng(seed)
        (shape, chunks), dtype = random_layout(random), ["f4", "f8", "i4", "i8"][seed % 4]
        options = {"maxshape": (None,) * len(shape), "fletcher32": seed % 3 == 0}
        with stock.registered():
            files.write(path, fields.smooth(shape, dtype), random_compression(random, dtype), chunks, **options)
        expected, before = stock.read(path), route.count()
        with h5py.File(path) as file:
            reader = Reader(file["v"], keep=keep)
        assert reader.chunks == chunks and "h5py" not in repr(reader)
        check(reader, expected, route, random)
        assert route.count() > before


@pytest.mark.parametrize("mode", [Zfp(rate=9), Zfp(accuracy=0.01)], ids=str)
@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
def test_trailers_raw_chunks_and_unwritten_ones(path, route, keep, mode, dtype):
    values = fields.smooth(SHAPE, dtype)
    values[values > 30], values[3:9, 5:20, 7] = np.nan, -999
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("v", SHAPE, dtype, chunks=CHUNKS, fillvalue=-999, **mode)
        dataset[:16, :, :32] = values[:16, :, :32]
        dataset.id.write_direct_chunk((16, 12, 16), values[:8, :12, :16].tobytes(), 1)
    expected = files.read(path)
    assert np.isnan(expected).any() and (expected[16:, :12] == -999).all()
    reader = Reader(h5py.File(path)["v"], keep=keep)
    for seed in range(3):
        check(reader, expected, route, np.random.default_rng(seed))


def test_datasets_are_joined_across_files_modes_and_chunks(tmp_path, route, keep):
    layouts = [(5, Zfp(rate=8), (4, 8, 8)), (1, Zfp(accuracy=0.1), (1, 30, 37)), (0, Zfp(rate=8), CHUNKS)]
    layouts += [(14, Zfp(reversible=True), CHUNKS), (3, Zfp(precision=12), (2, 30, 5))]
    paths = [tmp_path / f"part {number}.h5" for number in range(len(layouts))]
    for path, (length, mode, chunks) in zip(paths, layouts, strict=True):
        values = fields.smooth((length, *SHAPE[1:]), seed=length)
        files.write(path, values, mode, chunks, maxshape=(None, *SHAPE[1:]))
    reader = Reader((h5py.File(path)["v"] for path in paths), keep=keep)
    assert "h5py" not in repr(reader)
    for seed in range(4):
        check(reader, np.concatenate(list(map(files.read, paths))), route, np.random.default_rng(seed))


def test_crops_convert_and_fill_strided_arrays(path, route, keep):
    values = files.read(files.write(path, fields.smooth(SHAPE), Zfp(accuracy=0.01), CHUNKS))
    reader, starts, shape = Reader(h5py.File(path)["v"], keep=keep), [(0, 0, 0), (7, 11, 15), (12, 20, 26)], (9, 10, 11)
    expected = crops_of(values, starts, shape)
    half = route.values(reader.crops(starts, shape, device=device_of(route), dtype="float16"))
    assert files.same_bits(half, expected.astype("f2"))

    for dtype in ("f4", "f8"):
        batch, wanted = route.array(np.full((3, 2, 9, 11, 10), 7, dtype)), np.full((3, 2, 9, 11, 10), 7, dtype)
        out = route.view(batch, lambda batch: batch[::-1, 1].swapaxes(2, 3))
        assert reader.crops(starts, shape, dtype=dtype, out=out) is out
        wanted[::-1, 1] = expected.swapaxes(2, 3)
        assert files.same_bits(route.values(batch), wanted)


def test_crops_pack_bits(path, route, keep):
    values = (fields.smooth(SHAPE) > 0).astype("i4")
    reader = Reader(h5py.File(files.write(path, values, Zfp(reversible=True), CHUNKS))["v"], keep=keep)
    starts, shape = [(1, 2, 3), (9, 9, 13)], (5, 6, 19)
    found = route.values(reader.crops(starts, shape, device=device_of(route), dtype="uint1"))
    assert np.array_equal(found, np.packbits(crops_of(values, starts, shape), -1, bitorder="little"))


@pytest.mark.gpu
@pytest.mark.parametrize("keep", [None, "cuda"])
@pytest.mark.parametrize("mode", [Zfp(rate=8), Zfp(accuracy=0.01)], ids=str)
def test_a_batch_is_one_launch(simulated_gpu, path, mode, keep):
    reader = Reader(h5py.File(files.write(path, fields.smooth(SHAPE), mode, CHUNKS))["v"], keep=keep)
    launches = ctypes.c_size_t.in_dll(cuda.driver(), "fake_cuda_launches")
    before, starts = launches.value, np.random.default_rng(0).integers(0, 10, (40, 3))
    reader.crops(starts, (11, 20, 20), device="cuda")
    assert launches.value == before + 1


@pytest.fixture
def reader(path):
    return Reader(h5py.File(files.write(path, fields.smooth(SHAPE), Zfp(accuracy=0.01), CHUNKS))["v"])


def test_it_is_indexed_as_a_dataset_is(path, reader):
    flags = np.arange(30) % 7 < 3
    with h5py.File(path) as file:
        for selection in [s_[10, :, 3], s_[1, 2, -1], s_[5:5], (), s_[[1, 2, 9], 4], s_[3, flags], s_[..., []]]:
            found, expected = reader[selection], file["v"][selection]
            assert type(found) is type(expected) and files.same_bits(np.asarray(found), np.asarray(expected))
        assert files.same_bits(np.asarray(reader), file["v"][...])
        assert files.same_bits(reader.read(s_[[4, 7]], dtype="f2"), file["v"][[4, 7]].astype("f2"))
    assert (len(reader), reader.ndim, reader.keep) == (21, 3, None)
    assert reader.crops([], (2, 3, 4)).shape == (0, 2, 3, 4)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda reader: reader.crops([(0, 0, 0), (14, 0, 0)], (8, 8, 8)), ValueError, r"crop 1 is out of range"),
        (lambda reader: reader.crops([(0, -1, 0)], (8, 8, 8)), ValueError, r"from \[0, -1, 0\]"),
        (lambda reader: reader.crops([(0, 0, 0)], (22, 8, 8)), ValueError, "does not fit"),
        (lambda reader: reader.crops([(0, 0, 0)], (8, 8)), ValueError, "does not fit"),
        (lambda reader: reader.crops([0, 0, 0], (8, 8, 8)), ValueError, "a row of 3 integers"),
        (lambda reader: reader.crops([(0.5, 0, 0)], (8, 8, 8)), TypeError, "not integers"),
        (
            lambda reader: reader.crops([(0, 0, 0)], (2, 2, 2), out=np.empty((2, 2, 2), "f4")),
            ValueError,
            "out has shape",
        ),
        (lambda reader: reader[21], IndexError, "out of range for axis 0"),
        (lambda reader: reader[0, 0, 0, 0], ValueError, "4 indices"),
        (lambda reader: reader[::-1], ValueError, "step"),
        (lambda reader: reader[[1], [30]], IndexError, "index 30 is out of range for axis 1"),
        (lambda reader: reader[[True, False]], IndexError, "2 flags were given for axis 0"),
        (lambda reader: reader[[[1]]], TypeError, "a list of integers"),
        (lambda reader: reader["name"], TypeError, "a list of integers"),
        (lambda reader: reader.crops([(20, 0, 0)], ([1, 0], 2, 2)), ValueError, "crop 0 is out of range"),
        (lambda reader: reader.read(wait=False), ValueError, "needs a reader with keep="),
        (lambda reader: reader.read(dtype="i4"), ValueError, "cannot be read as int32"),
        (lambda reader: (reader.close(), reader[0]), ValueError, "closed"),
    ],
)
def test_bad_calls_name_their_cause(reader, call, error, cause):
    with pytest.raises(error, match=cause):
        call(reader)


def test_bad_datasets_name_their_cause(path, other):
    files.write(other, fields.smooth((4, 9)), Zfp(rate=8))
    with h5py.File(files.write(path, fields.smooth((4, 8)), Zfp(rate=8)), "r+") as file:
        file["plain"], file["scalar"] = np.ones((4, 8), "f4"), 1
        with pytest.raises(ValueError, match="open for writing"):
            Reader(file["v"])
    with h5py.File(path) as file, h5py.File(other) as wider:
        for arguments, keep, error, cause in [
            ([file["v"], wider["v"]], None, ValueError, "only their first axes may differ"),
            ([file["v"], file["plain"]], "cpu", ValueError, "/plain in .* cannot be kept: .* not ZFP alone"),
            ([], None, ValueError, "at least one"),
            (file["scalar"], None, ValueError, "no axes"),
            (file, None, TypeError, "is a File"),
            (str(path), None, TypeError, "is a str"),
            (file["v"], "disk", ValueError, "'disk' is not 'cpu'"),
        ]:
            with pytest.raises(error, match=cause):
                Reader(arguments, keep=keep)
        assert Reader(file["v"], keep=" CPU ").keep == "cpu"


@pytest.mark.parametrize("kind", ["gzip", "contiguous", "later axis unlimited", "core driver", "strings"])
def test_other_datasets_go_through_h5py(path, other, route, kind):
    values = fields.smooth(SHAPE)
    files.write(other, values, Zfp(rate=8), CHUNKS)
    options = {"gzip": {"compression": "gzip"}, "contiguous": {}, "strings": {}}.get(
        kind, {"chunks": CHUNKS, **Zfp(rate=8)}
    )
    if kind == "later axis unlimited":
        options["maxshape"] = (21, None, 37)
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset("v", data=values.astype("S3") if kind == "strings" else values, **options)
    with h5py.File(path, driver="core" if kind == "core driver" else None) as file:
        if kind == "strings":
            assert np.array_equal(Reader(file["v"])[3:9, [5, 1], [2, 2, 0]], file["v"][3:9][:, [5, 1]][..., [2, 2, 0]])
            return
        reader = Reader([h5py.File(other)["v"], file["v"]])
        expected = np.concatenate([files.read(other), file["v"][...]])
        check(reader, expected, route, np.random.default_rng(0))
    assert "through h5py: for /v, the dataset cannot be read directly" in repr(reader)
    with pytest.raises(ValueError, match="crop 0 is out of range"):
        reader.crops([(41, 0, 0)], (2, 2, 2))
    if kind != "core driver":
        check(reader, expected, route, np.random.default_rng(1))


@pytest.mark.parametrize("mode", [Zfp(rate=8), Zfp(accuracy=0.01)], ids=str)
def test_a_checksum_is_verified_at_the_first_touch(path, route, keep, mode):
    files.write(path, fields.smooth(SHAPE), mode, CHUNKS, fletcher32=True)
    expected, chunk = files.read(path), files.stored_chunks(path)[0]
    files.replace_first_chunk(path, chunk[:-9] + b"damage" + chunk[-3:])
    with pytest.raises(h5zfp.DamagedError, match="fletcher32"):
        reader = Reader(h5py.File(path)["v"], keep=keep)
        assert files.same_bits(reader[8:], expected[8:])
        reader.read(s_[0, 0, :2], device=device_of(route))
