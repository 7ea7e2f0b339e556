"""HDF5's own tools, of three releases. h5repack exits with 0 after most failures, so each test inspects its output."""

import shutil

import numpy as np
import pytest

from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

CHUNKS = (16, 32, 32)
MODES = [Zfp(rate=8), Zfp(accuracy=0.01), Zfp(reversible=True)]


def filter_option(words, flag=files.MANDATORY):
    return f"--filter=UD={','.join(map(str, [files.ZFP, flag, len(words), *words]))}"


@pytest.fixture
def values():
    return fields.smooth((20, 50, 40))


@pytest.fixture
def plain(tmp_path, values):
    return files.write(tmp_path / "plain.h5", values, None, CHUNKS)


@pytest.mark.parametrize("flag", [files.MANDATORY, files.OPTIONAL], ids=["mandatory", "optional"])
@pytest.mark.parametrize("compression", MODES, ids=repr)
def test_h5repack_compresses(tool, plain, path, other, values, compression, flag):
    assert tool("h5repack", filter_option(compression.filter_options, flag), plain, path).stderr == ""
    stock.write(other, values, compression, CHUNKS)
    assert (files.header(path), files.stored_chunks(path)) == (files.header(other), files.stored_chunks(other))


def test_h5repack_takes_a_missing_value(tool, path, other, values):
    values[3, 4, 5] = 1e20
    words = Zfp(rate=16, missing=1e20).filter_options
    tool("h5repack", filter_option(words), files.write(other, values, None, CHUNKS), path)
    assert files.ZFP in files.filters(path)
    assert files.largest_error(files.read(path), values) < 0.01


def test_h5repack_decompresses(tool, path, other, values):
    tool("h5repack", "--filter=NONE", stock.write(other, values, Zfp(accuracy=0.01), CHUNKS), path)
    assert files.filters(path) == {}
    assert files.same_bits(files.read(path), stock.read(other))


@pytest.mark.parametrize("compression", MODES, ids=repr)
@pytest.mark.parametrize("chunks", [(20, 12, 40), (1, 50, 40)], ids=str)
def test_h5repack_rechunks(tool, path, other, values, compression, chunks):
    stock.write(other, values, compression, CHUNKS)
    tool("h5repack", f"--layout=CHUNK={'x'.join(map(str, chunks))}", other, path)
    stock.write(other, stock.read(other), compression, chunks)
    assert (files.header(path), files.stored_chunks(path)) == (files.header(other), files.stored_chunks(other))


def test_h5repack_rechunks_missing_cells(tool, path, other, values):
    values[3, 4, 5:7] = [np.nan, -9999]
    files.write(other, values, Zfp(accuracy=0.01), CHUNKS, fillvalue=-9999)
    tool("h5repack", "--layout=CHUNK=7x20x9", other, path)
    assert len(files.stored_chunks(path)) == 3 * 3 * 5
    assert np.allclose(files.read(path), values, rtol=0, atol=0.02, equal_nan=True)
    assert files.read(path)[3, 4, 6] == -9999


def test_h5repack_without_options_keeps_the_chunks(tool, path, other, values):
    values[3, 4, 5] = np.nan
    tool("h5repack", files.write(other, values, Zfp(accuracy=0.01), CHUNKS), path)
    assert files.stored_chunks(path) == files.stored_chunks(other)


@pytest.mark.parametrize("flag", [files.MANDATORY, files.OPTIONAL], ids=["mandatory", "optional"])
def test_a_refusal_shows_although_h5repack_hides_it(tool, plain, path, values, flag):
    assert "not a plain integer" in tool("h5repack", filter_option((1, 0, 8, 0), flag), plain, path).stderr
    assert files.filters(path) == {}
    assert files.same_bits(files.read(path), values)


def test_a_refusal_is_on_the_error_stack(tool, plain, path):
    done = tool("h5repack", "--enable-error-stack", filter_option((7,)), plain, path, H5ZFP_LOG="off")
    assert "unknown ZFP mode 7" in done.stderr


@pytest.mark.parametrize("compression", MODES, ids=repr)
def test_h5dump(tool, path, other, values, compression):
    tool("h5dump", "--dataset=v", "--binary=LE", f"--output={other}", stock.write(path, values, compression, CHUNKS))
    assert other.read_bytes() == stock.read(path).tobytes()


def test_h5diff(tool, plain, path, values):
    files.write(path, values, Zfp(accuracy=0.01), CHUNKS)
    tool("h5diff", "--delta=0.01", plain, path)
    assert "differences found" in tool("h5diff", "--delta=0.0001", plain, path, status=1).stdout


def test_a_search_that_passes_other_plugins(tool, plain, path, tmp_path):
    (tmp_path / "first").mkdir()
    shutil.copy(process.ROOT / "build" / "libceiling.so", tmp_path / "first")
    search_path = f"{tmp_path / 'first'}:{process.LIBRARY.parent}"
    tool("h5repack", filter_option((5,)), plain, path, HDF5_PLUGIN_PATH=search_path)
    assert files.ZFP in files.filters(path)


def test_a_short_read_leaves_cuda_alone(tool, path, values):
    files.write(path, values, Zfp(rate=8), CHUNKS)
    loader_log = tool("h5dump", path, H5ZFP_BACKEND="auto", LD_DEBUG="files").stderr
    assert "libh5zzfp.so" in loader_log
    assert "libcuda" not in loader_log
