"""The preloaded `H5Dread` and `H5Dwrite` change nothing but the speed."""

import re
import sys

import numpy as np
import pytest

from h5tests.support import fields, files, process, transfers
from h5zfp import Zfp

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the preloaded library")
PRELOADED = {"LD_PRELOAD": process.PRELOAD, "H5ZFP_LOG": "info"}
VALUES, CHUNKS = fields.smooth((80, 96, 96)), (16, 32, 32)


def direct_calls(done):
    """The reads and the writes that a program's log counts as direct."""
    return [int(count) for count in re.findall(r"totals: (\d+) of \d+ calls of H5D", done.stderr)]


@pytest.mark.parametrize("python", [sys.executable, *process.OTHER_PYTHONS.values()], ids=["2", *process.OTHER_PYTHONS])
def test_results_bytes_and_errors_are_those_of_the_plugin_alone(tmp_path, python):
    command = [process.python_with_h5py(python), transfers.__file__, tmp_path]
    alone, preloaded = process.run(*command, PYTHONPATH=None), process.run(*command, PYTHONPATH=None, **PRELOADED)
    assert preloaded.stdout == alone.stdout
    assert direct_calls(preloaded) == [len(transfers.DIRECT_READS), len(transfers.DIRECT_WRITES)]


def test_h5repack_of_each_release(path, other, tmp_path, tool):
    files.write(path, VALUES, None, CHUNKS)
    tool("h5repack", "-f", "UD=32013,0,1,5", path, tmp_path / "alone.h5")
    assert direct_calls(tool("h5repack", "-f", "UD=32013,0,1,5", path, other, **PRELOADED)) == [0, 1]
    assert files.whole_chunks(other) == files.whole_chunks(tmp_path / "alone.h5")
    assert direct_calls(tool("h5repack", "-f", "NONE", other, path, **PRELOADED)) == [1, 0]
    assert files.same_bits(files.read(path), VALUES)


@process.needs("netCDF4")
def test_two_hdf5s_in_one_process(path):
    code = """
        import netCDF4
        for _ in range(2):
            with netCDF4.Dataset(args[0]) as theirs, h5py.File(args[0]) as file:
                assert files.same_bits(np.asarray(theirs["v"][...]), file["v"][...])
    """
    files.write(path, VALUES, Zfp(rate=8), CHUNKS)
    assert direct_calls(process.python(code, path, using="plugin", **PRELOADED)) == [4, 0]


def test_it_links_no_hdf5_and_does_nothing_in_other_programs():
    assert "hdf5" not in process.run(process.program("ldd"), process.PRELOAD).stdout
    done = process.run("cat", "/proc/self/maps", **PRELOADED)
    assert process.PRELOAD.name in done.stdout and process.LIBRARY.name not in done.stdout and not done.stderr


@pytest.mark.gpu
def test_a_buffer_in_gpu_memory(gpu, path, other):
    code = """
        from h5tests.support import cuda
        from types import SimpleNamespace
        expected = np.load(args[2])
        array = cuda.Array(np.zeros_like(expected))
        # h5py only passes this array's address on.
        unseen = np.asarray(SimpleNamespace(__array_interface__=array.__cuda_array_interface__))
        with h5py.File(args[0]) as file:
            file["v"].read_direct(unseen, np.s_[1:], np.s_[1:])
            file["v"].read_direct(unseen, np.s_[0], np.s_[0])
            try:
                file["v"].read_direct(unseen, np.s_[[0, 1, 5]], np.s_[:3])
            except RuntimeError as error:
                print(error)
        assert files.same_bits(cuda.download(array), expected)
        with h5py.File(args[1], "w") as file:
            file.create_dataset("v", unseen.shape, "f4", compression=32013).write_direct(unseen)
    """
    np.save(path.with_suffix(".npy"), files.read(files.write(path, VALUES[:20], Zfp(accuracy=0.01), CHUNKS)))
    done = process.python(code, path, other, path.with_suffix(".npy"), using="plugin", **PRELOADED)
    assert "not regular" in done.stdout and "the CPU decoded 0 chunks" in done.stderr
    assert files.same_bits(files.read(other), files.read(path))


@pytest.mark.gpu
def test_looking_at_a_buffer_does_not_start_cuda(gpu, path):
    code = """
        import ctypes
        from h5tests.support import cuda
        driver = ctypes.CDLL("libcuda.so" if cuda.IS_SIMULATED else "libcuda.so.1")
        files.read(args[0])
        assert driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != 0
    """
    files.write(path, VALUES, Zfp(rate=8), CHUNKS)
    assert direct_calls(process.python(code, path, using="plugin", H5ZFP_BACKEND="auto", **PRELOADED)) == [1, 0]
