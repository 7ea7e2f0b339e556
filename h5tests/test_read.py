"""`h5zfp.read(dataset, selection)` is `dataset[selection]`, whatever the selection and whatever the chunks hold."""

import h5py
import numpy as np
import pytest
from numpy import s_

import h5zfp
from h5tests.support import fields, files, routes, stock
from h5zfp import Zfp

SHAPE, CHUNKS = (13, 22, 19), (8, 9, 12)
MODES = {"rate": Zfp(rate=9.3), "accuracy": Zfp(accuracy=0.01)}
PARTS = [..., s_[3:11, ::5, 13], s_[-1]]


@pytest.fixture(params=MODES)
def mode(request):
    return MODES[request.param]


@pytest.fixture
def dataset(path, mode):
    with h5py.File(stock.write(path, fields.smooth(SHAPE), mode, CHUNKS)) as file:
        yield file["v"]


@pytest.mark.parametrize("seed", range(60))
def test_random_datasets_and_selections(path, route, seed):
    random = np.random.default_rng(seed)
    (shape, chunks), dtype = routes.random_layout(random), random.choice(["f4", "f8", "i4", "i8", "u4", "u8"])
    options = {"maxshape": tuple(map(max, shape, chunks)), "fletcher32": random.random() < 0.3}
    stock.write(path, fields.smooth(shape, dtype, seed), routes.random_compression(random, dtype), chunks, **options)
    expected, count = stock.read(path), len(files.stored_chunks(path))
    with h5py.File(path, random.choice(["r", "r+"])) as file:
        before = route.count()
        assert files.same_bits(route.read(file["v"]), expected)
        assert route.count() - before == count
        for selection in (routes.random_selection(random, shape) for _ in range(4)):
            assert files.same_bits(np.asarray(route.read(file["v"], selection)), expected[selection]), selection


def test_slices_and_integers(dataset, route):
    route.check(dataset, (), 5, -13, np.uint8(3), s_[..., 4], s_[2, ..., -3], s_[1, 2, 3], s_[1, ..., 2, 3])
    route.check(dataset, s_[-5:, :-3:7, 2:900], s_[::12, ::21, 1 :: 10**12], s_[np.int64(2) : np.int64(4)])


def test_empty_selections(dataset, route):
    route.check(dataset, s_[3:3], s_[:, 50:], s_[2, 9:4, ::2])


def test_selections_that_only_h5py_knows(dataset, route):
    mask = fields.smooth(SHAPE) > 40
    route.check(dataset, s_[[1, 4, 11], 2:5], mask, s_[:, 3, mask[0, 0]], h5py.MultiBlockSlice(0, 4, 3, 2), s_[[], 1])


@pytest.mark.parametrize(
    "selection", [13, -14, s_[::-1], s_[::0], s_[0, 0, 0, 0], s_[..., ...], None, 1.5, "x"], ids=str
)
def test_a_bad_selection_raises_what_h5py_does(path, selection):
    with h5py.File(files.write(path, fields.smooth(SHAPE), Zfp(rate=8))) as file:
        with pytest.raises((IndexError, TypeError, ValueError)) as expected:
            file["v"][selection]
        with pytest.raises(expected.type):
            h5zfp.read(file["v"], selection)


def test_only_the_selected_cells_are_decoded(dataset, route):
    before = route.count(), route.count("decoded_bytes")
    route.read(dataset, s_[2, :9])
    assert (route.count() - before[0], route.count("decoded_bytes") - before[1]) == (2, 4 * 9 * 19)


@pytest.mark.parametrize("options", [{}, {"fillvalue": -999.9}, {"fillvalue": np.nan}, {"fill_time": "never"}], ids=str)
@pytest.mark.parametrize("access", ["r", "r+"])
def test_chunks_that_were_never_written(path, route, mode, options, access):
    with h5py.File(path, "w") as file:
        file.create_dataset("none", SHAPE, "f4", chunks=CHUNKS, **mode, **options)
        file.create_dataset("v", SHAPE, "f4", chunks=CHUNKS, **mode, **options)[8:, :9] = fields.smooth((5, 9, 19))
    with h5py.File(path, access) as file:
        route.check(file["none"], *PARTS)
        route.check(file["v"], *PARTS)


@pytest.mark.parametrize("access", ["r", "r+"])
def test_a_chunk_that_the_filter_left_raw(path, route, mode, access):
    raw = fields.smooth(CHUNKS, seed=1)
    with h5py.File(files.write(path, fields.smooth(SHAPE), mode, CHUNKS), "r+") as file:
        file["v"].id.write_direct_chunk((8, 0, 12), raw.tobytes(), filter_mask=1)
    assert files.same_bits(files.read(path)[8:, :9, 12:], raw[:5, :, :7])
    route.check_file(path, *PARTS, mode=access)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_trailers(path, route, mode, dtype):
    values = fields.smooth(SHAPE, dtype)
    values[::3, ::4, 1::6], values[:5, :5, :5], values[-1, -1, -1] = np.nan, -9999, np.inf
    files.write(path, values, mode, CHUNKS, fillvalue=-9999)
    assert np.array_equal(np.isnan(files.read(path)), np.isnan(values))
    route.check_file(path, *PARTS, s_[::3, ::2, 1::3], s_[1:4, 2:7, 3])


def test_a_plane_of_a_large_chunk_and_its_trailer(path, route):
    """At a fixed rate, the bytes between its blocks are not fetched."""
    values = fields.smooth((24, 40, 44))
    values[13, 3, ::7] = np.nan
    files.write(path, values, Zfp(rate=13.1))
    route.check_file(path, s_[13], s_[:, 3], s_[:, :, 43], s_[::13, ::37, 7])


@pytest.mark.parametrize("name", ["030040", "050", "110050", "le", "be"])
def test_files_from_old_releases_and_big_endian_machines(data_folder, route, name):
    with h5py.File(data_folder / "h5z-zfp" / f"test_zfp_{name}.h5") as file:
        before = route.count()
        route.read(file["compressed"])
        assert route.count() > before
        route.check(file["compressed"], ..., s_[100:900:7], 5)
        route.check(file["original"], ..., s_[100:900:7], 5)


@pytest.mark.parametrize("access", ["r", "r+"])
@pytest.mark.parametrize("damage", ["truncated", "fletcher32"])
def test_a_damaged_chunk_is_an_error(path, route, mode, damage, access):
    files.write(path, fields.smooth(SHAPE), mode, CHUNKS, fletcher32=damage == "fletcher32")
    chunk = files.stored_chunks(path)[0]
    files.replace_first_chunk(path, chunk[:40] if damage == "truncated" else chunk[:-9] + b"damage" + chunk[-3:])
    with h5py.File(path, access) as file:
        for selection in (..., s_[0, 0, :2]):
            with pytest.raises(h5zfp.DamagedError, match=damage):
                route.read(file["v"], selection)
        route.check(file["v"], s_[8:])
