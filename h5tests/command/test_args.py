"""The lines that `h5zfp args` prints, run by a shell."""

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

from .tools import command, refusal, report, write

FIELD = fields.smooth((32, 44))


def run_line(printed, name, source, target):
    process.program(name)
    (line,) = [line for line in printed.splitlines() if line.startswith(name)]
    process.run("sh", "-c", line.replace(" IN OUT", ' "$1" "$2"'), "sh", source, target)


def write_netcdf(path, variables):
    with pytest.importorskip("netCDF4").Dataset(path, "w") as file:
        axes = [file.createDimension(name, size) for name, size in zip("yx", FIELD.shape, strict=True)]
        for name, values in variables.items():
            file.createVariable(name, "f4", axes, chunksizes=FIELD.shape)[:] = values
    return path


@pytest.mark.parametrize(
    ("options", "compression"),
    [
        (["--accuracy", "1e-3", "--no-quantize"], Zfp(accuracy=1e-3)),
        (["--precision", "14"], Zfp(precision=14)),
        (["--expert", "1", "900", "20", "-9"], Zfp(minbits=1, maxbits=900, maxprec=20, minexp=-9)),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_both_tools_write_the_bytes_of_h5z_zfp(path, other, tmp_path, options, compression):
    printed = command("args", *options).stdout
    expected = files.stored_chunks(stock.write(path, FIELD, compression))
    run_line(printed, "h5repack", write(other, {"v": FIELD}, chunks=FIELD.shape), path)
    assert files.stored_chunks(path) == expected
    run_line(printed, "nccopy", write_netcdf(other, {"v": FIELD}), tmp_path / "copy.nc")
    assert files.stored_chunks(tmp_path / "copy.nc") == expected


def test_a_missing_value_and_an_odd_name(path, other):
    name, values = "group 1/2.5% of it's $(sea)|é&*", np.where(FIELD > 40, np.float32(-1e20), FIELD)
    printed = command("args", "--rate", "16", "--missing", "-1e20", "--dataset", name).stdout
    for tool in ["h5repack", "nccopy"]:
        run_line(printed, tool, write_netcdf(other, {name: values, "rest": values}), path)
        with h5py.File(path) as file:
            assert [h5zfp.info(file[one])["mode"] for one in (name, "rest")] == ["rate", None]
            assert files.largest_error(file[name][...], values) < 0.1


def test_forms_for_scripts():
    found = report("args", "--accuracy", "1e-3")
    assert found["cd_values"] == [3, 0, 3539053052, 1062232653, 0, 0]
    assert found["h5repack"] == "UD=32013,0,6,3,0,3539053052,1062232653,0,0"
    assert command("args", "--accuracy", "1e-3", "--for", "NCCOPY").stdout == f"{found['nccopy']}\n"


def test_refusals():
    assert "is required" in refusal("args")
    assert "h5repack cannot name 'a:b'" in refusal("args", "--rate", "8", "--dataset", "a:b")
    assert "minbits" in refusal("args", "--expert", "900", "5", "20", "0")
