"""Classic netCDF, in `repack`, `compare` and `info`."""

import os

import numpy as np
import pytest

from h5tests.support import fields, files, process, stock

from .tools import command, refusal, report

netCDF4 = pytest.importorskip("netCDF4")

FIELD = fields.smooth((12, 30, 44))


def write_classic(path, values=FIELD, file_format="NETCDF3_CLASSIC"):
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        for name, size in {"time": None, "y": values.shape[1], "x": values.shape[2], "letter": 3}.items():
            file.createDimension(name, size)
        file.setncatts({"title": "Mer Égée", "empty": "", "levels": [1.5, 2.5]})
        file.createVariable("time", "f8", ["time"])[:] = np.arange(len(values))
        variable = file.createVariable("v", "f4", ["time", "y", "x"], fill_value=-999)
        variable.setncatts({"units": b"\xb0C", "coordinates": "time"})
        variable[:] = np.ma.masked_greater(values, 60)
        packed = file.createVariable("packed", "i2", ["y", "x"])
        packed.scale_factor, packed[:] = 0.01, values[0]
        file.createVariable("month", "S1", ["time", "letter"])[:] = np.full((len(values), 3), b"M")
        file.createVariable("x", "i1", ["y"])[:] = 7
        file.createVariable("crs", "i4").grid_mapping_name = "latitude_longitude"
    return path


def dump(path):
    """All but the values of `v`, as bytes."""
    script = '"$1" -n file -v time,packed,month,x,crs "$2" | od -An -c -w64'
    return process.run("sh", "-c", script, "sh", process.program("ncdump"), path).stdout


@pytest.mark.parametrize("file_format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
def test_all_arrives_as_it_was(path, other, file_format):
    found = report("repack", write_classic(other, file_format=file_format), path, "--accuracy=0.1")
    assert (found["input_bytes"], found["output_bytes"]) == (other.stat().st_size, path.stat().st_size)
    assert (len(found["datasets"]), found["datasets"]["/v"]["input_bytes"]) == (6, FIELD.nbytes)
    assert 0 < files.largest_error(stock.read(path), np.where(FIELD > 60, -999, FIELD)) <= 0.1
    assert dump(path) == dump(other)
    assert sorted(os.listdir(path.parent)) == [path.name, other.name]


def test_compare_and_info(tmp_path):
    # netCDF itself would take these for a URL's parts, or change them.
    (folder := tmp_path / os.fsdecode(b"a\\b #c?\xe9")).mkdir()
    source = write_classic(tmp_path / "in.nc").rename(folder / "[x]in.nc")
    command("repack", source, folder / "out.nc", "--accuracy=v=0.1")
    found = report("compare", source, folder / "out.nc", "--accuracy=0.1")["datasets"]
    assert {name: one["max_error"] for name, one in found.items() if one["max_error"]} == {
        "/v": pytest.approx(1 / 16, 1e-3)
    }
    command("compare", source, folder / "out.nc", "--accuracy=0.01", status=1)
    found = report("info", source)["datasets"]
    assert len(found) == 6
    assert [found["/v"][key] for key in ["shape", "chunks", "stored_bytes"]] == [[12, 30, 44], None, FIELD.nbytes]


def test_a_file_that_would_grow_is_copied(path, other):
    write_classic(other, FIELD[:2])
    for words in ["--dry-run"], []:
        found = report("repack", other, path, "--accuracy=1e-3", *words)
        assert (found["datasets"]["/v"]["reason"], found["output_bytes"]) == (
            "the file would grow",
            other.stat().st_size,
        )
    assert path.read_bytes() == other.read_bytes()


def test_a_fill_value_of_another_type(path, other, zfp_in_netcdf4):
    text = write_classic(other).read_bytes()
    as_float, as_integer = (b"_FillValue\0\0" + np.array([kind, 1], ">i4").tobytes() for kind in (5, 4))
    other.write_bytes(
        text.replace(as_float + np.array(-999, ">f4").tobytes(), as_integer + np.array(-999, ">i4").tobytes())
    )
    assert other.read_bytes() != text
    command("repack", other, path, "--accuracy=0.1")
    with netCDF4.Dataset(path) as file:
        assert np.array_equal(file["v"][:].mask, FIELD > 60)


@pytest.mark.parametrize("length", [-9, 100])
def test_a_file_that_is_cut_short_is_refused(path, other, length):
    other.write_bytes(write_classic(other).read_bytes()[:length])
    assert refusal("repack", other, path, "--accuracy=0.1").startswith(f"h5zfp: {other}: ")
    assert not path.exists()


def test_without_netcdf4(other):
    code = "sys.modules['netCDF4'] = None; from h5zfp._command import main; sys.exit(main())"
    assert "pip install netCDF4" in process.python(code, "info", write_classic(other), status=2).stderr
