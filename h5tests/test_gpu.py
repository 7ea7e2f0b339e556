"""The filter on the GPU, and `auto` when the GPU lets it down."""

import ctypes.util
import textwrap

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import auto, cuda, fields, files, process, stock
from h5zfp import Zfp

pytestmark = pytest.mark.gpu
source, run = auto.source, auto.run

MODES = {
    "rate": {"rate": 11.3},
    "22 planes": {"minbits": 1, "maxbits": 16657, "maxprec": 22, "minexp": -1074},
    "unlimited": {"minbits": 1, "maxbits": 16658, "maxprec": 64, "minexp": -1074},
    "expert": {"minbits": 40, "maxbits": 900, "maxprec": 24, "minexp": -12},
    "reversible": {"reversible": True},
}
LAYOUTS = [((701,), (300,)), ((45, 50), (30, 21)), ((13, 1, 14, 15), (9, 1, 14, 8)), ((6, 7, 8, 9), (6, 5, 8, 9))]


def check_read_on_gpu(path):
    expected, before = stock.read(path), h5zfp.stats()
    assert files.same_bits(files.read(path), expected)
    after = h5zfp.stats()
    assert after["cpu"] == before["cpu"]
    assert after["gpu"]["decoded_chunks"] - before["gpu"]["decoded_chunks"] == len(files.stored_chunks(path))


@pytest.mark.parametrize(("shape", "chunks"), LAYOUTS, ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
@pytest.mark.parametrize("mode", MODES)
def test_the_gpu_reads_and_writes_what_stock_does(gpu, path, other, mode, dtype, shape, chunks):
    arguments = (fields.smooth(shape, dtype), Zfp(**MODES[mode]), chunks)
    stock.write(other, *arguments)
    # The write comes first: values that the filter has just decoded are a rewrite, which the CPU does.
    before = h5zfp.stats()["gpu"]["encoded_chunks"]
    assert files.stored_chunks(files.write(path, *arguments)) == files.stored_chunks(other)
    assert h5zfp.stats()["gpu"]["encoded_chunks"] > before
    check_read_on_gpu(other)


@pytest.mark.parametrize("mode", ["rate", "accuracy"])
def test_real_fields(gpu, path, real_field, mode):
    values = real_field[: len(real_field) // 8 + 1] if cuda.IS_SIMULATED else real_field
    tolerance = 1e-3 * float(np.ptp(np.percentile(values, [5, 50])))
    chunks = tuple(size // 2 + 1 for size in values.shape)
    check_read_on_gpu(stock.write(path, values, Zfp(**{mode: 8 if mode == "rate" else tolerance}), chunks))


@pytest.mark.parametrize("name", ["030040", "050", "110050", "le", "be"])
def test_files_from_old_releases_and_big_endian_machines(gpu, path, data_folder, name):
    with h5py.File(data_folder / "h5z-zfp" / f"test_zfp_{name}.h5") as old, h5py.File(path, "w") as file:
        old.copy("compressed", file, "v")
    check_read_on_gpu(path)


def test_hdf5s_tools_decode_on_the_gpu(gpu, tool, source, path):
    assert "the GPU decoded 4 chunks" in tool("h5repack", "--filter=NONE", source, path, H5ZFP_LOG="info").stderr
    assert files.filters(path) == {}
    assert files.same_bits(files.read(path), stock.read(source))


def test_auto_tries_a_gpu_that_works(gpu, run):
    code = """
        until("the GPU is ready", read)
        until("", lambda: [read() for _ in range(5)])
        assert h5zfp.stats()["gpu"]["decoded_chunks"] > 0
    """
    run(code)


def check_falls_back(run, work, message, before="", **variables):
    code = f"{before}\nuntil({message!r}, {work}); read(); read_directly(); write(); print(h5zfp.stats()['gpu'])"
    assert str(dict.fromkeys(h5zfp.stats()["gpu"], 0)) in run(code, **variables)


def test_auto_without_a_driver(simulated_gpu, run):
    if ctypes.util.find_library("cuda") not in (None, "libcuda.so"):
        pytest.skip("this machine has an NVIDIA driver")
    check_falls_back(run, "read", "no NVIDIA driver was found", LD_LIBRARY_PATH=None)


def test_auto_without_a_device(gpu, run):
    check_falls_back(run, "read", "(CUDA error 100)", CUDA_VISIBLE_DEVICES="", FAKE_CUDA_FAULT="no-device")


@pytest.mark.parametrize(
    ("fault", "work", "message"),
    [
        ("old-driver", "read", "too old: it has CUDA 11.4"),
        ("module", "read", "staying on the CPU"),
        ("no-memory", "read", "carrying on with the CPU: the GPU cannot be used: out of memory"),
        ("no-memory", "read_directly", "carrying on with the CPU: the GPU cannot be used: out of memory"),
        ("launch", "read", "carrying on with the CPU"),
        ("launch", "read_directly", "carrying on with the CPU"),
        ("launch", "write", "carrying on with the CPU"),
    ],
)
def test_auto_when_the_gpu_fails(simulated_gpu, run, fault, work, message):
    check_falls_back(run, work, message, FAKE_CUDA_FAULT=fault)


def test_auto_when_another_library_has_filled_the_gpu(real_gpu, run):
    fill = """
        import ctypes
        context, address = ctypes.c_void_p(), ctypes.c_size_t()
        assert cuda.driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert cuda.driver().cuCtxPushCurrent_v2(context) == 0
        for power in range(36, 11, -1):
            while cuda.driver().cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(1 << power)) == 0:
                pass
    """
    check_falls_back(run, "read", "out of memory", textwrap.dedent(fill))


@pytest.mark.parametrize("fault", ["no-memory", "module", "launch"])
def test_a_forced_gpu_that_fails_stops_reads_and_loses_no_write(simulated_gpu, run, fault):
    code = """
        import pytest
        write()
        pytest.raises(OSError, read)
        pytest.raises(h5zfp.GpuError, read_directly).match("the GPU cannot be used")
    """
    run(code, H5ZFP_BACKEND="gpu", FAKE_CUDA_FAULT=fault)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("array = h5zfp.read(dataset, device='cuda')", "start workers with spawn"),
        ("array = cuda.Array(values)", "has not started CUDA in this process"),
    ],
)
def test_a_child_forked_after_cuda_started_uses_the_cpu(gpu, run, start, cause):
    code = f"""
        import pytest
        dataset = h5py.File(args[0])["v"]
        {start}
        if not os.fork():
            until("{cause}", read_directly)
            read(), write()
            assert not any(h5zfp.stats()["gpu"].values())
            pytest.raises(h5zfp.GpuError, h5zfp.read, dataset, device="cuda").match("forked")
            if isinstance(array, h5zfp.DeviceArray):
                del array
            os._exit(0)
        assert os.wait()[1] == 0
        assert files.same_bits(cuda.download(h5zfp.read(dataset, device="cuda")), expected)
    """
    run(code)


def test_a_child_forked_before_cuda_started_has_the_gpu(gpu, run):
    run("child = os.fork(); read(); assert not child or os.wait()[1] == 0", H5ZFP_BACKEND="gpu")


@pytest.mark.parametrize("has_context", [False, True])
def test_the_callers_context_stays_current(gpu, run, has_context):
    code = f"""
        import ctypes
        own, current = ctypes.c_void_p(), ctypes.c_void_p()
        assert not {has_context} or cuda.driver().cuCtxCreate_v2(ctypes.byref(own), 0, 0) == 0
        for work in (read, write, read_directly, lambda: h5zfp.read(h5py.File(args[0])["v"], device="cuda")):
            work()
            assert cuda.driver().cuCtxGetCurrent(ctypes.byref(current)) == 0
            assert current.value == own.value
    """
    run(code, H5ZFP_BACKEND="gpu")


@pytest.mark.parametrize(("backend", "starts"), [("auto", False), ("cpu", False), ("gpu", True)])
def test_a_short_read_never_starts_cuda(gpu, run, backend, starts):
    code = "read(); read_directly(); write(); print(open('/proc/self/maps').read())"
    assert ("libcuda" in run(code, H5ZFP_BACKEND=backend, H5ZFP_SIMD="auto")) == starts


@pytest.mark.parametrize(("backend", "starts"), [("auto", False), ("gpu", True)])
def test_h5dump_of_a_small_file_never_starts_cuda(gpu, source, backend, starts):
    done = process.run(process.program("h5dump"), source, H5ZFP_BACKEND=backend, LD_DEBUG="files")
    assert ("libcuda" in done.stderr) == starts


@pytest.mark.parametrize(
    ("variables", "ordinal"),
    [
        ({}, 0),
        ({"OMPI_COMM_WORLD_LOCAL_RANK": 2}, 2),
        ({"MPI_LOCALRANKID": 1}, 1),
        ({"MV2_COMM_WORLD_LOCAL_RANK": 1}, 1),
        ({"PALS_LOCAL_RANKID": 2}, 2),
        ({"PMI_LOCAL_RANK": 3}, 3),
        ({"FLUX_TASK_LOCAL_ID": 1, "SLURM_LOCALID": 0}, 1),
        ({"SLURM_LOCALID": 7}, 3),
        ({"SLURM_LOCALID": 0, "LOCAL_RANK": 2}, 2),
        ({"SLURM_LOCALID": 1, "H5ZFP_DEVICE": " 3"}, 3),
    ],
    ids=str,
)
def test_the_ranks_on_a_node_take_the_devices_in_turn(simulated_gpu, source, variables, ordinal):
    code = "files.read(args[0]); print(h5zfp.read(h5py.File(args[0])['v'], 0, device='cuda').device)"
    done = process.python(code, source, FAKE_CUDA_DEVICES=4, H5ZFP_LOG="info", **variables)
    assert done.stdout.strip() == f"cuda:{ordinal}"
    assert [line for line in done.stderr.splitlines() if "using GPU" in line] == [
        f"h5zfp: using GPU {ordinal}, simulated GPU"
    ]


def test_a_device_that_does_not_exist(gpu, source):
    done = process.python("files.read(args[0])", source, status=1, H5ZFP_DEVICE=99)
    assert "there is no device 99; they are numbered from 0 to" in done.stderr
