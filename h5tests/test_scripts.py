"""The demo and the benchmark run, and say what went wrong when they cannot."""

import sys

import numpy as np
import pytest

from h5tests.support import fields, process


def script(name, *arguments, **options):
    return process.run(sys.executable, process.ROOT / "benches" / name, *arguments, **options)


def test_the_demo_on_a_users_file(tmp_path):
    values = fields.smooth((3, 1, 20, 30, 50), ">f8")
    values[1, 0, 2, 3, 4] = np.nan
    np.save(tmp_path / "it's a field.npy", np.asfortranarray(values))
    lines = script("demo.py", tmp_path / "it's a field.npy").stdout.splitlines()
    [ours], [theirs] = ([line.split() for line in lines if line.startswith(name)] for name in ["h5zfp  ", "H5Z-ZFP"])
    assert float(ours[1]) > 4
    assert float(ours[2]) <= 1e-3 * (np.nanmax(values) - np.nanmin(values))
    assert theirs[2] == "nan"


@pytest.mark.parametrize(
    ("values", "cause"), [(None, "No such file"), (np.ones(9, "i2"), "holds int16"), (np.ones(0), "has 0 values")]
)
def test_the_demo_explains_a_file_that_it_cannot_take(tmp_path, values, cause):
    if values is not None:
        np.save(tmp_path / "field.npy", values)
    [message] = script("demo.py", tmp_path / "field.npy", status=1).stderr.splitlines()
    assert cause in message


def test_the_benchmark_checks_each_row_against_stock():
    output = script("filter.py", "--size=1M", "--chunks=64K", "--backends=cpu", "--runs=1").stdout
    rows = [line.split() for line in output.splitlines() if "64 KiB" in line]
    assert [row[-2] for row in rows] == ["same"] * 4


@process.needs("dask")
def test_the_benchmark_of_libraries_checks_each_row():
    lines = script("libraries.py", "--size=1M", "--runs=1").stdout.splitlines()
    assert [line.split()[-2] for line in lines if "| clean" in line or "| masked" in line] == ["same"] * 7


def test_the_direct_benchmark_checks_each_row_against_stock():
    output = script(
        "direct.py", "--size=1M", "--chunk=64K", "--modes=rate", "--runs=1", "--rows", "cpu", "plane"
    ).stdout
    assert [line.split("|")[-3].strip() for line in output.splitlines() if "rate (" in line] == ["same"] * 4


@process.needs("hdf5plugin")
def test_the_tight_benchmark_has_each_peer():
    output = script("tight.py", "--runs=1", H5ZFP_TEST_DATA=None).stdout
    rows = {row[1].strip(): row for line in output.splitlines() if len(row := line.split("|")) > 1}
    assert {"H5Z-ZFP", "transform", "quantized", "deflate", "SZ3", "SPERR"} < rows.keys()
    assert float(rows["tight"][2].split()[0]) < 0.7
    assert 0.9 < float(rows["tight"][3]) <= 1
