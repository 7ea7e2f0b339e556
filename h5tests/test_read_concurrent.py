"""Direct calls beside other threads, in worker processes, under Ctrl-C, and within their memory."""

from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

from h5tests.support import fields, files, process, routes, stock
from h5zfp import Zfp

SHAPE, CHUNKS = (24, 22, 19), (8, 9, 12)
VALUES = fields.smooth(SHAPE)


@pytest.fixture
def source(path):
    return stock.write(path, VALUES, Zfp(accuracy=0.01), CHUNKS)


def test_threads_beside_plain_h5py_calls(source, other, route):
    expected = stock.read(source)

    def work(seed):
        random = np.random.default_rng(seed)
        with h5py.File(source) as own:
            for selection in (routes.random_selection(random, SHAPE) for _ in range(6)):
                dataset = (shared if seed % 2 else own)["v"]
                found = route.read(dataset, selection) if seed % 3 else dataset[selection]
                assert files.same_bits(np.asarray(found), np.asarray(expected[selection]))
        route.write(output.create_dataset(str(seed), SHAPE, "f4", chunks=CHUNKS, **Zfp(accuracy=0.01)), VALUES)

    with h5py.File(source) as shared, h5py.File(other, "w") as output, ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))
    assert all(files.same_bits(files.read(other, str(seed)), expected) for seed in range(6))


def read_plane(path, route, plane):
    with h5py.File(path) as file:
        before = route.count()
        return route.read(file["v"], plane), route.count() - before


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_loader_workers(source, route, method):
    """A child that is forked after CUDA has started cannot use it, so only then does the parent not read first."""
    code = f"""
        import functools, multiprocessing
        from h5tests.support import stock
        from h5tests.support.routes import Route
        from h5tests.test_read_concurrent import read_plane
        read, expected = functools.partial(read_plane, args[0], {route}), stock.read(args[0])
        if {route.backend == "cpu" or method != "fork"}:
            read(0)
        with multiprocessing.get_context("{method}").Pool(2) as workers:
            planes, counts = zip(*workers.map(read, range(24)))
        assert files.same_bits(np.stack(planes), expected) and set(counts) == {{6}}
    """
    process.python(code, source, H5ZFP_THREADS=3)


def test_children_share_a_file_that_was_open_at_the_fork(source):
    code = """
        import multiprocessing
        dataset = h5py.File(args[0])["v"]
        expected = h5zfp.read(dataset)

        def read(plane):
            return h5zfp.read(dataset, plane % 24)

        with multiprocessing.get_context("fork").Pool(3) as workers:
            assert files.same_bits(np.stack(workers.map(read, range(240))), np.concatenate([expected] * 10))
    """
    process.python(code, source, H5ZFP_BACKEND="cpu", H5ZFP_THREADS=3)


@pytest.mark.parametrize("call", ["read", "write"])
def test_ctrl_c_stops_a_long_call(path, route, call):
    """Millions of tiny chunks would take a minute or so."""
    code = f"""
        import os, pytest, signal, threading
        from h5tests.support.routes import Route
        signal.signal(signal.SIGINT, signal.default_int_handler)
        route, values = {route}, np.ones((4_000_000, 4), "f4")
        with h5py.File(args[0], "w") as file:
            dataset = file.create_dataset("v", values.shape, "f4", chunks=(1, 4), fillvalue=7, **h5zfp.Zfp(rate=16))
            array = route.array(values)
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
                h5zfp.read(dataset, out=array) if {call == "read"} else h5zfp.write(dataset, array)
            assert route.values(array)[-1, -1] == 1 and dataset[-1, -1] == 7
            route.write(dataset, values[:9], np.s_[-9:])
            route.check(dataset, np.s_[-20:])
    """
    process.python(code, path, H5ZFP_THREADS=2)


@pytest.mark.parametrize("mode", ["rate=24", "reversible=True"])
def test_extra_memory_stays_within_its_setting(path, mode):
    code = f"""
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        values = np.tile(fields.smooth((32, 64, 64)), (256, 1, 1))
        before = peak()
        with h5py.File(args[0], "w") as file:
            dataset = file.create_dataset("v", values.shape, "f4", chunks=(32, 32, 32), **h5zfp.Zfp({mode}))
            h5zfp.write(dataset, values)
            h5zfp.read(dataset, out=values)
        h5zfp.read(h5py.File(args[0])["v"], out=values)
        print(peak() - before)
    """
    extra = int(process.python(code, path, H5ZFP_BACKEND="cpu", H5ZFP_THREADS=4, H5ZFP_MEMORY=16).stdout)
    # HDF5's cache and the libraries' own pages come on top.
    assert extra < 32 << 20 < path.stat().st_size / 2
