"""The tests of values that zfp cannot hold, again with the GPU forced."""

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import cuda, fields, files
from h5tests.test_values import *  # noqa: F403
from h5tests.test_values import LOSSY, holes

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def only_the_gpu_decodes(gpu):
    before = h5zfp.stats()["cpu"]["decoded_chunks"]
    yield
    assert h5zfp.stats()["cpu"]["decoded_chunks"] == before


def with_holes(dtype, special):
    values = fields.smooth((16, 12, 12), dtype)
    values[:8][holes((8, 12, 12))] = special
    return values


AWKWARD = {
    "nan": with_holes("f4", np.nan),
    "infinity": with_holes("f8", -np.inf),
    "fill": with_holes("f4", 9999),
    "undeclared fill": with_holes("f4", 1e20),
    "largest floats": with_holes("f8", np.finfo("f8").max),
    "subnormals": fields.smooth((16, 12, 12)) * np.float32(1e-41),
    "tiny": fields.smooth((16, 12, 12), "f8") * 1e-297,
    "large integers": with_holes("i4", 2**30),
    "unsigned near zero": np.maximum(fields.smooth((16, 12, 12), "i8"), 0).astype("u8"),
}


@pytest.mark.parametrize("mode", LOSSY)
@pytest.mark.parametrize("kind", AWKWARD)
def test_a_device_array_is_stored_as_the_cpu_would(path, other, set_backend, kind, mode):
    values, compression, chunks = AWKWARD[kind], h5zfp.Zfp(**LOSSY[mode]), (4, 12, 12)
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("v", values.shape, values.dtype, chunks=chunks, fillvalue=9999, **compression)
        h5zfp.write(dataset, cuda.Array(values))
    set_backend("cpu")
    files.write(other, values, compression, chunks, fillvalue=9999)
    assert files.stored_chunks(path) == files.stored_chunks(other)


@pytest.mark.parametrize("land", [np.nan, fields.NETCDF_FILL])
@pytest.mark.parametrize("dtype", ["f4", ">f8"])
@pytest.mark.parametrize("mode", ["rate", "accuracy"])
def test_masked_chunks_and_edge_chunks_stay_on_the_gpu(path, other, set_backend, mode, dtype, land):
    values, compression, chunks = fields.smooth((13, 14, 15)).astype(dtype), h5zfp.Zfp(**LOSSY[mode]), (6, 8, 8)
    values[holes(values.shape)] = land
    before = h5zfp.stats()["cpu"]["encoded_chunks"]
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("v", values.shape, dtype, chunks=chunks, fillvalue=land, **compression)
        h5zfp.write(dataset, cuda.Array(values))
    assert h5zfp.stats()["cpu"]["encoded_chunks"] == before
    set_backend("cpu")
    files.write(other, values, compression, chunks, fillvalue=land)
    assert files.stored_chunks(path) == files.stored_chunks(other)
