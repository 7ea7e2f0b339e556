"""The library inside someone else's process: loading and unloading, fork, idle threads and memory."""

import re

import pytest

from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

THREADED = {"H5ZFP_BACKEND": "cpu", "H5ZFP_THREADS": 4}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Chunks that are worth several threads."""
    path = tmp_path_factory.mktemp("guest") / "large.h5"
    return stock.write(path, fields.smooth((128, 64, 64)), Zfp(accuracy=0.01), (64, 64, 64))


def test_it_links_neither_hdf5_nor_cuda_nor_python():
    needed = re.findall(r"NEEDED.*\[(\w+)", process.run(process.program("readelf"), "-d", process.LIBRARY).stdout)
    assert "libc" in needed
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread", "librt", "libgcc_s", "ld"}


def test_being_queried_does_no_work_and_closing_unloads_nothing():
    """HDF5 opens, queries and closes every library on its path, and closes ours while its threads live."""
    code = """
        import _ctypes, ctypes, os
        threads = os.listdir("/proc/self/task")
        library = ctypes.CDLL(args[0])
        library.H5PLget_plugin_info.restype = ctypes.POINTER(ctypes.c_int)
        assert library.H5PLget_plugin_type() == 0 and library.H5PLget_plugin_info()[:4] == [1, 32013, 1, 1]
        assert os.listdir("/proc/self/task") == threads
        _ctypes.dlclose(library._handle)
        assert "libh5zzfp" in open("/proc/self/maps").read()
    """
    assert process.python(code, process.LIBRARY, using="plugin", H5ZFP_BACKEND="would be reported").stderr == ""


def test_a_tool_exits_cleanly_with_threads_and_an_exit_report(tool, large, path):
    assert "totals" in tool("h5repack", "--filter=NONE", large, path, H5ZFP_LOG="info", **THREADED).stderr
    assert files.same_bits(files.read(path), stock.read(large))


def test_forked_children_get_a_pool_of_their_own(large, path):
    code = """
        import os, signal
        expected = files.read(args[0])
        for generation in range(3):
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                assert files.same_bits(files.read(args[0]), expected)
                break
            signal.alarm(60)
            assert files.same_bits(files.read(args[0]), expected)
            assert files.same_bits(files.read(files.write(args[1], expected, h5zfp.Zfp(reversible=True))), expected)
            assert len(os.listdir("/proc/self/task")) == 4
            assert h5zfp.stats()["cpu"]["decoded_chunks"] == 3
    """
    process.python(code, large, path, **THREADED)


@process.needs("netCDF4")
def test_two_hdf5s_call_the_filter_at_once(large):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        from h5tests.support import netcdf
        expected = files.read(args[0])
        repeat = lambda read: all(files.same_bits(read(args[0]), expected) for _ in range(20))
        with ThreadPoolExecutor(2) as threads:
            assert all(threads.map(repeat, [files.read, netcdf.read]))
    """
    process.python(code, large, **THREADED)


def test_idle_threads_never_wake(large):
    code = """
        import pathlib, time
        files.read(args[0])
        ours = [task for task in pathlib.Path("/proc/self/task").iterdir() if "h5zfp" in (task / "comm").read_text()]
        assert len(ours) == 3

        def states():
            lines = [line for task in ours for line in (task / "status").read_text().splitlines()]
            return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]

        for attempt in range(100):
            before = states()
            time.sleep(0.3)
            if states() == before and "running" not in str(before):
                break
        else:
            sys.exit("the threads kept running")
    """
    process.python(code, large, **THREADED)


@pytest.mark.parametrize("mode", ["rate=8", "accuracy=0.01"])
def test_memory_is_flat_over_100_000_chunks(path, mode):
    """The same chunks are coded again and again, so that HDF5's own index does not grow.

    They are read into one array, since `malloc` may or may not keep the pages of a freed one.
    """
    code = f"""
        values = fields.smooth((8000, 8, 8))
        values[::16, 3, 3] = np.nan
        result = np.ones_like(values)
        with h5py.File(args[0], "w", rdcc_nbytes=0) as file:
            dataset = file.create_dataset("v", data=values, chunks=(8, 8, 8), **h5zfp.Zfp({mode}))
            for _ in range(55):
                dataset[...] = values
                dataset.read_direct(result)
                print(open("/proc/self/statm").read().split()[1])
        assert min(h5zfp.stats()["cpu"]["encoded_chunks"], h5zfp.stats()["cpu"]["decoded_chunks"]) >= 55_000
    """
    pages = list(map(int, process.python(code, path, **THREADED).stdout.split()))
    # A leak of the smallest block that `malloc` gives, on each read or each write, would be 390 pages.
    assert pages[-1] - pages[4] < 256
