"""Lists along any axes, in `h5zfp.read` and in a `Reader`; and reads that do not wait."""

import ctypes

import h5py
import numpy as np
import pytest
from numpy import s_

import h5zfp
from h5tests.support import cuda, fields, files, process
from h5tests.support.readers import device_of, picked, random_lists
from h5tests.support.routes import random_layout
from h5zfp import Reader, Zfp

SHAPE, CHUNKS = (5, 6, 21, 30), (1, 1, 12, 16)


@pytest.fixture
def values(path):
    return files.read(files.write(path, fields.smooth(SHAPE), Zfp(accuracy=0.01), CHUNKS))


@pytest.mark.parametrize("access", ["r", "r+"])
@pytest.mark.parametrize("compression", [Zfp(accuracy=0.01), Zfp(rate=9), "gzip"], ids=str)
def test_random_lists_in_direct_reads(path, route, compression, access):
    for seed in range(10):
        random = np.random.default_rng(seed)
        shape, chunks = random_layout(random)
        values = files.read(files.write(path, fields.smooth(shape), compression, chunks, maxshape=[None] * len(shape)))
        selection, dtype = random_lists(random, shape), ["f4", "f2"][seed % 2]
        with h5py.File(path, access) as file:
            found = np.asarray(route.read(file["v"], selection, dtype=dtype))
        assert files.same_bits(found, picked(values, selection).astype(dtype)), selection


def test_only_the_listed_channels_are_decoded(path, values, route):
    dataset, before = h5py.File(path)["v"], route.count()
    assert files.same_bits(route.read(dataset, s_[2, [5, 0, 3]]), values[2, [5, 0, 3]])
    assert route.count() - before == 3 * 4


def test_crops_take_a_list_of_channels(path, values, route, keep):
    reader, starts = Reader.open(path, "v", keep=keep), [(0, 0, 3, 4), (3, 1, 9, 17)]
    found = route.values(reader.crops(starts, (2, [4, 0, 1], 8, 9), device=device_of(route)))
    assert files.same_bits(found[0], values[:2, [4, 0, 1], 3:11, 4:13])
    assert files.same_bits(found[1], values[3:, [5, 1, 2], 9:17, 17:26])


def test_an_array_with_no_axes_is_an_integer(path, values):
    class Tensor:
        def __init__(self, cells):
            self.tolist = lambda: cells

    dataset = h5py.File(path)["v"]
    for read in [Reader(dataset).read, lambda selection: h5zfp.read(dataset, selection)]:
        assert files.same_bits(read((np.array(-2), Tensor(3))), values[3, 3])
        assert files.same_bits(read((np.array([1], "u1"), Tensor([3]), range(2))), values[1:2, 3:4, :2])


@pytest.mark.gpu
@pytest.mark.parametrize("keep", ["cpu", "cuda"])
def test_a_read_that_does_not_wait_is_ordered_by_the_arrays_stream(simulated_gpu, path, values, keep):
    names = ["awaited", "followed", "following"]
    streams = [ctypes.c_ssize_t.in_dll(cuda.driver(), f"fake_cuda_{name}_stream") for name in names]
    reader, batch = Reader.open(path, "v", keep=keep), cuda.Array(np.zeros((1, 1, 6, 8, 9), "f2"))
    for stream in range(100, 140):
        out = batch.view(stream=stream)
        reader.crops([(stream % 5, 0, 5, 6)], (1, 6, 8, 9), dtype="f2", out=out, wait=False)
        assert [seen.value == stream for seen in streams] == [False, True, True]
    assert files.same_bits(cuda.download(batch)[0, 0], values[4, :, 5:13, 6:15].astype("f2"))
    with pytest.raises(ValueError, match="this one is on the host"):
        reader.read(out=np.empty(SHAPE, "f4"), wait=False)


@process.needs("torch")
@pytest.mark.gpu
@pytest.mark.parametrize("keep", ["cpu", "cuda"])
@pytest.mark.parametrize("has_own_stream", [False, True])
def test_pytorch_sees_queued_reads_in_their_order(real_gpu, path, values, keep, has_own_stream):
    import torch

    reader, batch, copies = Reader.open(path, "v", keep=keep), torch.empty(SHAPE[1:], device="cuda"), []
    with torch.cuda.stream(torch.cuda.Stream() if has_own_stream else None):
        for step in range(40):
            torch.cuda._sleep(10**6)
            batch.fill_(-1)
            reader.read(step % 5, out=batch, wait=False)
            copies.append(batch.clone())
        reader.close()
        found = torch.stack(copies).cpu().numpy()
    assert files.same_bits(found, np.concatenate([values] * 8))
