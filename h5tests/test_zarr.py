"""The codecs for numcodecs and Zarr, and references to a served file."""

import http.server
import re
import runpy
import sys
import threading

import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

numcodecs = pytest.importorskip("numcodecs")
zarr = pytest.importorskip("zarr")

EXAMPLE = process.ROOT / "examples" / "python" / "references.py"
VALUES = fields.smooth((8, 1, 12, 20))
MASKED = np.where(np.median(VALUES) < VALUES, np.nan, VALUES)


def words(path):
    return list(files.filters(path)[files.ZFP])


def codec_of(path):
    return numcodecs.get_codec({"id": "h5zfp", "cd_values": words(path)})


@pytest.mark.parametrize(
    ("shape", "dtype", "compression"),
    [((90,), "f8", Zfp(rate=9)), ((9, 14), "i4", Zfp(precision=20)), ((5, 6, 7, 9), "f4", Zfp(accuracy=0.1))],
)
def test_chunks_are_stocks(path, shape, dtype, compression):
    values = fields.smooth(shape, dtype)
    codec, (chunk,) = codec_of(stock.write(path, values, compression)), files.stored_chunks(path)
    assert codec.encode(values) == codec.encode(values.ravel()) == codec.encode(values.tobytes())
    assert files.unsealed(codec.encode(values)) == chunk
    out = np.empty_like(values)
    assert codec.decode(chunk, out) is out
    assert bytes(codec.decode(chunk)) == out.tobytes() == stock.read(path).tobytes()
    assert codec.get_config() == {"id": "h5zfp", "cd_values": words(path)}


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(("dtype", "compression"), [("f4", Zfp(accuracy=0.1)), (">f8", Zfp(reversible=True))])
def test_arrays_hold_the_filters_bytes(path, tmp_path, zarr_format, dtype, compression):
    values, chunks, store = MASKED.astype(dtype), (4, 1, 12, 20), tmp_path / "store"
    configuration = {"cd_values": words(files.write(path, values, compression, chunks))}
    codecs = {
        2: {"compressors": {"id": "h5zfp", **configuration}},
        3: {"serializer": {"name": "h5zfp", "configuration": configuration}, "compressors": None},
    }
    layout = {"shape": values.shape, "chunks": chunks, "dtype": dtype, "zarr_format": zarr_format}
    zarr.create_array(store, **layout, **codecs[zarr_format])[...] = values
    assert [chunk.read_bytes() for chunk in sorted(store.rglob("*0")) if chunk.is_file()] == files.stored_chunks(path)
    assert files.same_bits(zarr.open_array(store)[...], files.read(path))


def test_bad_parameters_and_chunks_are_named(path):
    codec = codec_of(files.write(path, MASKED, Zfp(accuracy=0.1)))
    for cd_values in [[], Zfp(rate=8).filter_options, words(path)[:3], [-1] * 4, "abc", None, [0.5]]:
        with pytest.raises((ValueError, TypeError), match="cd_values"):
            numcodecs.get_codec({"id": "h5zfp", "cd_values": cd_values})
    for values in [VALUES[:4], VALUES.view("i4"), VALUES.reshape(20, 12, 8), VALUES.astype(">f4"), b"1234"]:
        with pytest.raises(ValueError, match="cd_values"):
            codec.encode(values)
    with pytest.raises(ValueError, match="Fortran"):
        codec.encode(np.asfortranarray(VALUES))
    (chunk,) = files.stored_chunks(path)
    for damaged in [b"", chunk[:100], chunk[:-30] + bytes([chunk[-30] ^ 1]) + chunk[-29:]]:
        with pytest.raises(h5zfp.DamagedError):
            codec.decode(damaged)
    serializer = {"name": "h5zfp", "configuration": {"cd_values": words(path)}}
    with pytest.raises(ValueError, match=r"float32 chunks of shape \(8, 12, 20\), not float32 \(12, 8, 20\)"):
        zarr.create_array({}, shape=(12, 8, 20), dtype="f4", serializer=serializer)[...] = 1


@pytest.fixture
def url(path):
    """Where `path` is served, in ranges."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            self.send_response(206)
            self.send_header("Content-Length", str(last + 1 - first))
            self.end_headers()
            self.wfile.write(path.read_bytes()[first : last + 1])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.request_queue_size = 64
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/file.nc"
        server.shutdown()


@process.needs("aiohttp")
def test_a_masked_netcdf_file_opens_through_references(path, tmp_path, url):
    xr = pytest.importorskip("xarray")
    axes, values = ("time", "y", "x"), MASKED[:, 0]
    times = np.datetime64("2020-01-01", "ns") + np.arange(8) * np.timedelta64(1, "D")
    variables = {name: (axes, values, {"units": "K"}) for name in ("sst", "with_nan", "deflated")} | {"crs": 4326}
    lossy = {**Zfp(accuracy=0.01), "chunksizes": (4, 8, 8)}
    encoding = {"sst": lossy | {"_FillValue": 1e20, "fletcher32": True}, "with_nan": lossy}
    encoding["deflated"] = {"zlib": True, "shuffle": True}
    model = xr.Dataset(variables, {"time": times, "x": np.arange(20.0)}, {"title": "model"})
    model.to_netcdf(path, engine="h5netcdf", encoding=encoding, unlimited_dims=["time"])

    references = tmp_path / "references.json"
    assert "sst" in process.run(sys.executable, EXAMPLE, path, url, references).stdout
    open_references = runpy.run_path(str(EXAMPLE))["open_references"]
    xr.testing.assert_identical(open_references(references, "http"), xr.load_dataset(path, engine="h5netcdf"))
    found = open_references(references, "http", mask_and_scale=False)
    assert np.array_equal(found["sst"].values == np.float32(1e20), np.isnan(values))
    for name in encoding:
        assert files.same_bits(found[name].values, files.read(path, name))
