"""A write leaves other blocks alone and every cell within its tolerance, and takes bounded memory."""

import platform
import sys

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stock
from h5tests.support.fields import NETCDF_FILL
from h5zfp import Zfp

LOSSY = {
    "rate": {"rate": 6},
    "precision": {"precision": 12},
    "accuracy": {"accuracy": 0.25, "quantize": False},
    "expert": {"minbits": 1, "maxbits": 400, "maxprec": 14, "minexp": -4},
}
ROUTES = {"filter": h5py.Dataset.__setitem__, "direct": lambda dataset, at, values: h5zfp.write(dataset, values, at)}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dtype", ["f4", ">f8"])
@pytest.mark.parametrize("land", [None, np.nan, NETCDF_FILL])
@pytest.mark.parametrize("mode", LOSSY)
def test_other_blocks_never_move(path, mode, land, dtype, route):
    values, random = fields.smooth((13, 14, 30)).astype(dtype), np.random.default_rng(0)
    if land is not None:
        values[random.random(values.shape) < 0.2] = land
    before = files.read(files.write(path, values, Zfp(**LOSSY[mode]), (13, 14, 15), fillvalue=land))
    for _ in range(4):
        with h5py.File(path, "r+") as file:
            ROUTES[route](file["v"], np.s_[4:8], random.normal(0, 50, (4, 14, 30)).astype(dtype))
    others = np.r_[:4, 8:13]
    assert files.same_bits(files.read(path)[others], before[others])
    assert not files.same_bits(files.read(path)[4:8], before[4:8])
    is_sea = np.abs(files.read(path)) < 1e30
    assert files.same_bits(stock.read(path)[is_sea], files.read(path)[is_sea])


def test_chunks_that_wait_in_the_cache_are_told_apart(path):
    """They are read before any write, and flushed twice, in copies. All have land at their corners."""
    values = fields.smooth((9, 60, 60))
    values[:, np.arange(60) % 10 < 5, ::2] = np.nan
    files.write(path, values, Zfp(accuracy=0.25), (9, 10, 10))
    with h5py.File(path, "r+", rdcc_nbytes=16 << 20) as file:
        before = file["v"][...]
        dataset = file["v"]
        for step in [0, 8]:
            dataset[step] = dataset[step] + 1
            file.flush()
    assert files.same_bits(files.read(path)[4:8], before[4:8])


def written_in_pieces(path, values, pieces, tolerance, fill, route="filter"):
    """The largest error over the tolerance, when each piece is stored on its own."""
    with h5py.File(path, "w", rdcc_nbytes=0) as file:
        options = {"chunks": values.shape, "fillvalue": fill, "compression": Zfp(accuracy=tolerance, quantize=False)}
        dataset = file.create_dataset("v", values.shape, values.dtype, **options)
        for piece in pieces:
            ROUTES[route](dataset, piece, values[piece])
    return files.largest_error(files.read(path), values) / tolerance


def sample(name):
    """A corner of a field, and a tolerance that the header holds exactly."""
    values = fields.smooth((32, 32, 32)) if name == "waves" else fields.real(name)
    values = np.ascontiguousarray(values[(slice(0, 31),) * values.ndim])
    return values, 2.0 ** np.floor(np.log2(1e-3 * np.ptp(values)))


VOLUMES = ["waves", *(name for name in fields.real_names() if "_3d_" in name or "_4d_" in name)]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("fill", [0, np.nan, NETCDF_FILL])
@pytest.mark.parametrize("name", VOLUMES)
def test_steps_in_any_order_keep_the_tolerance(path, name, fill, route):
    values, tolerance = sample(name)
    for axis in (0, values.ndim - 1):
        steps = np.random.default_rng(axis).permutation(values.shape[axis])
        pieces = [(slice(None),) * axis + (step,) for step in steps]
        assert written_in_pieces(path, values, pieces, tolerance, fill, route) <= 1


@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.parametrize("name", VOLUMES)
def test_tiles_in_any_order_keep_the_tolerance(path, name, fill):
    values, tolerance = sample(name)
    values = np.ascontiguousarray(values[..., :16, :16])
    corners = [(y, x) for y in range(0, 16, 3) for x in range(0, 16, 2)]
    tiles = [np.s_[..., y : y + 3, x : x + 2] for y, x in np.random.default_rng(0).permutation(corners)]
    assert written_in_pieces(path, values, tiles, tolerance, fill) <= 1


@pytest.mark.parametrize("relative", [1e-2, 1e-3, 1e-4])
@pytest.mark.parametrize("name", VOLUMES)
def test_a_step_at_a_time_takes_little_more_space(path, other, name, relative):
    values = fields.smooth((16, 48, 48)) if name == "waves" else fields.real(name)[:16]
    tolerance = relative * float(np.ptp(values))
    written_in_pieces(path, values, range(len(values)), tolerance, 0)
    files.write(other, values, Zfp(accuracy=tolerance))
    in_steps, at_once = (len(files.whole_chunks(file)[0]) for file in (path, other))
    assert in_steps <= 1.25 * at_once


@pytest.mark.parametrize("is_flushed", [False, True])
@pytest.mark.parametrize("tight", [False, True])
def test_a_lone_cell_that_is_never_written_again_stays(path, tight, is_flushed):
    """Nothing but that cell tells each chunk's earlier form from the others."""
    values, random = fields.smooth((6, 20, 24, 28)), np.random.default_rng(0)
    files.write(path, values, Zfp(accuracy=0.25, tight=tight), (1, 20, 24, 28))
    around_the_cell = [
        np.s_[:, :9],
        np.s_[:, 10:],
        np.s_[:, 9, :7],
        np.s_[:, 9, 8:],
        np.s_[:, 9, 7, :5],
        np.s_[:, 9, 7, 6:],
    ]
    for _ in range(25):
        with h5py.File(path, "r+", rdcc_nbytes=8 << 20) as file:
            dataset = file["v"]
            for piece in around_the_cell:
                values[piece] = dataset[piece] = random.normal(0, 30, values[piece].shape).astype("f4")
            if is_flushed:
                file.flush()
    assert files.largest_error(files.read(path), values) <= 0.25


def test_sparse_chunks_are_told_apart_in_a_cache_of_many(path):
    random, values = np.random.default_rng(0), np.zeros((300, 32, 32), "f4")
    for tile, (y, x) in zip(values, random.integers(0, 26, (300, 2)), strict=True):
        tile[y : y + 6, x : x + 6] = random.normal(0, 30, (6, 6))
    files.write(path, values, Zfp(accuracy=0.25, tight=True), (1, 32, 32))
    for _ in range(5):
        with h5py.File(path, "r+", rdcc_nbytes=8 << 20, rdcc_nslots=1009) as file:
            rows = values[:, 1::8] = values[:, 1::8] * random.uniform(0.9, 1.1, values[:, 1::8].shape).astype("f4")
            file["v"][:, 1::8] = rows
    assert files.largest_error(files.read(path), values) <= 0.25


def error_after_strided_writes(path, tight, cells):
    """No two neighbours stay as they were, and new chunks are flushed among the old."""
    values, random = fields.smooth((64, 64, 64)), np.random.default_rng(0)
    files.write(path, values, Zfp(accuracy=0.25, tight=tight), (8, 8, 16), maxshape=(None, 64, 64))
    for _ in range(12):
        with h5py.File(path, "r+", rdcc_nbytes=8 << 20, rdcc_nslots=1009) as file:
            dataset = file["v"]
            dataset.resize(len(dataset) + 8, 0)
            dataset[-8:] = dataset[:8] + 1
            values[cells] += random.normal(0, 4, values[cells].shape).astype("f4")
            dataset[(slice(*cells[0].indices(64)), *cells[1:])] = values[cells]
            file.flush()
    return files.largest_error(files.read(path)[:64], values)


@pytest.mark.parametrize("tight", [False, True])
@pytest.mark.parametrize("cells", [np.s_[:, :, ::2], np.s_[16:48, 16:, ::2]], ids=["all chunks", "some"])
def test_strided_writes_to_many_cached_chunks_are_flushed_within_the_tolerance(path, tight, cells):
    assert error_after_strided_writes(path, tight, cells) <= 0.25


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the mock sandbox is x86-64 Linux's"
)
def test_flushes_keep_the_tolerance_where_a_sandbox_refuses_process_vm_readv(path):
    """Older Docker releases do."""
    code = """
        import ctypes, errno, struct
        LOAD, JUMP_IF_EQUAL, RETURN, REFUSE, ALLOW, READV, WRITEV = 0x20, 0x15, 6, 0x50000, 0x7FFF0000, 310, 311
        NO_NEW_PRIVILEGES, SECCOMP, BY_FILTER = 38, 22, 2
        steps = [(LOAD, 0, 0, 0), (JUMP_IF_EQUAL, 2, 0, READV), (JUMP_IF_EQUAL, 1, 0, WRITEV)]
        steps += [(RETURN, 0, 0, ALLOW), (RETURN, 0, 0, REFUSE | errno.EPERM)]
        rules = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        libc, program = ctypes.CDLL(None), struct.pack("HP", len(steps), ctypes.addressof(rules))
        assert libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) == libc.prctl(SECCOMP, BY_FILTER, program, 0, 0) == 0
        assert libc.process_vm_readv(0, None, 0, None, 0, 0) == -1

        from h5tests.test_rewrites import error_after_strided_writes
        print(error_after_strided_writes(args[0], True, np.s_[16:48, 16:, ::2]))
    """
    assert float(process.python(code, path).stdout) <= 0.25


def test_a_forked_child_knows_the_chunks_in_its_parents_cache(path):
    values = fields.smooth((8, 16, 16))
    files.write(path, values, Zfp(accuracy=0.25, tight=True))
    code = """
        import os
        dataset = h5py.File(args[0], "r+")["v"]
        dataset[...]
        if os.fork() == 0:
            dataset[0] = 7
            dataset.file.close()
        else:
            os.wait()
        os._exit(0)
    """
    process.python(code, path)
    values[0] = 7
    assert files.largest_error(files.read(path), values) <= 0.25


@pytest.mark.parametrize("first", [2, 5, 10])
def test_an_appender_that_restarts_keeps_a_tight_bound(path, first):
    values = fields.smooth((32, 20, 20))
    files.write(path, values[:0], Zfp(accuracy=0.25, tight=True), (16, 20, 20), maxshape=(None, 20, 20))
    for steps in np.split(values, [first, 16, 19]):
        with h5py.File(path, "r+") as file, h5zfp.Appender(file["v"]) as appender:
            for step in steps:
                appender.append(step)
    assert files.largest_error(files.read(path), values) <= 0.25


def test_reading_holds_no_more_than_the_cache_has(path):
    """The results take the memory that HDF5 frees, which no call of the filter shows."""
    files.write(path, np.random.default_rng(0).random((400, 256, 256), "f4"), Zfp(rate=30), (1, 256, 256))
    code = """
        resident = lambda: int(open("/proc/self/status").read().split("VmRSS:")[1].split()[0]) >> 10
        dataset, before = h5py.File(args[0], rdcc_nbytes=1 << 20)["v"], resident()
        planes = [dataset[step] for step in range(400)]
        print(resident() - before)
    """
    assert int(process.python(code, path, H5ZFP_BACKEND="cpu").stdout) < 100 + 50


WRITE_WIDE_INTEGERS = """
    import os, resource
    values = np.random.default_rng(0).integers(0, 2**32, (int(args[1]), 128, 128), "u4")
    file = h5py.File(args[0], "w", rdcc_nbytes=0)
    dataset = file.create_dataset("v", values.shape, "u4", chunks=(64, 128, 128), **h5zfp.Zfp(rate=8))
    status = lambda key: int(open("/proc/self/status").read().split(key)[1].split()[0]) << 10
"""


@pytest.mark.parametrize("room", [6, 12, 18, 40])
def test_a_large_trailer_under_a_memory_limit_is_written_or_refused(path, room):
    code = """
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize:") + (int(args[2]) << 20),) * 2)
    try:
        h5zfp.write(dataset, values)
        print("written", flush=True)
    except MemoryError:
        print("refused", flush=True)
    os._exit(0)
    """
    done = process.python(WRITE_WIDE_INTEGERS + code, path, 64, room, H5ZFP_THREADS=1, H5ZFP_BACKEND="cpu")
    assert done.stdout.strip() in {6: ["refused"], 40: ["written"]}.get(room, ["written", "refused"])


def test_large_trailers_stay_within_memory_and_earn_one_warning(path):
    code = """
    before = status("VmRSS:")
    h5zfp.write(dataset, values)
    print((status("VmHWM:") - before) >> 20)
    wide = values >= 2**30
    assert (dataset[...][wide] == values[wide]).all()
    """
    settings = {"H5ZFP_THREADS": 4, "H5ZFP_MEMORY": 64, "H5ZFP_BACKEND": "cpu"}
    done = process.python(WRITE_WIDE_INTEGERS.replace("(0, 2", "(2**29, 2") + code, path, 768, **settings)
    assert int(done.stdout) <= 2 * 64
    assert done.stderr.count("more than the 4194304 of its values") == 1
    assert "scale them down" in done.stderr


def test_a_first_write_does_not_depend_on_what_was_read(path):
    values = fields.smooth((70, 90, 75))
    first = files.whole_chunks(files.write(path, values, Zfp(accuracy=0.01), (64, 62, 49)))
    for _ in range(3):
        files.read(path)
        assert files.whole_chunks(files.write(path, values, Zfp(accuracy=0.01), (64, 62, 49))) == first
