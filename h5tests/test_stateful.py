"""Direct calls agree with HDF5's caches, with no reopening in between."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stateful

CASES = 280
OTHER_PYTHONS = {"1.10": "/usr/bin/python3", "1.14": process.ROOT / "build" / "conda" / "bin" / "python"}


def test_random_mixes_of_calls(tmp_path):
    stateful.run(tmp_path, range(CASES))


@pytest.mark.parametrize("version", OTHER_PYTHONS)
def test_random_mixes_under_debians_and_condas_h5py(tmp_path, version):
    python = process.program(OTHER_PYTHONS[version])
    if process.run(python, "-c", "import h5py, cffi, pytest, tqdm", status=None, PYTHONPATH=None).returncode:
        pytest.skip(f"{python} has no h5py; `make test` sets it up")
    (tmp_path / "h5zfp").symlink_to(Path(h5zfp.__file__).parent)
    folders = os.pathsep.join([str(tmp_path), str(process.ROOT)])
    done = process.run(python, "-m", stateful.__name__, tmp_path, CASES, CASES, PYTHONPATH=folders)
    if not done.stdout.startswith(version):
        pytest.skip(f"{python} passed, but with HDF5 {done.stdout.strip()}")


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
