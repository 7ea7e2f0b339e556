"""The host's floating-point state, cores, file locks and other HDF5s are as h5zfp found them."""

import errno
import io
import os

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, floats, process, stock
from h5zfp import Zfp

CORES = sorted(os.sched_getaffinity(0))
several_cores = pytest.mark.skipif(len(CORES) < 2, reason="this needs two cores")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("host") / "source.h5"
    return stock.write(path, fields.smooth((128, 64, 64)), Zfp(rate=8), (64, 64, 64))


@pytest.mark.parametrize("state", floats.UNUSUAL)
def test_the_floating_point_state_changes_nothing(path, state):
    code = "from h5tests.support import floats; floats.check_no_effect(*args)"
    process.python(code, path, state, H5ZFP_BACKEND="cpu")


OUR_THREADS = """
    import ctypes, os, pathlib
    allowed = os.sched_getaffinity(0)
    if "OMP_PROC_BIND" in os.environ or "OMP_PLACES" in os.environ:
        ctypes.CDLL("libgomp.so.1")
    own = os.sched_getaffinity(0)
    files.read(args[0])
    assert os.sched_getaffinity(0) == own
    ours = [task for task in pathlib.Path("/proc/self/task").iterdir() if "h5zfp" in (task / "comm").read_text()]
    assert all(os.sched_getaffinity(int(task.name)) == allowed for task in ours)
    print(len(own), 1 + len(ours))
"""


def threads(source, launch=(), **variables):
    """The cores of the main thread, and the threads that h5zfp codes on."""
    done = process.python(OUR_THREADS, source, launch=launch, H5ZFP_BACKEND="cpu", **variables)
    return tuple(map(int, done.stdout.split()))


@several_cores
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}], ids=str)
def test_openmp_pins_its_threads_and_not_ours(source, binding):
    assert threads(source, **binding) == (1, threads(source)[1])


@several_cores
def test_our_threads_keep_to_the_jobs_cores(source):
    launch = [process.program("taskset"), "--cpu-list", CORES[-1]]
    assert threads(source, launch, OMP_PROC_BIND="true") == (1, 1)
    assert threads(source, launch, OMP_PROC_BIND="true", H5ZFP_THREADS=3) == (1, 3)


@pytest.mark.parametrize(
    "ranks",
    [
        {"OMPI_COMM_WORLD_LOCAL_SIZE": 999},
        {"MV2_COMM_WORLD_LOCAL_SIZE": 999},
        {"PALS_LOCAL_SIZE": 999},
        {"PMI_LOCAL_SIZE": 999},
        {"FLUX_JOB_SIZE": 1998, "FLUX_JOB_NNODES": 2},
        {"SLURM_STEP_TASKS_PER_NODE": "1,999(x2)", "SLURM_NODEID": 1},
    ],
    ids=lambda ranks: next(iter(ranks)),
)
def test_the_ranks_on_a_node_share_its_cores(source, ranks):
    assert threads(source, **ranks)[1] == 1


@pytest.mark.skipif(len(CORES) < 4, reason="this needs four cores")
def test_a_bound_rank_behind_wrapper_scripts_has_its_cores_to_itself(source):
    wrapper = ["sh", "-c", '"$@"; exit', "wrapper"]
    launch = [process.program("taskset"), "--cpu-list", f"{CORES[0]},{CORES[1]}", *wrapper, *wrapper]
    assert threads(source, launch, PALS_LOCAL_SIZE=2) == (2, 2)


def test_a_read_keeps_file_locks_and_needs_no_descriptor(source):
    code = """
        import fcntl, os, resource, subprocess
        dataset, mine = h5py.File(args[0], locking=False)["v"], open(args[0], "r+b")
        fcntl.lockf(mine, fcntl.LOCK_EX)
        expected = h5zfp.read(dataset)
        take = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+b'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        assert b"BlockingIOError" in subprocess.run([sys.executable, "-c", take, args[0]], capture_output=True).stderr
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        assert files.same_bits(h5zfp.read(dataset), expected)
    """
    assert "by file address" in process.python(code, source, H5ZFP_BACKEND="cpu", H5ZFP_LOG="debug").stderr


@process.needs("tables")
@pytest.mark.parametrize("order", ["tables, h5zfp", "h5zfp, tables"])
def test_pytables_reads_zfp_whichever_is_imported_first(source, order):
    code = f"""
        import {order}
        with tables.open_file(args[0]) as file:
            found = file.root.v[...]
        assert h5zfp.stats()["cpu"]["decoded_chunks"] == 2
        assert files.same_bits(found, files.read(args[0]))
    """
    process.python(code, source, using="plugin", HDF5_PLUGIN_PATH=None, H5ZFP_BACKEND="cpu")


def test_a_refused_write_gives_the_systems_reason(path):
    code = """
        import os, resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        dataset = h5py.File(args[0], "w").create_dataset("v", (999, 96), "f4", chunks=(32, 32), **h5zfp.Zfp(rate=16))
        try:
            h5zfp.write(dataset, np.ones(dataset.shape, "f4"))
        except OSError as error:
            print(error.errno, error, flush=True)
        # HDF5 could not close the file either.
        os._exit(0)
    """
    [line] = process.python(code, path).stdout.splitlines()
    assert line.startswith(f"{errno.EFBIG} ")
    assert os.strerror(errno.EFBIG) in line


def test_a_missing_filter_is_named():
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = file.create_dataset("v", (8,), "f4", chunks=(8,), compression=300, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), bytes(32))
        with pytest.raises(OSError, match=r"required filter .* is not registered") as failure:
            h5zfp.read(dataset)
    assert failure.value.errno is None


@pytest.mark.parametrize(("strides", "overlaps"), [((1, 1), True), ((4, 2), True), ((-1, 1), True), ((3, 2), False)])
def test_an_out_whose_items_overlap_is_refused(path, strides, overlaps):
    memory = np.zeros(40, "f4")
    out = np.lib.stride_tricks.as_strided(memory[20:], (2, 3), [4 * stride for stride in strides])
    with h5py.File(files.write(path, fields.smooth((2, 3)), Zfp(rate=8))) as file:
        if overlaps:
            with pytest.raises(ValueError, match="overlap"):
                h5zfp.read(file["v"], out=out)
            assert not memory.any()
        else:
            assert files.same_bits(h5zfp.read(file["v"], out=out).copy(), file["v"][...])
