"""Device arrays, ours and other libraries': DLPack, `__cuda_array_interface__`, stream order and lifetime."""

import ctypes
import gc
import os
import pickle

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import cuda, fields, files, process, stock
from h5zfp import Zfp
from h5zfp._arrays import dlpack

SHAPE, CHUNKS = (16, 22, 19), (8, 9, 12)
VALUES = fields.smooth(SHAPE)
on_gpu = pytest.mark.gpu
# Otherwise JAX takes most of the device at its first array.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@pytest.fixture
def dataset(path):
    with h5py.File(stock.write(path, VALUES, Zfp(accuracy=0.01), CHUNKS)) as file:
        yield file["v"]


class OnlyDLPack:
    """Another library's array, which records the streams that it is asked for."""

    def __init__(self, array):
        self.array, self.__dlpack_device__, self.streams = array, array.__dlpack_device__, []

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        return self.array.__dlpack__(max_version=max_version)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


def check_written(path, other, array, values=VALUES):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("v", values.shape, "f4", chunks=CHUNKS, **Zfp(rate=8))
        h5zfp.write(dataset, array() if callable(array) else array)
    assert files.stored_chunks(path) == files.stored_chunks(stock.write(other, values, Zfp(rate=8), CHUNKS))


def test_cuda_without_a_gpu(dataset, path):
    code = "h5zfp.read(h5py.File(args[0])['v'], device='cuda')"
    done = process.python(code, path, status=1, H5ZFP_BACKEND="auto", CUDA_VISIBLE_DEVICES="")
    assert "GpuError: the GPU cannot be used: no " in done.stderr


def test_cuda_when_the_backend_is_the_cpu(dataset, set_backend):
    set_backend(" CPU")
    with pytest.raises(h5zfp.GpuError, match="the backend is set to cpu"):
        h5zfp.read(dataset, device="cuda")


@pytest.mark.parametrize("wrapper", [OnlyDLPack, OldDLPack])
def test_host_arrays_through_dlpack(dataset, tmp_path, other, wrapper):
    out = np.zeros(SHAPE[::-1], "f4").T
    h5zfp.read(dataset, out=wrapper(out))
    assert files.same_bits(out, dataset[...])
    check_written(tmp_path / "written.h5", other, wrapper(VALUES))


@on_gpu
@pytest.mark.parametrize("wrapper", [OnlyDLPack, OldDLPack])
def test_device_arrays_through_dlpack(gpu, dataset, tmp_path, other, wrapper):
    out = wrapper(h5zfp.read(dataset, np.s_[:8], device=" CUDA:0"))
    h5zfp.read(dataset, np.s_[8:], out=out)
    assert out.streams == [dlpack.LEGACY_STREAM]
    assert files.same_bits(cuda.download(out.array), dataset[8:])
    check_written(tmp_path / "written.h5", other, out, dataset[8:])


@on_gpu
@pytest.mark.parametrize("version", [None, (1, 0)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_capsule_describes_the_array_and_keeps_it_alive(gpu, dataset, dtype, version):
    array = h5zfp.read(dataset, 3, device="cuda", dtype=dtype)
    assert (array.shape, array.dtype, array.device, array.__dlpack_device__()) == (SHAPE[1:], dtype, "cuda:0", (2, 0))
    address, capsule = array.__cuda_array_interface__["data"][0], array.__dlpack__(stream=5, max_version=version)
    tensor, is_read_only = dlpack.opened(capsule)
    assert (tensor.data, tensor.device_type, tensor.type_name(), is_read_only) == (address, 2, dtype, False)
    assert tuple(tensor.shape[: tensor.ndim]) == SHAPE[1:]
    del array
    gc.collect()
    assert cuda.is_allocated(address)
    del capsule
    assert not cuda.is_allocated(address)


@on_gpu
def test_an_array_that_outlives_the_interpreter(gpu, dataset, path):
    code = "array = h5zfp.read(h5py.File(args[0])['v'], device='cuda'); sys.capsule = array.__dlpack__()"
    assert process.python(code, path).stderr == ""


@on_gpu
def test_what_a_device_array_cannot_do(gpu, dataset):
    array = h5zfp.read(dataset, device="cuda")
    with pytest.raises(TypeError, match="read it without device="):
        np.asarray(array)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(array)
    with pytest.raises(BufferError, match="makes no copies"):
        array.__dlpack__(dl_device=(1, 0))
    with pytest.raises(TypeError, match=r"comes from h5zfp\.read"):
        h5zfp.DeviceArray()


@on_gpu
def test_a_wrong_device_or_device_array(gpu, dataset):
    out = cuda.Array(np.zeros(SHAPE, "f4"))
    address = out.__cuda_array_interface__["data"][0]
    for arguments, error, cause in [
        ({"device": "cuda:99"}, h5zfp.GpuError, "there is no device 99"),
        ({"device": "cuda:1", "out": out}, ValueError, "out is on cuda:0, and device is 'cuda:1'"),
        ({"out": out.view(data=(address, True))}, ValueError, "out is read-only"),
        ({"out": out.view(data=(address + 1, False))}, ValueError, "not aligned for float32"),
        ({"out": out.view(data=(VALUES.ctypes.data, False))}, ValueError, "not in a CUDA device's memory"),
        ({"out": out.view(typestr=">f4")}, ValueError, "byte-swapped"),
    ]:
        with pytest.raises(error, match=cause):
            h5zfp.read(dataset, **arguments)
    assert not cuda.download(out).any()


@on_gpu
def test_an_array_too_large_for_the_device(gpu, dataset, other):
    with h5py.File(other, "w") as file, pytest.raises(h5zfp.GpuError, match=f"{4 << 42} bytes are needed"):
        h5zfp.read(file.create_dataset("v", (1 << 14,) * 3, "f4", chunks=(64,) * 3, **Zfp(rate=8)), device="cuda")
    assert files.same_bits(cuda.download(h5zfp.read(dataset, device="cuda")), dataset[...])


@on_gpu
def test_the_work_is_done_on_the_device_that_holds_the_array(simulated_gpu, dataset, path):
    code = """
        from h5tests.support import cuda
        dataset = h5py.File(args[0])["v"]
        out = h5zfp.read(dataset, out=cuda.Array(np.zeros(dataset.shape, "f4"), ordinal=2))
        assert h5zfp.read(dataset, device="cuda:1").__dlpack_device__() == (2, 1)
    """
    messages = process.python(code, path, FAKE_CUDA_DEVICES=3, H5ZFP_LOG="info").stderr
    assert [f"using GPU {ordinal}" in messages for ordinal in range(3)] == [False, True, True]


@on_gpu
@pytest.mark.parametrize(("stream", "awaited"), [(None, 1), (2, 2), (0x7000, 0x7000)])
def test_the_arrays_stream_is_waited_for(simulated_gpu, dataset, tmp_path, other, stream, awaited):
    array, seen = (
        cuda.Array(VALUES).view(stream=stream),
        ctypes.c_size_t.in_dll(cuda.driver(), "fake_cuda_awaited_stream"),
    )
    for call in (lambda: check_written(tmp_path / "written.h5", other, array), lambda: h5zfp.read(dataset, out=array)):
        seen.value = 0
        call()
        assert seen.value == awaited


@on_gpu
def test_pytorch(real_gpu, dataset):
    torch, expected = pytest.importorskip("torch"), dataset[...]
    array = h5zfp.read(dataset, device=torch.device("cuda"))
    address, tensor = array.__cuda_array_interface__["data"][0], torch.from_dlpack(array)
    assert tensor.data_ptr() == torch.as_tensor(array, device="cuda").data_ptr() == address
    del array
    assert files.same_bits(tensor.cpu().numpy(), expected)
    for dtype in (torch.float16, torch.bfloat16):
        assert torch.equal(torch.from_dlpack(h5zfp.read(dataset, device="cuda", dtype=dtype)), tensor.to(dtype))
        for options in ({"device": "cuda"}, {}, {"pin_memory": True}):
            out = torch.zeros(SHAPE[::-1], dtype=dtype, **options).permute(2, 1, 0)
            assert torch.equal(h5zfp.read(dataset, dtype=dtype, out=out).cuda(), tensor.to(dtype))
    assert torch.from_dlpack(h5zfp.read(dataset, np.s_[3:3], device="cuda")).shape == (0, *SHAPE[1:])
    assert torch.from_dlpack(h5zfp.read(dataset, (1, 2, 3), device="cuda")).item() == expected[1, 2, 3]
    del tensor
    assert not cuda.is_allocated(address)


@on_gpu
def test_work_that_pytorch_has_queued_comes_first(real_gpu, dataset, tmp_path, other):
    torch = pytest.importorskip("torch")
    source, tensor = torch.from_numpy(VALUES).cuda(), torch.zeros(SHAPE, device="cuda")
    # The first calls allocate and load kernels, which waits for the whole device.
    check_written(tmp_path / "written.h5", other, source)
    h5zfp.read(dataset, out=tensor)

    def copied_late():
        torch.cuda._sleep(400_000_000)
        return tensor.copy_(source)

    with torch.cuda.stream(torch.cuda.Stream()):
        check_written(tmp_path / "written.h5", other, copied_late)
        assert files.same_bits(h5zfp.read(dataset, out=copied_late()).cpu().numpy(), dataset[...])

        array = torch.from_dlpack(h5zfp.read(dataset, device="cuda"))
        torch.cuda._sleep(400_000_000)
        copy = array.clone()
        del array
        h5zfp.read(dataset, np.s_[1:], device="cuda")
        assert files.same_bits(copy.cpu().numpy(), dataset[...])


@on_gpu
def test_cupy(real_gpu, dataset, tmp_path, other):
    cupy = pytest.importorskip("cupy")
    for convert in (cupy.asarray, cupy.from_dlpack):
        assert files.same_bits(convert(h5zfp.read(dataset, device="cuda")).get(), dataset[...])
    with cupy.cuda.Stream(non_blocking=True):
        assert files.same_bits(h5zfp.read(dataset, out=cupy.zeros(SHAPE, "f4", "F")).get(), dataset[...])
        check_written(tmp_path / "written.h5", other, cupy.asarray(VALUES))


@on_gpu
def test_jax(real_gpu, dataset, tmp_path, other):
    jnp = pytest.importorskip("jax.numpy")
    array = jnp.from_dlpack(h5zfp.read(dataset, device="cuda"))
    assert array.device.platform == "gpu"
    assert files.same_bits(np.asarray(array), dataset[...])
    narrow = jnp.from_dlpack(h5zfp.read(dataset, device="cuda", dtype=jnp.bfloat16))
    assert np.array_equal(np.asarray(narrow), dataset[...].astype(jnp.bfloat16))
    check_written(tmp_path / "written.h5", other, jnp.asarray(VALUES))
    with pytest.raises(ValueError, match="out is read-only"):
        h5zfp.read(dataset, out=array)
