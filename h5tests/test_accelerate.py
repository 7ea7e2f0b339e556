"""`h5zfp.accelerate`: h5py's results and exceptions, by the direct path where that is sure."""

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, stock
from h5zfp import Zfp
from h5zfp._bridges import accelerate

VALUES, CHUNKS = fields.smooth((40, 128, 130)), (8, 64, 64)
LARGE = [..., (), np.s_[:], np.s_[3:-2, ..., 1:], np.s_[::2], np.s_[0:999, :, np.int64(2) :], np.s_[..., :100]]
OTHERS = [
    0,
    -1,
    np.s_[1, 2, 3],
    np.s_[..., 5],
    np.s_[2:9, 3:7],
    np.s_[9:2],
    [*range(30)],
    VALUES.max() == VALUES,
    np.s_[:, True],
]
WRONG = [40, np.s_[::-1], np.s_[::0], np.s_[:, :, :, :], None, np.s_[:, None], "x", 1.5, np.s_[..., ...], np.s_[0.5:]]


@pytest.fixture
def direct_reads(monkeypatch):
    """Accelerates h5py, and lists the reads that succeed by the direct path."""
    calls = []

    def read(*arguments, **options):
        result = h5zfp.read(*arguments, **options)
        calls.append(arguments)
        return result

    monkeypatch.setattr(accelerate, "read", read)
    h5zfp.accelerate()
    yield calls
    h5zfp.accelerate(False)


def outcome(call):
    try:
        result = call()
    except Exception as error:
        return type(error), str(error)
    return type(result), result.dtype, result.shape, result.tobytes()


def both_outcomes(path, call, **options):
    found = []
    for enabled in (False, True):
        h5zfp.accelerate(enabled)
        with h5py.File(path, **options) as file:
            found.append(outcome(lambda: call(file["v"])))
    return found


@pytest.mark.parametrize(("dtype", "compression"), [("f4", Zfp(accuracy=0.01)), (">f8", Zfp(reversible=True))])
def test_results_and_exceptions_are_h5pys(path, direct_reads, dtype, compression):
    files.write(path, VALUES.astype(dtype), compression, CHUNKS, fletcher32=dtype == "f4")
    for number, index in enumerate(LARGE + OTHERS + WRONG):
        plain, accelerated = both_outcomes(path, lambda dataset, index=index: dataset[index], rdcc_nbytes=1 << 20)
        assert plain == accelerated, index
        assert len(direct_reads) == min(number + 1, len(LARGE)), index


def test_other_ways_to_read(path, direct_reads):
    def into(shape, dtype, *selections):
        def call(dataset):
            array = np.zeros(shape, dtype)
            dataset.read_direct(array, *selections)
            return array

        return call

    stock.write(path, VALUES, Zfp(rate=8), CHUNKS)
    direct = [np.asarray, into(VALUES.shape, "f4"), into((2, 30, 128, 130), "f4", np.s_[5:35], np.s_[1])]
    converted = [lambda dataset: dataset.astype("i2")[...], into(VALUES.shape, "f8")]
    for call in [*direct, *converted, into((2, *VALUES.shape), "f4"), into((41, 128, 130), "f4")]:
        plain, accelerated = both_outcomes(path, call)
        assert plain == accelerated
    assert len(direct_reads) == len(direct)


def test_what_it_leaves_to_h5py(path, direct_reads):
    def assert_left(call=lambda dataset: dataset[...], **options):
        plain, accelerated = both_outcomes(path, call, **options)
        assert plain == accelerated
        assert not direct_reads
        return plain[0]

    files.write(path, VALUES, Zfp(rate=8), (40, 64, 64))
    assert assert_left(mode="r+") is np.ndarray
    assert assert_left(lambda dataset: dataset[:16], rdcc_nbytes=64 << 20) is np.ndarray
    files.replace_first_chunk(path, b"short")
    assert assert_left() is OSError
    for values, compression in [(VALUES, "gzip"), (VALUES, None), (np.zeros(9, "S3,f4"), None)]:
        files.write(path, values, compression)
        assert assert_left() is np.ndarray
    for values in [1.5, "text", h5py.Empty("f4"), np.zeros((0, 3))]:
        with h5py.File(path, "w") as file:
            file["v"] = values
        assert_left(lambda dataset: np.asarray(repr(dataset[()])))
        assert_left(lambda dataset: (dataset.file.close(), dataset[...])[1])


def test_it_is_off_by_default_and_can_be_undone():
    before = dict(vars(h5py.Dataset))
    assert type(before["__getitem__"]) is type(before["__setitem__"])
    h5zfp.accelerate()
    h5zfp.accelerate()
    assert dict(vars(h5py.Dataset)) != before
    h5zfp.accelerate(False)
    assert dict(vars(h5py.Dataset)) == before


def test_cells_that_h5py_leaves_alone_stay(path, direct_reads):
    def into_fives(dataset):
        dataset.read_direct(array := np.full(dataset.shape, 5, "f4"))
        return array

    for steps, is_direct in [(16, False), (40, True)]:
        with h5py.File(path, "w") as file:
            creation = files.creation_list(CHUNKS, [(files.ZFP, 0, Zfp(rate=8).filter_options)])
            creation.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            space = h5py.h5s.create_simple(VALUES.shape)
            h5py.Dataset(h5py.h5d.create(file.id, b"v", h5py.h5t.NATIVE_FLOAT, space, creation))[:steps] = 1
        plain, accelerated = both_outcomes(path, into_fives)
        assert plain == accelerated
        assert bool(direct_reads) == is_direct


def test_a_read_that_is_repeated_is_left_to_the_cache(path, direct_reads):
    with h5py.File(files.write(path, VALUES, Zfp(rate=8), CHUNKS), rdcc_nbytes=64 << 20) as file:
        dataset = file["v"]
        assert files.same_bits(dataset[...], dataset[...])
    assert len(direct_reads) == 1
