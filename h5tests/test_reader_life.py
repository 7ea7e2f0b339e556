"""A `Reader` among threads, processes and changing files, and what it takes of the machine."""

import gc
import os
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from h5py._objects import phil

import h5zfp
from h5tests.support import fields, files, process
from h5zfp import Reader, Zfp

SHAPE, CHUNKS = (64, 64, 128), (64, 64, 64)
BLOCKS_IN_A_CHUNK = 16**3


@pytest.fixture
def values(path):
    return files.read(files.write(path, fields.smooth(SHAPE), Zfp(accuracy=0.01), CHUNKS))


def test_threads_read_while_another_holds_h5pys_lock(path, values):
    with h5py.File(path) as file:
        reader = Reader(file["v"])
    barrier = threading.Barrier(4)

    def crop(at):
        barrier.wait()
        return all(
            np.array_equal(reader[at : at + 9, row, 50:70], values[at : at + 9, row, 50:70]) for row in range(64)
        )

    # Freeing an h5py object takes the lock, on whichever thread collects the garbage of earlier tests.
    gc.collect()
    with ThreadPoolExecutor(4) as threads, phil:
        assert list(threads.map(crop, range(4), timeout=60)) == [True] * 4


@pytest.mark.parametrize("keep", [None, "cpu"])
def test_forked_and_spawned_workers(path, values, keep):
    code = f"""
        import multiprocessing, operator
        expected, box = files.read(args[0]), np.s_[3:40, 7, 60:70]
        with h5py.File(args[0]) as file:
            reader = h5zfp.Reader(file["v"], keep={keep!r})
        multiprocessing.set_start_method("spawn")
        reader[:, :, 1:]
        inherited = lambda: np.array_equal(reader[box], expected[box]) or sys.exit(1)
        child = multiprocessing.get_context("fork").Process(target=inherited)
        child.start(), child.join()
        assert child.exitcode == 0
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert np.array_equal(pool.apply(operator.getitem, (reader, box)), expected[box])
            assert pool.apply(getattr, (reader, "keep")) == {keep!r}
    """
    process.python(code, path, H5ZFP_BACKEND="cpu", H5ZFP_THREADS=3)


@pytest.mark.gpu
def test_a_forked_child_cannot_use_chunks_on_the_gpu(gpu, path, values):
    code = """
        import os, pickle
        reader = h5zfp.Reader(h5py.File(args[0])["v"], keep="cuda")
        assert reader.keep == "cuda:0" and np.array_equal(pickle.loads(pickle.dumps(reader))[5], reader[5])
        if not os.fork():
            try:
                reader[0]
            except h5zfp.GpuError as error:
                reader.close()
                print(error, flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert "start workers with spawn" in process.python(code, path).stdout


@pytest.mark.parametrize("is_direct", [True, False])
@pytest.mark.parametrize("change", ["rewritten", "same size and time", "replaced", "removed"])
def test_a_changed_file_is_an_error(path, other, change, is_direct):
    for one, seed in [(path, 0), (other, 1)]:
        files.write(one, fields.smooth((20, 20), seed=seed), Zfp(rate=8) if is_direct else None, (8, 8))
    with h5py.File(path) as file:
        reader = Reader(file["v"])
    saved, before = pickle.dumps(reader), path.stat()
    assert files.same_bits(pickle.loads(saved)[...], reader[...])
    if change == "rewritten":
        with h5py.File(path, "r+") as file:
            file["v"][:8] = 0
    elif change == "same size and time":
        path.write_bytes(other.read_bytes())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert path.stat().st_size == before.st_size
    else:
        other.replace(path) if change == "replaced" else path.unlink()
    for stale in (reader, pickle.loads(saved)):
        with pytest.raises(OSError, match="No such file" if change == "removed" else "has changed"):
            stale.crops([(0, 0)], (4, 4))


def test_kept_chunks_need_no_file(path, values):
    with h5py.File(path) as file:
        stored, reader = file["v"].id.get_storage_size(), Reader(file["v"], keep="cpu")
    path.unlink()
    assert files.same_bits(reader[...], values)
    assert stored < reader.held_bytes < stored + 3 * 2 * BLOCKS_IN_A_CHUNK
    assert repr(reader) == f"<h5zfp.Reader (64, 64, 128) float32, keeping {reader.held_bytes / 2**20:.1f} MiB on cpu>"


def test_odd_and_relative_names(tmp_path, path, values, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = os.fsdecode(b"a b'\xff;.h5")
    shutil.copy(path, name)
    reader = Reader(h5py.File(name)["v"])
    monkeypatch.chdir("/")
    assert files.same_bits(pickle.loads(pickle.dumps(reader))[7], values[7])


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="the system does not count the bytes that are read")
def test_a_chunk_is_scanned_once_and_then_costs_only_the_wanted_blocks(path, values, set_backend):
    set_backend("cpu")
    with h5py.File(path) as file:
        reader, chunk_bytes = Reader(file["v"]), file["v"].id.get_chunk_info(0).size
    reader[0, 0, 0]
    assert 0 < reader.held_bytes <= 3 * BLOCKS_IN_A_CHUNK
    before = bytes_read()
    assert files.same_bits(reader[57:63, 50:58, 41:49], values[57:63, 50:58, 41:49])
    assert bytes_read() - before < chunk_bytes / 20


def test_indices_stay_within_the_memory_setting(path):
    code = """
        with h5py.File(args[0], "w") as file:
            dataset = file.create_dataset("v", (8, 1 << 22), "f4", chunks=(1, 1 << 22), **h5zfp.Zfp(accuracy=0.5))
            for row in range(8):
                dataset[row] = np.arange(1 << 22) % 1000 == row
        dataset = h5py.File(args[0])["v"]
        for _ in range(2):
            with h5zfp.Reader(dataset) as reader:
                assert np.array_equal(reader[:, 3000:3008].round(), np.eye(8))
                assert 12 << 20 < reader.held_bytes <= 16 << 20
    """
    process.python(code, path, H5ZFP_MEMORY=16, H5ZFP_BACKEND="cpu")


def test_many_files_take_few_descriptors(tmp_path):
    code = """
        import os, resource
        paths = [f"{args[0]}/{number}.h5" for number in range(300)]
        for number, path in enumerate(paths):
            files.write(path, np.full((1, 8), number, "f4"), h5zfp.Zfp(reversible=True))
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        before = os.listdir("/dev/fd")
        with h5zfp.Reader(h5py.File(path)["v"] for path in paths) as reader:
            assert reader[:, 3].tolist() == list(range(300))
        assert os.listdir("/dev/fd") == before
    """
    process.python(code, tmp_path, H5ZFP_BACKEND="cpu", H5ZFP_THREADS=4)


@pytest.mark.parametrize("keep", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_chunks_that_do_not_fit(request, path, values, keep):
    if keep == "cuda":
        request.getfixturevalue("gpu")
    with h5py.File(path) as file:
        reader, chunk = Reader(file["v"]), file["v"].id.get_chunk_info(1)
    rebuild, (saved, *others) = reader._source.__reduce__()
    # The saved form has each chunk's address and size.
    saved = saved.replace(varint(chunk.byte_offset) + varint(chunk.size), varint(chunk.byte_offset) + varint(1 << 50))
    with pytest.raises(MemoryError if keep == "cpu" else h5zfp.GpuError, match=r"out of memory.* 1125\d{12} bytes"):
        rebuild(saved, *others).keep(keep == "cuda", None, is_shown=False)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def test_loading_shows_progress_only_on_a_terminal(path, values):
    code = """
        import io, time, tqdm
        update = tqdm.tqdm.update
        tqdm.tqdm.update = lambda bar, more: (time.sleep(0.3), update(bar, more))
        for is_terminal in (True, False):
            sys.stderr = type("Stream", (io.StringIO,), {"isatty": lambda _: is_terminal})()
            h5zfp.Reader(h5py.File(args[0])["v"], keep="cpu")
            print("loading chunks: 100%" in sys.stderr.getvalue())
    """
    assert process.python(code, path).stdout.split() == ["True", "False"]


def test_a_direct_read_follows_a_refresh(path, values):
    dataset = h5py.File(path, locking=False)["v"]
    for _ in range(3):
        assert files.same_bits(h5zfp.read(dataset, 5), values[5])
    process.python("with h5py.File(args[0], 'r+') as file: file['v'][:8] = 1", path)
    dataset.refresh()
    assert (h5zfp.read(dataset, 5) == 1).all()


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="the system does not count the bytes that are read")
def test_direct_reads_of_one_plane_after_another_survey_each_chunk_once(path, values, set_backend):
    set_backend("cpu")
    time.sleep(0.02)
    with h5py.File(path) as file:
        for plane in range(3):
            before = bytes_read()
            assert files.same_bits(h5zfp.read(file["v"], 20 * plane), values[20 * plane])
        assert bytes_read() - before < file["v"].id.get_storage_size() / 8


@pytest.mark.parametrize("compression", [Zfp(reversible=True), None])
def test_a_link_into_another_file_leads_to_the_same_dataset_again(path, other, compression):
    with h5py.File(other, "w") as file:
        file.create_dataset("group/real", data=np.eye(9), compression=compression)
        file["soft"] = -np.eye(9)
    with h5py.File(path, "w") as file:
        file["data"], file["soft"] = h5py.ExternalLink(other, "/group/real"), h5py.SoftLink("/data")
    with h5py.File(path) as file:
        reader = Reader(file["soft"])
    assert np.array_equal(pickle.loads(pickle.dumps(reader))[...], np.eye(9))


def test_a_pickled_reader_keeps_its_hints(path):
    code = """
        import pickle
        files.write(args[0], fields.smooth((40, 40)), h5zfp.Zfp(accuracy=0.25, tight=True))
        reader = h5zfp.Reader.open(args[0], "v")
        assert files.same_bits(pickle.loads(pickle.dumps(reader))[...], reader[...])
    """
    process.python(code, path, H5ZFP_ROUNDING="last")
