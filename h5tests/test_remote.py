"""A `Reader` of files that h5py has opened on a file object, here or on a server."""

import gzip
import io
import pickle
import tarfile

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process
from h5tests.support.readers import check
from h5tests.support.server import serving
from h5zfp import Reader, Zfp

pytestmark = [process.needs("fsspec"), process.needs("aiohttp")]
SHAPE, CHUNKS = (64, 64, 130), (32, 64, 64)


@pytest.fixture
def values(path):
    masked = fields.smooth(SHAPE)
    masked[5:9, 7:20, 30] = np.nan
    return files.read(files.write(path, masked, Zfp(accuracy=0.01), CHUNKS))


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as server:
        yield server


@pytest.fixture
def url(server, path, values):
    return f"{server.url}/{path.name}"


@pytest.mark.parametrize("way", ["buffered", "raw", "fsspec"])
def test_a_local_file_object_is_read_by_its_path(path, values, way):
    import fsspec

    opener = fsspec.open(path) if way == "fsspec" else path.open("rb", buffering=-1 if way == "buffered" else 0)
    with opener as stream, h5py.File(stream) as file:
        reader = Reader(file["v"])
        assert files.same_bits(h5zfp.read(file["v"]), values)
    assert reader.is_direct
    assert files.same_bits(pickle.loads(pickle.dumps(reader))[...], values)


def test_other_file_objects_go_through_h5py(tmp_path, path, other, values):
    (tmp_path / "file.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    with tarfile.open(tmp_path / "file.tar", "w") as archive:
        archive.add(path, "member")
    with (
        tarfile.open(tmp_path / "file.tar") as archive,
        gzip.open(tmp_path / "file.gz") as zipped,
        path.open("rb") as replaced,
    ):
        streams = [io.BytesIO(path.read_bytes()), zipped, archive.extractfile("member"), replaced]
        files.write(other, -values, Zfp(rate=4), CHUNKS).replace(path)
        for stream in streams:
            reader = Reader(h5py.File(stream)["v"])
            assert "another driver" in repr(reader)
            assert files.same_bits(reader[3], values[3])


def test_remote_and_local_files_are_joined(path, url, values, route, keep):
    reader = Reader.open([url, path, url], "v", keep=keep)
    assert reader.is_direct
    check(pickle.loads(pickle.dumps(reader)), np.concatenate([values] * 3), route, np.random.default_rng(1))


def test_many_waves(url, path):
    files.write(path, fields.smooth((120, 160, 160)), Zfp(reversible=True), (8, 64, 64))
    code = """
        for keep in (None, "cpu"):
            assert files.same_bits(h5zfp.Reader.open(args[0], "v", keep=keep)[...], files.read(args[1]))
    """
    process.python(code, url, path, H5ZFP_MEMORY=16)


def test_a_checked_chunk_costs_only_its_wanted_blocks(server, url, path, values):
    reader = Reader.open(url, "v")
    server.replies.clear()
    reader.crops([(0, 0, 0), (8, 8, 8), (9, 9, 9)], (4, 4, 4))
    [chunk_bytes] = server.replies
    assert files.same_bits(reader[4:12, 6:14, 26:34], values[4:12, 6:14, 26:34])
    assert sum(server.replies[1:]) < chunk_bytes / 10


def test_a_direct_read_fetches_neighbours_together(server, url, values):
    import fsspec

    with fsspec.open(url, block_size=4096) as stream, h5py.File(stream) as file:
        assert files.same_bits(h5zfp.read(file["v"]), values)
    assert max(server.replies) == sum(map(len, files.whole_chunks(server.folder / "file.h5")))


def test_a_forked_worker(url, path):
    code = """
        import os
        reader, expected = h5zfp.Reader.open(args[0], "v"), files.read(args[1])
        reader[0]
        if not os.fork():
            os._exit(not files.same_bits(reader[40], expected[40]))
        assert os.wait()[1] == 0
    """
    process.python(code, url, path, H5ZFP_BACKEND="cpu", timeout=60)


@pytest.mark.parametrize(
    ("fault", "error", "cause"),
    [
        ("ignores ranges", OSError, "the server ignores ranges"),
        ("short", OSError, "the reply was cut short"),
        ("fails", OSError, "cannot be fetched.*503"),
        ("changed", OSError, "has changed since it was opened"),
        ("removed", FileNotFoundError, "file.h5"),
    ],
)
def test_a_server_that_goes_wrong(server, url, path, fault, error, cause):
    reader, server.fault = Reader.open(url, "v"), fault
    if fault == "changed":
        path.write_bytes(path.read_bytes()[::-1])
    elif fault == "removed":
        path.unlink()
    with pytest.raises(error, match=cause):
        reader[3]


def test_what_cannot_be_opened(server, url):
    with pytest.raises(KeyError, match="has no dataset 'u'"):
        Reader.open(url, "u")
    with pytest.raises(FileNotFoundError):
        Reader.open(url + "x", "v")
    server.fault = "ignores ranges"
    with pytest.raises(OSError, match="range"):
        Reader.open(url, "v")[3]


@process.needs("xarray")
def test_the_xarray_engine(server, path):
    import fsspec
    import xarray as xr

    ds = xr.Dataset({"v": (("t", "y", "x"), fields.smooth(SHAPE))})
    ds.to_netcdf(path, engine="h5netcdf", encoding={"v": {"chunksizes": CHUNKS, **Zfp(reversible=True)}})
    url, picks = f"{server.url}/{path.name}", {"t": [5, 1], "x": [100, 3, 4]}
    with path.open("rb") as local, fsspec.open(url) as remote:
        for source in [local, remote, url]:
            with xr.open_dataset(source, engine="h5zfp", cache=False) as opened:
                xr.testing.assert_equal(opened.isel(picks), ds.isel(picks))
                if source is url:
                    path.write_bytes(path.read_bytes() + b"more")
                    with pytest.raises(OSError, match="has changed"):
                        opened.load()
