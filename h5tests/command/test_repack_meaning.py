"""What holds for every dataset that `h5zfp repack` compresses: its missing cells, signs, slices and claims."""

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, stock
from h5zfp._advice.policy import decide
from h5zfp._advice.variable import Variable

from .tools import command, modes, reasons, refusal, report, write

FIELD = fields.smooth((12, 30, 44))
WAVE = np.fromfunction(lambda z, y, x: np.sin(x / 40 + z / 50 + 4) * np.cos(y / 30), (32, 64, 192), dtype="f4")


def write_described(path, values, **attributes):
    with h5py.File(write(path, {"v": values}), "r+") as file:
        file["v"].attrs.update(attributes)
    return path


def with_one(value):
    values = WAVE.copy()
    values[-1, -1, -2] = value
    return values


@pytest.mark.parametrize(
    ("values", "attributes", "method"),
    [
        (WAVE, {}, "transform"),
        (WAVE + 2, {"_FillValue": 1e20, "valid_min": 0}, "transform"),
        (FIELD / 100, {}, "quantized"),
        (WAVE + 1, {}, "quantized"),
        (WAVE, {"add_offset": 1}, "quantized"),
        (WAVE, {"valid_max": WAVE.max()}, "quantized"),
        (WAVE, {"_FillValue": 0.123}, "quantized"),
        (with_one(np.nan), {}, "quantized"),
        (with_one(-99), {}, "quantized"),
        (with_one(1e6), {}, "quantized"),
        (WAVE + 1e4, {}, "quantized"),
    ],
)
def test_the_transform_is_taken_only_where_it_is_smaller_and_harmless(values, attributes, method):
    assert decide(Variable(values, attributes), {"accuracy": 1e-3}).method == method


def test_the_transform_gives_the_bytes_of_h5z_zfp(path, other, tmp_path):
    found = report("repack", write(other, {"v": WAVE}), path, "--accuracy=1e-3")["datasets"]["/v"]
    expected = stock.write(tmp_path / "stock.h5", WAVE, h5zfp.Zfp(accuracy=1e-3), tuple(found["chunks"]))
    assert (files.header(path), files.stored_chunks(path)) == (files.header(expected), files.stored_chunks(expected))


def test_a_level_that_is_faint_in_only_one_channel():
    values = np.stack([np.stack([FIELD, FIELD])] * 3)
    values[1, 1] *= 1e-4
    storage = decide(Variable(values), {"relative": 1e-3})
    assert storage.bounds.squeeze() == pytest.approx(1e-3 * np.ptp(values, axis=(2, 3, 4)))
    assert storage.chunks[:2] == (1, 1)


@pytest.mark.parametrize(
    ("shape", "axis"), [((137, 200, 180), 0), ((3000, 55), 1), ((400, 700), 1), ((900, 20, 20), 0)]
)
def test_levels_columns_and_samples_get_their_own_bounds(shape, axis):
    random, along = np.random.default_rng(0), [-1 if at == axis else 1 for at in range(len(shape))]
    # A short axis counts even if it is smooth, and a long one only if it is not.
    scales = np.logspace(0, -5, shape[axis]) if shape[axis] < 200 else 10 ** random.uniform(-5, 0, shape[axis])
    values = (fields.smooth(shape) + 200) * scales.reshape(along).astype("f4")
    spans = np.ptp(values, axis=tuple(set(range(len(shape))) - {axis}), keepdims=True)
    assert decide(Variable(values), {"relative": 1e-3}).bounds == pytest.approx(1e-3 * spans)


def test_a_long_smooth_axis_shares_one_bound():
    values = fields.smooth((300, 400)) * np.logspace(0, -5, 400, dtype="f4")
    assert decide(Variable(values), {"relative": 1e-3}).bounds == pytest.approx(1e-3 * np.ptp(values))


def test_ranges_are_joined_across_slabs():
    dask = pytest.importorskip("dask.array")
    values = np.tile(np.maximum(fields.smooth((2, 1024, 1024)), 0), (10, 1, 1))
    values[:, :300], values[:9, 300:], values[-4:] = 1e15, 0, 1e15
    bounds = decide(Variable(dask.from_array(values, (1, 1024, 1024))), {"relative": 1e-3}).bounds
    assert bounds.max() == pytest.approx(1e-3 * values[values < 1e15].max())


def test_slices_that_an_absolute_bound_would_erase_stay_exact(path, other):
    values = np.stack([FIELD, FIELD / 1e4, np.full_like(FIELD, 1e-3), FIELD[::-1]], 1)
    found = report("repack", write(other, {"v": values}), path, "--accuracy=0.1")["datasets"]["/v"]
    assert found["slices"] == {"axes": [1], "count": 4, "finest": 0.1, "exact": 2}
    assert abs(stock.read(path) - values).max(axis=(0, 2, 3)) == pytest.approx([0.0625, 0, 0, 0.0625], rel=1e-3, abs=0)


def test_a_mode_with_no_bound_keeps_zeros_and_the_valid_range(path, other):
    ice = np.clip(FIELD / 50, 0, 1)
    with h5py.File(write(other, dict.fromkeys(["ice", "rain"], ice)), "r+") as file:
        file["ice"].attrs["valid_range"], file["rain"].attrs["valid_range"] = [0, 1], [0, 9]
    assert "across zero or a limit of the valid range" in reasons(other, path, "--rate=6")["/ice"]
    assert modes(path) == {"rain": {"rate": 6, "keep_sign": True}}
    assert (files.read(path, "rain").min(), files.read(path, "rain")[ice == 0].any()) == (0, False)
    assert "/ice: it cannot be compressed" in refusal("repack", other, "--dry-run", "--rate=ice=6")
    command("repack", write(other, {"v": ice}), path, "--rate=6", "--no-keep-sign", "--overwrite")
    assert modes(path) == {"v": {"rate": 6}}


def test_tight_gives_way_only_where_it_would_cross_a_limit(path, other):
    ice = np.clip(FIELD / 50, 0, 1)
    with h5py.File(write(other, dict.fromkeys(["ice", "rain"], ice)), "r+") as file:
        file["ice"].attrs["valid_range"], file["rain"].attrs["valid_min"] = [0, 1], 0
    found = report("repack", other, path, "--accuracy=0.01", "--tight")
    assert [one["method"] for one in found["datasets"].values()] == ["quantized", "tight"]
    assert "plain accuracy is used for /ice, since --tight" in found["notes"][0]
    assert (files.read(path, "ice").max(), files.read(path, "rain").min()) == (1, 0)


def test_stand_ins_are_told_of_once_and_only_if_there_are_any(tmp_path):
    options = ["--out-dir", tmp_path / "out", "--rate=8", "--chunks=8x16x16"]
    padded = write(tmp_path / "padded.h5", {"v": FIELD}, fillvalue=-999)
    assert command("repack", padded, *options).stderr == ""
    assert report("info", tmp_path / "out" / "padded.h5")["datasets"]["/v"]["trailers"] is False
    masked = [write(tmp_path / f"{name}.h5", {"v": np.where(FIELD > 50, np.nan, FIELD)}) for name in "ab"]
    assert command("repack", *masked, *options).stderr.count("stand-ins") == 1


def test_claims_do_not_outlive_their_truth(path, other):
    claims = {"_QuantizeBitGroomNumberOfSignificantDigits": 6, "least_significant_digit": 4, "quantization_nsd": 6}
    true_range = np.float32([FIELD.min(), FIELD.max()]) * 2
    write_described(other, FIELD, **claims, actual_range=true_range, scale_factor=2, h5zfp_bound="earlier")
    command("repack", other, path, "--accuracy=1")
    with h5py.File(path) as file:
        found, values = dict(file["v"].attrs), file["v"][...]
    assert sorted(found) == ["actual_range", "h5zfp_bound", "scale_factor"]
    assert list(found["actual_range"]) == [2 * values.min(), 2 * values.max()] != list(true_range)
    assert found["h5zfp_bound"] == "earlier\nquantized accuracy mode, errors of at most 1.0"
    command("repack", other, path, "--reversible=v", "--overwrite")
    with h5py.File(path) as file:
        assert claims.keys() < file["v"].attrs.keys()
