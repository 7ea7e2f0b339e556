"""The codec `h5zfp`, through which numcodecs and Zarr read the filter's chunks."""

import hashlib

import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

numcodecs = pytest.importorskip("numcodecs")
zarr = pytest.importorskip("zarr")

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
def test_stocks_chunks_are_read(path, shape, dtype, compression):
    values = fields.smooth(shape, dtype)
    codec, (chunk,) = codec_of(stock.write(path, values, compression)), files.stored_chunks(path)
    out = np.empty_like(values)
    assert codec.decode(chunk, out) is out
    assert bytes(codec.decode(chunk)) == out.tobytes() == stock.read(path).tobytes()
    assert codec.get_config() == {"id": "h5zfp", "cd_values": words(path)}


def array_like(path, store, zarr_format, **layout):
    configuration = {"cd_values": words(path)}
    codecs = {
        2: {"compressors": {"id": "h5zfp", **configuration}},
        3: {"serializer": {"name": "h5zfp", "configuration": configuration}, "compressors": None},
    }
    return zarr.create_array(store, zarr_format=zarr_format, **layout, **codecs[zarr_format])


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("dtype", ["f4", ">f8"])
def test_lossless_arrays_hold_the_filters_bytes(path, tmp_path, zarr_format, dtype):
    values, chunks, store = MASKED.astype(dtype), (4, 1, 12, 20), tmp_path / "store"
    files.write(path, values, Zfp(reversible=True), chunks)
    array_like(path, store, zarr_format, shape=values.shape, chunks=chunks, dtype=dtype)[...] = values
    stored = [chunk.read_bytes() for chunk in sorted(store.rglob("*0")) if chunk.is_file()]
    assert stored == files.whole_chunks(path)
    assert files.same_bits(zarr.open_array(store)[...], values)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("compression", [Zfp(accuracy=0.1), Zfp(accuracy=0.1, quantize=True), Zfp(rate=16)], ids=repr)
def test_lossy_writes_are_refused_with_the_cure(path, zarr_format, compression):
    array = array_like(files.write(path, VALUES, compression), {}, zarr_format, shape=VALUES.shape, dtype="f4")
    with pytest.raises(ValueError, match=r"h5zfp\.to_zarr"):
        array[...] = VALUES
    assert array.nchunks_initialized == 0


@pytest.mark.parametrize(
    ("name", "digest"), [("codec-h5zfp-2.zip", "fee33e07c8760ae7"), ("codec-h5zfp-3.zip", "fee33e07c8760ae7")]
)
def test_lossy_stores_of_release_0_1_are_read(name, digest):
    with zarr.storage.ZipStore(process.ROOT / "h5tests" / "data" / name) as store:
        values = zarr.open_array(store, mode="r")[...]
    assert hashlib.sha256(values).hexdigest()[:16] == digest
    np.testing.assert_allclose(values, MASKED, atol=0.1, rtol=0)


def test_bad_parameters_and_chunks_are_named(path):
    codec = codec_of(files.write(path, MASKED, Zfp(reversible=True)))
    for cd_values in [[], Zfp(rate=8).filter_options, words(path)[:3], [-1] * 4, "abc", None, [0.5]]:
        with pytest.raises((ValueError, TypeError), match="cd_values"):
            numcodecs.get_codec({"id": "h5zfp", "cd_values": cd_values})
    for values in [VALUES[:4], VALUES.view("i4"), VALUES.reshape(20, 12, 8), VALUES.astype(">f4"), b"1234"]:
        with pytest.raises(ValueError, match="cd_values"):
            codec.encode(values)
    with pytest.raises(ValueError, match="Fortran"):
        codec.encode(np.asfortranarray(VALUES))
    (chunk,) = files.whole_chunks(path)
    for damaged in [b"", chunk[:100], chunk[:-30] + bytes([chunk[-30] ^ 1]) + chunk[-29:]]:
        with pytest.raises(h5zfp.DamagedError):
            codec.decode(damaged)
    serializer = {"name": "h5zfp", "configuration": {"cd_values": words(path)}}
    with pytest.raises(ValueError, match=r"float32 chunks of shape \(8, 12, 20\), not float32 \(12, 8, 20\)"):
        zarr.create_array({}, shape=(12, 8, 20), dtype="f4", serializer=serializer)[...] = 1
