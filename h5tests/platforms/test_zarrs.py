"""Stores go both ways between h5zfp and the crate zarrs, whose codec `zfp` is LLNL's library. See `make test-zarrs`."""

import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process
from h5tests.test_zarr_zfp import MODES, create, written

xr = pytest.importorskip("xarray")
zarr = pytest.importorskip("zarr")

COPY = process.ROOT / "target" / "zarrs" / "debug" / "zarrs-copy"
pytestmark = pytest.mark.skipif(not COPY.exists(), reason="`make test-zarrs` builds zarrs")
LAYOUTS = {
    "1-D": ((90,), {"chunks": (32,)}),
    "2-D": ((30, 41), {"chunks": (16, 20)}),
    "3-D in shards": ((20, 30, 41), {"chunks": (8, 12, 16), "shards": (16, 24, 32)}),
    "an axis of 1": ((3, 30, 41), {"chunks": (1, 16, 20)}),
    "4-D": ((5, 6, 7, 9), {"chunks": (4, 6, 7, 9)}),
}


def read_by_zarrs(store, target):
    source = zarr.open_array(store)
    zarr.create_array(target, shape=source.shape, dtype=source.dtype, compressors=None)
    process.run(COPY, store, target)
    return zarr.open_array(target)[...]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("mode", "dtype"),
    [
        (mode, dtype)
        for mode in MODES
        for dtype in ["f4", "f8", "i4", "i8", "u4", "i2"]
        if mode != "accuracy" or "f" in dtype
    ],
)
def test_both_ways(tmp_path, layout, mode, dtype):
    shape, options = LAYOUTS[layout]
    values = (fields.smooth(shape) * 100).astype(dtype) if dtype == "i2" else fields.smooth(shape, dtype)
    zarr.create_array(tmp_path / "plain", data=values, compressors=None)
    create(tmp_path / "theirs", values, mode, **options)
    process.run(COPY, tmp_path / "plain", tmp_path / "theirs")
    assert files.same_bits(
        zarr.open_array(tmp_path / "theirs")[...], read_by_zarrs(tmp_path / "theirs", tmp_path / "a")
    )

    if mode == "rate" and len(shape) != 3:
        # zarrs counts 64 cells to a block of any rank, unlike zfp. These limits give the stream of zfp's rate.
        bits = MODES[mode][0]["rate"] * 4 ** len(shape)
        mode = {"mode": "expert", "minbits": bits, "maxbits": bits, "maxprec": 64, "minexp": -1074}
    ours = written(tmp_path / "ours", values, mode, **options)
    assert files.same_bits(read_by_zarrs(tmp_path / "ours", tmp_path / "b"), ours[...])


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_zarrs_reads_the_masks_of_to_zarr(tmp_path):
    values = fields.smooth((24, 40, 52))
    values[values > 20] = np.nan
    h5zfp.to_zarr(xr.DataArray(values, name="v"), tmp_path / "store", accuracy=0.01)
    found = read_by_zarrs(tmp_path / "store" / "v", tmp_path / "copy")
    assert files.same_bits(found, h5zfp.quantize(values, accuracy=0.01))
