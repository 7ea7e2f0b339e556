"""`h5zfp.write(dataset, array, selection)` stores the bytes that `dataset[selection] = array` would."""

import contextlib
import io

import h5py
import numpy as np
import pytest
from numpy import s_

import h5zfp
from h5tests.support import fields, files, process, routes, stock
from h5zfp import Zfp

SHAPE, CHUNKS = (13, 22, 19), (8, 9, 12)
VALUES = fields.smooth(SHAPE)
MODES = {"rate": Zfp(rate=9.3), "accuracy": Zfp(accuracy=0.01)}


@pytest.fixture(params=MODES)
def mode(request):
    return MODES[request.param]


def create(path, mode, chunks=CHUNKS, shape=SHAPE, dtype="f4", **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", shape, dtype, chunks=chunks, **mode, **options)
    return path


def write(route, path, values, selection=...):
    with h5py.File(path, "r+") as file:
        route.write(file["v"], values, selection)


def assign(path, values, selection=...):
    with h5py.File(path, "r+") as file:
        file["v"][selection] = values


@pytest.mark.parametrize("seed", range(60))
def test_random_datasets_and_selections(path, other, route, seed):
    random = np.random.default_rng(seed)
    (shape, chunks), dtype = routes.random_layout(random), random.choice(["f4", "f8", "i4", "i8"])
    options = {"maxshape": tuple(map(max, shape, chunks)), "fletcher32": random.random() < 0.3}
    mode = routes.random_compression(random, dtype)
    create(path, mode, chunks, shape, dtype, **options)
    with stock.registered():
        create(other, mode, chunks, shape, dtype, **options)
    for step, selection in enumerate([..., *(routes.random_selection(random, shape) for _ in range(3))]):
        values = np.asarray(fields.smooth(shape, dtype, seed + step)[selection])
        write(route, path, values, selection)
        # Only a chunk's first write has H5Z-ZFP's bytes. Later ones have our filter's.
        with stock.registered() if step == 0 else contextlib.nullcontext():
            assign(other, values, selection)
        assert files.stored_chunks(path) == files.stored_chunks(other), selection


def test_whole_chunks_are_encoded_where_the_backend_says(path, other, route, mode):
    values, before = VALUES[:8, :18, :12], route.count("encoded_chunks")
    write(route, create(path, mode, shape=values.shape), values)
    assert route.count("encoded_chunks") - before == 2
    assert files.stored_chunks(path) == files.stored_chunks(stock.write(other, values, mode, CHUNKS))


def test_values_that_need_a_trailer(path, other, route, mode):
    values = VALUES.copy()
    values[::3, :9:4, 1::6], values[8:, :5, :5], values[-1, -1, -1] = np.nan, -9999, np.inf
    write(route, create(path, mode, fillvalue=-9999), values)
    files.write(other, values, mode, CHUNKS, fillvalue=-9999)
    assert files.stored_chunks(path) == files.stored_chunks(other)
    assert np.array_equal(np.isnan(files.read(path)), np.isnan(values))


@pytest.mark.parametrize("fill", [None, fields.NETCDF_FILL])
def test_part_of_a_chunk_that_was_never_written(path, other, route, mode, fill):
    write(route, create(path, mode, fillvalue=fill), VALUES[2:5, 7:11], s_[2:5, 7:11])
    assign(create(other, mode, fillvalue=fill), VALUES[2:5, 7:11], s_[2:5, 7:11])
    assert files.same_bits(files.read(path), files.read(other))
    with h5py.File(path) as file:
        assert file["v"].id.get_num_chunks() == 4


def test_the_rest_of_a_chunk_is_kept(path, route):
    """Even if it is only in HDF5's cache so far, which must not go on to hide the new values."""
    expected = VALUES.copy()
    expected[3, 5:12], expected[4, ::2, 7] = 1, 2
    with h5py.File(files.write(path, VALUES, Zfp(reversible=True), CHUNKS), "r+") as file:
        file["v"][3, 5:12] = 1
        route.write(file["v"], expected[4, ::2, 7], s_[4, ::2, 7])
        assert files.same_bits(file["v"][...], expected)
    assert files.same_bits(stock.read(path), expected)


def test_a_cached_chunk_is_replaced(path, route):
    with h5py.File(create(path, Zfp(reversible=True)), "r+") as file:
        dataset = file["v"]
        dataset[:4] = 1
        route.write(dataset, VALUES)
        assert files.same_bits(dataset[...], VALUES)
    assert files.same_bits(stock.read(path), VALUES)


@pytest.mark.parametrize("selection", [s_[:], s_[1:]], ids=str)
@pytest.mark.parametrize("rate", [8, 32])
def test_over_a_chunk_that_the_filter_left_raw(path, other, route, rate, selection):
    """At rate 32 the new chunk has the size of the old."""
    values = VALUES[:8, :8, :8]
    with h5py.File(create(path, Zfp(rate=rate), values.shape, values.shape), "r+") as file:
        file["v"].id.write_direct_chunk((0, 0, 0), values.tobytes(), filter_mask=1)
    write(route, path, values[selection], selection)
    assert files.stored_chunks(path) == files.stored_chunks(stock.write(other, values, Zfp(rate=rate)))


def test_into_a_file_from_a_big_endian_machine(path, other, data_folder, route):
    for copy in (path, other):
        copy.write_bytes((data_folder / "h5z-zfp" / "test_zfp_be.h5").read_bytes())
        with h5py.File(copy, "r+") as file:
            file.move("compressed", "v")
    values = files.read(path)[::-1][100:700]
    write(route, path, values, s_[100:700])
    assign(other, values, s_[100:700])
    assert files.stored_chunks(path) == files.stored_chunks(other)
    assert np.abs(files.read(path)[100:700] - values).max() < 0.1


@pytest.mark.parametrize(
    "index",
    [
        lambda big: big[1:14, :22, 3:22],
        lambda big: big[::-2, ::-1, ::2][:13, :22, :19],
        lambda big: big.T[:13, :22, :19],
    ],
    ids=["box", "reversed", "transposed"],
)
def test_an_array_that_is_not_contiguous(path, other, route, mode, index):
    big = fields.smooth((26, 23, 38))
    with h5py.File(create(path, mode), "r+") as file:
        h5zfp.write(file["v"], route.view(route.array(big), index))
    assert files.stored_chunks(path) == files.stored_chunks(stock.write(other, index(big), mode, CHUNKS))


def test_host_arrays_of_other_kinds(path):
    packed = np.zeros(8, "u1,f8")
    packed["f1"] = np.arange(8)
    rows = [packed["f1"], np.arange(8, dtype=">f8"), np.broadcast_to(3.0, 8), [0.5] * 8]
    with h5py.File(create(path, Zfp(reversible=True), (1, 8), (len(rows), 8), "f8"), "r+") as file:
        for number, row in enumerate(rows):
            h5zfp.write(file["v"], row, number)
    assert np.array_equal(files.read(path), rows)


def test_selections_that_only_h5py_knows(path, route):
    expected = np.zeros_like(VALUES)
    expected[[1, 4, 11], 2:5] = VALUES[:3, :3]
    write(route, create(path, Zfp(reversible=True)), VALUES[:3, :3], s_[[1, 4, 11], 2:5])
    write(route, path, VALUES[:0], s_[5:5])
    assert files.same_bits(files.read(path), expected)


@pytest.mark.parametrize("dtype", ["f2", ">f8", "u1", ">i2"])
@pytest.mark.parametrize("options", [{}, {"chunks": CHUNKS, "compression": "gzip"}], ids=len)
def test_numbers_without_zfp(path, route, dtype, options):
    values, expected = (VALUES + 100).astype(dtype), np.zeros(SHAPE, dtype)
    expected[1::2, 3] = values[:6, 0]
    with h5py.File(path, "w") as file:
        route.write(file.create_dataset("v", SHAPE, dtype, **options), values[:6, 0], s_[1::2, 3])
        route.write(file.create_dataset("scalar", (), dtype), np.array(7, dtype))
    assert files.same_bits(files.read(path), expected)
    assert files.read(path, "scalar") == 7


def test_a_file_in_memory(other, route, mode):
    write(route, create(stream := io.BytesIO(), mode), VALUES)
    assert files.stored_chunks(stream) == files.stored_chunks(stock.write(other, VALUES, mode, CHUNKS))


def test_a_refused_write_changes_nothing(path, route):
    before = files.stored_chunks(files.write(path, VALUES, Zfp(rate=8), CHUNKS))
    with pytest.raises(ValueError, match=r"shape \(13, 22, 18\), and the selection \(13, 22, 19\)"):
        write(route, path, VALUES[..., 1:])
    with pytest.raises(TypeError, match="holds float64, and the dataset float32"):
        write(route, path, VALUES.astype("f8"))
    with h5py.File(path) as file, pytest.raises(ValueError, match="open for reading only"):
        route.write(dataset := file["v"], VALUES)
    with pytest.raises(ValueError, match="file has been closed"):
        route.write(dataset, VALUES)
    assert files.stored_chunks(path) == before


@pytest.mark.parametrize(
    ("mode", "part", "warnings"), [("rate=8", "1:3", 1), ("rate=8", "8:, 18:", 0), ("reversible=True", "1:3", 0)]
)
def test_encoding_lossy_values_again_earns_one_warning(path, mode, part, warnings):
    code = f"""
        values = fields.smooth({SHAPE})
        with h5py.File(files.write(args[0], values, h5zfp.Zfp({mode}), {CHUNKS}), "r+") as file:
            h5zfp.write(file["v"], values[{part}], np.s_[{part}])
    """
    assert process.python(code, path).stderr.count("encodes the rest of it again") == warnings
