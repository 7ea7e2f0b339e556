"""Direct calls agree with HDF5's caches, with no reopening in between."""

import os
import re
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stateful

CASES = 280
LARGE_CASES = 7


def test_random_mixes_of_calls(tmp_path):
    stateful.run(tmp_path, range(CASES))


def run_under(python, folder, *arguments, **variables):
    (folder / "h5zfp").symlink_to(Path(h5zfp.__file__).parent)
    folders = os.pathsep.join([str(folder), str(process.ROOT)])
    command = [process.python_with_h5py(python), "-m", stateful.__name__, folder, *arguments]
    return process.run(*command, PYTHONPATH=folders, **variables)


@pytest.mark.parametrize("version", process.OTHER_PYTHONS)
def test_random_mixes_under_debians_and_condas_h5py(tmp_path, version):
    done = run_under(process.OTHER_PYTHONS[version], tmp_path, CASES, CASES)
    if not done.stdout.startswith(version):
        pytest.skip(f"it passed, but with HDF5 {done.stdout.strip()}")


@pytest.mark.parametrize("python", [sys.executable, *process.OTHER_PYTHONS.values()], ids=["2", *process.OTHER_PYTHONS])
def test_random_mixes_under_the_preloaded_library(tmp_path, python):
    done = run_under(python, tmp_path, 0, LARGE_CASES, "large", LD_PRELOAD=process.PRELOAD, H5ZFP_LOG="info")
    assert len(re.findall(r"totals: [1-9]\d* of \d+ calls", done.stderr)) == 2


@pytest.fixture
def lone_chunk(path):
    """A dataset whose only chunk has never left the cache, and its values."""
    values = fields.smooth((32, 32))
    with h5py.File(path, "w", libver="latest") as file:
        dataset = file.create_dataset("v", values.shape, "f4", chunks=values.shape, **h5zfp.Zfp(reversible=True))
        dataset[...] = values
        yield dataset, values


def test_a_cached_lone_chunk_is_read(lone_chunk):
    dataset, values = lone_chunk
    assert files.same_bits(h5zfp.read(dataset), values)


def test_a_cached_lone_chunk_survives_a_write_to_one_cell(lone_chunk, path):
    dataset, values = lone_chunk
    values[5, 5] = 0
    h5zfp.write(dataset, values[5:6, 5:6], np.s_[5:6, 5:6])
    dataset.file.close()
    assert files.same_bits(files.read(path), values)


def test_a_cached_lone_chunk_has_a_size(lone_chunk):
    dataset, _ = lone_chunk
    assert h5zfp.info(dataset)["stored_bytes"] == len(dataset.id.read_direct_chunk((0, 0))[1])


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("rows", [64, 128])
def test_h5py_goes_on_after_a_write_over_a_raw_chunk(path, libver, rows):
    values = fields.smooth((64, 64))
    with h5py.File(path, "w", libver=libver) as file:
        dataset = file.create_dataset("v", (rows, 64), "f4", chunks=(64, 64), **h5zfp.Zfp(reversible=True))
        dataset.id.write_direct_chunk((0, 0), bytes(values.nbytes), filter_mask=1)
    with h5py.File(path, "r+") as file:
        dataset = file["v"]
        h5zfp.write(dataset, values, np.s_[:64])
        dataset[3] = values[3]
        assert files.same_bits(dataset[:64], values)
    assert files.same_bits(files.read(path)[:64], values)
