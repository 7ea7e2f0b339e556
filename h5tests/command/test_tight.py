"""`--tight` and `--keep-sign`."""

import h5py
import numpy as np

from h5tests.support import fields, files, stock

from .test_args import run_line, write_netcdf
from .tools import command, modes, reasons, refusal, report, write

RAIN = np.maximum(fields.smooth((24, 40, 40)), 0)
BOTH = {"accuracy": 0.3, "tight": True, "keep_sign": True}


def test_each_option_goes_to_the_datasets_that_it_suits(path, other):
    write(path, {"v": RAIN, "rate": RAIN, "exact": RAIN, "counts": fields.smooth(RAIN.shape, "i4")})
    bounds = ["--accuracy", "0.3", "--rate", "rate=4", "--reversible=exact", "--rate", "counts=24"]
    printed = command("repack", path, other, *bounds, "--tight", "--keep-sign").stdout
    assert "accuracy 0.3 tight keep-sign" in printed
    expected = {"rate": {"rate": 4, "keep_sign": True}, "exact": {"reversible": True}, "counts": {"rate": 24}}
    assert modes(other) == expected | {"v": BOTH}
    assert files.largest_error(stock.read(other), RAIN) <= 0.3
    assert not files.read(other)[RAIN == 0].any()
    line = "tight accuracy mode, errors of at most 0.3, zeros and signs kept"
    assert line in command("info", other, "--dataset", "v").stdout


def test_a_dataset_that_is_tight_already_is_copied_unchanged(path, other, tmp_path):
    command("repack", write(path, {"v": RAIN}), other, "--relative", "1e-2", "--tight")
    with h5py.File(other, "r+") as file:
        file["new"] = RAIN
    bound = modes(other)["v"]["accuracy"]
    for mode in [("--relative", "1e-2"), ("--accuracy", bound, "--accuracy", f"v={bound}")]:
        again = tmp_path / f"again{mode[0]}.h5"
        assert reasons(other, again, *mode, "--tight") == {"/v": "already compressed in this way", "/new": None}
        assert (files.header(again), files.stored_chunks(again)) == (files.header(other), files.stored_chunks(other))
    assert reasons(other, "--dry-run", "--accuracy", 1.9 * bound, "--tight")["/v"] is None


def test_without_room_for_the_bound_it_uses_plain_accuracy(path, other):
    write(path, {"v": RAIN.astype("f8")}, fillvalue=-np.pi)
    found = report("repack", path, other, "--accuracy", "0.3", "--tight")
    assert modes(other) == {"v": {"accuracy": 0.25, "quantize": True}}
    assert any("plain accuracy is used for /v" in note for note in found["notes"])


def test_h5repack_and_nccopy_take_the_options(path, other):
    printed, values = (
        command("args", "--accuracy", "0.3", "--tight", "--keep-sign").stdout,
        RAIN[0, :32, :22].repeat(2, 1),
    )
    for tool in ["h5repack", "nccopy"]:
        run_line(printed, tool, write_netcdf(other, {"v": values}), path)
        assert modes(path)["v"] == BOTH
        assert files.largest_error(files.read(path), values) <= 0.3


def test_refusals(path, other):
    write(path, {"v": RAIN})
    assert "--tight needs a largest error" in refusal("args", "--rate", "8", "--tight")
    assert "--tight needs a largest error" in refusal("repack", path, other, "--decompress", "--tight")
    assert "--keep-sign needs a lossy mode" in refusal("repack", path, other, "--reversible", "--keep-sign")
