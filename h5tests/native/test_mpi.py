"""Collective writes and reads under parallel HDF5, and how the ranks of a node share its cores."""

import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import files, process, stock

from .tools import (
    EXAMPLES,
    PLUGIN,
    SHARED,
    STATIC,
    assert_wave,
    build,
    build_project,
    run,
    run_also_preloaded,
    workspace,
)

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
SHAPE = (128, 128, 128)


def launch(folder, program, ranks, **variables):
    result = run_also_preloaded(*MPIRUN, "-n", str(ranks), program, cwd=folder, **variables)
    agreed = [f"rank {rank}: 0 values beyond the tolerance; the same bits as rank 0" for rank in range(ranks)]
    assert sorted(result.stdout.splitlines()) == agreed
    assert_wave(folder / "wave.h5", SHAPE)
    return result


@pytest.fixture(scope="module")
def built(tmp_path_factory, prefix):
    folder = workspace(tmp_path_factory.mktemp("mpi"), prefix)
    parallel_hdf5 = Path(process.program("h5pcc")).parents[1]
    build_project(EXAMPLES / "mpi", folder, f"{prefix};{parallel_hdf5}")
    return folder


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_any_number_of_ranks_writes_the_chunks_of_a_serial_stock_writer(built, tmp_path, ranks):
    """Three ranks share both chunks."""
    launch(built, "./wave", ranks)
    z, y, x = np.indices(SHAPE, sparse=True)
    field = np.sin(0.1 * x + 0.05 * y + 0.02 * z).astype("f4")
    with stock.registered():
        reference = files.write(tmp_path / "stock.h5", field, h5zfp.Zfp(accuracy=1e-3), (64, 128, 128))
    with h5py.File(built / "wave.h5") as file:
        chunks = [file["wave"].id.read_direct_chunk((start, 0, 0))[1] for start in (0, 64)]
    assert list(map(files.unsealed, chunks)) == files.stored_chunks(reference)


@pytest.mark.parametrize(
    "flags",
    [[*STATIC, "-shlib"], [*STATIC, "-noshlib"], [*SHARED, "-noshlib"]],
    ids=["static, HDF5 shared", "static, HDF5 static", "shared, HDF5 static"],
)
def test_other_ways_of_linking(folder, flags):
    build(folder, "h5pcc", EXAMPLES / "mpi/wave.c", *flags, "-s")
    launch(folder, "./program", 2)


@pytest.mark.parametrize("hdf5", ["-shlib", "-noshlib"])
def test_as_a_plugin(folder, hdf5):
    # The program's calls to register the filter become calls that do nothing.
    unregistered = ["-DH5Z_zfp_initialize=H5open", "-DH5Z_zfp_finalize=H5open"]
    build(folder, "h5pcc", EXAMPLES / "mpi/wave.c", *STATIC, *unregistered, hdf5)
    launch(folder, "./program", 2, **PLUGIN)


def cores_used(result):
    """The numbers of cores that the processes could encode on."""
    routes = re.findall(r"Encode of \d+ bytes at a time goes to .*", result.stderr)
    assert routes
    return {max(map(int, re.findall(r"(\d+) cores", route)), default=1) for route in routes}


@pytest.fixture
def two_cores():
    """Confines the programs that the test starts to two cores."""
    allowed = os.sched_getaffinity(0)
    if len(allowed) < 2:
        pytest.skip("this process may use only one core")
    os.sched_setaffinity(0, sorted(allowed)[:2])
    yield
    os.sched_setaffinity(0, allowed)


def test_open_mpi_ranks_share_the_cores(built, two_cores):
    assert cores_used(launch(built, "./wave", 1, H5ZFP_LOG="info")) == {2}
    assert cores_used(launch(built, "./wave", 2, H5ZFP_LOG="info")) == {1}


@pytest.mark.parametrize(
    "variables",
    [{"MPI_LOCALNRANKS": "2"}, {"SLURM_STEP_TASKS_PER_NODE": "1(x2),2", "SLURM_NODEID": "2"}],
    ids=["MPICH", "Slurm"],
)
def test_other_launchers_share_the_cores(folder, two_cores, variables):
    build(folder, "h5cc", EXAMPLES / "c/wave.c", *STATIC)
    assert cores_used(run("./program", cwd=folder, H5ZFP_LOG="info")) == {2}
    assert cores_used(run("./program", cwd=folder, H5ZFP_LOG="info", **variables)) == {1}
    assert cores_used(run("./program", cwd=folder, H5ZFP_LOG="info", H5ZFP_THREADS="2", **variables)) == {2}
