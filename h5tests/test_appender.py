"""`h5zfp.Appender`, against one write of all the steps."""

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import cuda, fields, files, process, stock
from h5zfp import Appender, Zfp

STEPS, CHUNKS, LOSSY = fields.smooth((37, 30, 22)), (16, 16, 22), Zfp(accuracy=0.01)


def growing(file, axis=0, dtype="f4", **options):
    shape, most = list(STEPS.shape), list(STEPS.shape)
    shape[axis], most[axis] = 0, None
    return file.create_dataset("v", shape, dtype, **{"maxshape": most, "chunks": CHUNKS, **LOSSY} | options)


def encoded_chunks():
    return sum(counts["encoded_chunks"] for counts in h5zfp.stats().values())


@pytest.mark.parametrize(("axis", "dtype"), [(0, "f4"), (1, "f8"), (-1, ">f4")])
def test_each_chunk_is_encoded_once(path, other, axis, dtype):
    compression, before = Zfp(reversible=True) if dtype == ">f4" else LOSSY, encoded_chunks()
    with h5py.File(path, "w") as file, Appender(growing(file, axis, dtype, **compression), axis) as appender:
        reused = np.empty_like(STEPS.take(0, axis))
        for step in np.moveaxis(STEPS, axis, 0):
            reused[...] = step
            appender.append(reused)
    assert encoded_chunks() - before == len(files.stored_chunks(path))
    assert files.stored_chunks(path) == files.stored_chunks(
        files.write(other, STEPS.astype(dtype), compression, CHUNKS)
    )


def test_flushes_add_no_error(path, other):
    with h5py.File(path, "w") as file, Appender(growing(file)) as appender:
        for count, step in enumerate(STEPS, 1):
            appender.append(step)
            appender.flush()
            assert files.largest_error(file["v"][...], STEPS[:count]) <= 0.01
    whole_blocks = np.s_[:36, :28]
    assert files.same_bits(
        files.read(path)[whole_blocks], stock.read(stock.write(other, STEPS, LOSSY, CHUNKS))[whole_blocks]
    )


@pytest.mark.parametrize("fill", [None, np.nan])
def test_it_continues_inside_a_chunk(path, fill):
    with h5py.File(path, "w") as file:
        growing(file, fillvalue=fill)
    for run in np.split(STEPS, [5, 5, 19, 32]):
        with h5py.File(path, "r+") as file, Appender(file["v"]) as appender:
            for step in run:
                appender.append(step)
    assert files.largest_error(files.read(path), STEPS) <= 0.01


def test_an_exception_loses_no_step(path):
    with pytest.raises(KeyError), h5py.File(path, "w") as file, Appender(growing(file)) as appender:
        appender.append(STEPS[0])
        raise KeyError
    assert files.largest_error(files.read(path), STEPS[:1]) <= 0.01


def test_a_failed_write_can_be_tried_again(path, monkeypatch):
    def fail(*_):
        raise OSError("no space")

    with h5py.File(path, "w") as file, Appender(growing(file)) as appender:
        with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
            patch.setattr("h5zfp._access.appender.write", fail)
            for step in STEPS:
                appender.append(step)
        assert len(file["v"]) == 0
        for step in STEPS[16:]:
            appender.append(step)
    assert files.largest_error(files.read(path), STEPS) <= 0.01


def test_a_swmr_reader_sees_each_layer_and_no_space_is_lost(path, other):
    look = "print(h5py.File(args[0], swmr=True)['v'][...].astype('f8').sum())"
    with h5py.File(path, "w", libver="latest") as file:
        dataset = growing(file)
        file.swmr_mode = True
        with Appender(dataset) as appender:
            for step in STEPS:
                appender.append(step)
            seen = float(process.python(look, path).stdout)
    assert seen == files.read(path)[:32].astype("f8").sum()
    assert path.stat().st_size < files.write(other, STEPS, LOSSY, CHUNKS).stat().st_size + 4096


@pytest.mark.gpu
def test_steps_on_a_gpu(path, other, gpu):
    steps = cuda.Array(STEPS)
    with h5py.File(path, "w") as file, Appender(growing(file)) as appender:
        for number in range(len(STEPS)):
            appender.append(steps.view(lambda values, number=number: values[number]))
    assert files.stored_chunks(path) == files.stored_chunks(stock.write(other, STEPS, LOSSY, CHUNKS))


def test_numbers_in_a_plain_dataset(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("v", (0,), "u1", maxshape=(3,), chunks=(2,))
        with Appender(dataset) as appender:
            for step, cause in [(256, "cannot hold"), (1.5, "holds float64"), ([1], "shape")]:
                with pytest.raises((ValueError, TypeError), match=cause):
                    appender.append(step)
            for step in (7, 8, 9):
                appender.append(step)
            with pytest.raises(ValueError, match="maxshape"):
                appender.append(10)
    assert files.read(path).tolist() == [7, 8, 9]


def test_misuse_is_named(path):
    with h5py.File(path, "w") as file:
        with pytest.raises(ValueError, match="maxshape"):
            Appender(file.create_dataset("fixed", (4,), "f4"))
        with pytest.raises(ValueError, match="no axis 3"):
            Appender(growing(file), 3)
        appender = Appender(file["v"])
        appender.append(STEPS[0])
        file["v"].resize(2, axis=0)
        with pytest.raises(ValueError, match="something else has resized"):
            appender.flush()
    with pytest.raises(ValueError, match="closed, with 1 steps held"):
        appender.flush()
    with pytest.warns(RuntimeWarning, match="1 steps for /v were never stored"):
        del appender
    with h5py.File(path) as file, pytest.raises(ValueError, match="read-only"):
        Appender(file["v"])
