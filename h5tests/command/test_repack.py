"""What `h5zfp repack` writes."""

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

from .tools import command, refusal, report, with_release, write

FIELD = fields.smooth((12, 30, 44))


@pytest.mark.parametrize(
    ("options", "compression"),
    [
        (["--accuracy", "1e-2"], Zfp(accuracy=0.01)),
        (["--rate=7.5"], Zfp(rate=7.5)),
        (["--reversible"], Zfp(reversible=True)),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_mode_replaces_deflate_with_the_bytes_of_h5z_zfp(path, other, tmp_path, options, compression):
    write(other, {"v": FIELD}, chunks=(1, 7, 9), compression="gzip", shuffle=True)
    found = report("repack", other, path, *options)
    expected = stock.write(tmp_path / "stock.h5", FIELD, compression)
    assert list(files.filters(path)) == [files.ZFP]
    assert (files.header(path), files.stored_chunks(path)) == (files.header(expected), files.stored_chunks(expected))
    assert found["datasets"]["/v"]["max_error"] == files.largest_error(stock.read(path), FIELD)
    assert found["datasets"]["/v"]["ratio"] == FIELD.nbytes / len(files.stored_chunks(path)[0])
    assert found["output_bytes"] == path.stat().st_size


def test_a_netcdf_file_stays_valid(tool, tmp_path, monkeypatch):
    netcdf, xarray = pytest.importorskip("netCDF4"), pytest.importorskip("xarray")
    monkeypatch.setenv("HDF5_PLUGIN_PATH", h5zfp.PLUGIN_PATH)
    h5zfp.register()
    plain, packed, back = (tmp_path / name for name in ["plain.nc", "packed.nc", "back.nc"])
    y, x = np.indices((90, 300))
    sst = np.ma.array(fields.smooth((6, 90, 300)), mask=[(x - 60) ** 2 + (y - 40) ** 2 < 700] * 6)
    with netcdf.Dataset(plain, "w") as file:
        file.setncatts({"title": "Mer Égée", "Conventions": "CF-1.8", "history": "", "levels": [1.5, 2.5]})
        for name, size in {"time": None, "lat": 90, "lon": 300, "ends": 2}.items():
            file.createDimension(name, size)
        file.createVariable("time", "f8", ["time"]).units = "days since 2000-01-01"
        file["time"][:] = np.arange(6)
        file.createVariable("lon", "f8", ["lon"]).bounds = "lon_bounds"
        file["lon"][:] = np.arange(300) / 3
        file.createVariable("lon_bounds", "f8", ["lon", "ends"])[:] = np.arange(600).reshape(300, 2) / 7
        file.createVariable("sst", "f4", ["time", "lat", "lon"], fill_value=1e20, zlib=True)[:] = sst
        file["sst"].setncatts({"units": "K", "coordinates": "depth", **{f"note{9 - at}": at for at in range(9)}})
        file.createVariable("depth", "f4", ["lat", "lon"])[:] = fields.smooth((90, 300), seed=1)
        file.createVariable("basin", "i4", ["lat", "lon"], zlib=True)[:] = x // 7
        file.createVariable("crs", "i4").grid_mapping_name = "latitude_longitude"
        file.createVariable("month", str, ["time"])[:] = np.array(list("JFMAMJ"), object)
        file.createGroup("night").createVariable("sst", "f8", ["lat", "lon"]).missing_value = -999.0
        file["night/sst"][:] = sst[0].filled(-999)

    found = report("repack", plain, packed, "--accuracy", "0.01", **with_release(tool))["datasets"]
    assert {name for name in found if found[name]["result"] == "compressed"} == {"/sst", "/night/sst"}
    assert {found[name]["reason"] for name in ["/lon", "/lon_bounds", "/depth"]} == {"a coordinate"}
    ncdump = process.program("ncdump")
    old, new = (process.run(ncdump, "-n", "file", "-v", "lon,basin,month", one).stdout for one in (plain, packed))
    assert new == old
    assert 'sst:_Filter = "32013' in process.run(ncdump, "-hs", packed).stdout
    dumped = process.run(ncdump, "-v", "/night/sst", packed).stdout.rpartition("sst =")[2]
    assert dumped.count("-999") == sst[0].mask.sum()

    for engine in ["netcdf4", "h5netcdf"]:
        before, after = (xarray.load_dataset(one, engine=engine) for one in (plain, packed))
        xarray.testing.assert_identical(after.drop_vars("sst"), before.drop_vars("sst"))
        assert (after["sst"].dims, after["sst"].attrs) == (before["sst"].dims, before["sst"].attrs)
        assert np.array_equal(np.isnan(after["sst"]), sst.mask)
        assert 0 < abs(after["sst"] - before["sst"]).max() <= 0.01
    if tool.release != "system":
        return

    assert command("compare", plain, packed, "--tolerance", "0.01").stdout.endswith("All within 0.01\n")

    command("repack", packed, back, "--decompress")
    assert "_Filter" not in process.run(ncdump, "-s", "-v", "sst", back, HDF5_PLUGIN_PATH=None).stdout
    assert files.same_bits(files.read(back, "sst"), files.read(packed, "sst"))
    with netcdf.Dataset(back, "a") as file:
        file["sst"][6] = sst[0]
        assert file["sst"].shape == (7, 90, 300)


def test_all_else_arrives_as_it_was(tool, path, other):
    with h5py.File(other, "w", userblock_size=512, libver=("v108", "v110")) as file:
        file.attrs["large"] = np.arange(20_000)
        file.create_dataset("v", data=FIELD.astype(">f8"), fletcher32=True).attrs["note"] = ["a", "bc"]
        file.create_dataset("lossy", data=FIELD, chunks=(5, 30, 44), compression=Zfp(precision=9))
        file["group/again"], file["soft"], file["nowhere"] = file["v"], h5py.SoftLink("/v"), h5py.SoftLink("/none")
        file["outside"], file["type"] = h5py.ExternalLink("absent.h5", "/v"), np.dtype("f4")
        file["table"] = np.array([(1, b"x")] * 500, "i2,S3")
        file["half"], file["complex"], file["flags"] = FIELD.astype("f2"), FIELD.astype("c8"), FIELD > 0
        file["scalar"], file["null"], file["none"], file["text"] = 1.5, h5py.Empty("f4"), np.zeros((0, 3)), "words"
        file["references"] = np.array([file["v"].ref, file["group"].ref], h5py.ref_dtype)
        file["regions"] = np.array(
            [file["v"].regionref[1:5, ::3], file["v"].regionref[FIELD > 50]], h5py.regionref_dtype
        )
        file.create_dataset("unwritten", (40, 40), "f4", chunks=(8, 8), fillvalue=7)
    with open(other, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")

    command("repack", other, path, "--accuracy=0.01", "--dataset", "group", **with_release(tool))
    assert list(files.filters(path)) == [files.ZFP, h5py.h5z.FILTER_FLETCHER32]
    assert path.read_bytes().startswith(b"MATLAB 7.3")
    with h5py.File(other) as old, h5py.File(path) as new:
        assert 0 < files.largest_error(new["v"][...], FIELD) <= 0.01
        assert (list(new), new["v"].dtype, list(new["v"].attrs["note"])) == (list(old), ">f8", ["a", "bc"])
        assert new["group/again"] == new["soft"] == new[new["references"][0]] == new["v"]
        assert new["v"][new["regions"][0]].shape == (4, 10, 44)
        for name in ["lossy", "table", "half", "complex", "flags", "scalar", "unwritten"]:
            assert new[name][...].tobytes() == old[name][...].tobytes()


def test_odd_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["a b", "u,v", "t:0/$(x) 'é'", "-f", "line\nbreak", "n" * 300, b"latin\xe9"]
    source, target = "-in: $HOME 'é'.h5", "out; %d *.H5"
    write(source, dict.fromkeys(names, FIELD))
    printed = command("repack", "--accuracy", "0.01", "--", source, target).stdout
    assert printed.count("\n") == len(names) + 2
    assert sorted(one.name for one in tmp_path.iterdir()) == [source, target]
    with h5py.File(target) as file:
        assert len(file) == len(names)
        for name in names:
            assert h5zfp.info(file[name])["mode"] == "accuracy"
            assert files.largest_error(file[name][...], FIELD) <= 0.01


def test_datasets_are_chosen_by_role_or_by_name(path, other):
    write(
        other,
        {"a/big": FIELD, "a/small": FIELD[0, 0], "a/count": FIELD.astype("i4"), "b": FIELD, "n": FIELD.astype("i8")},
    )
    found = report("repack", other, path, "--accuracy", "0.5", "--dataset", "a/", "--dataset", "/n")["datasets"]
    reasons = {"/a/big": None, "/a/small": "under 8 KiB", "/a/count": "integers", "/b": "not selected", "/n": None}
    assert {name: one["reason"] for name, one in found.items()} == reasons
    with h5py.File(path) as file:
        modes = {name: h5zfp.info(file[name])["mode"] for name in reasons}
    assert modes == dict.fromkeys(reasons) | {"/a/big": "accuracy", "/n": "reversible"}


def test_missing_cells_survive_rate_mode(path, other):
    declared = {"_FillValue": np.float32(1e20), "missing_value": -9999.0}
    with h5py.File(other, "w") as file:
        for key, value in declared.items():
            file[key] = np.where(FIELD > 50, value, FIELD).astype("f4")
            file[key].attrs[key] = value
    command("repack", other, path, "--rate", "16")
    for key, value in declared.items():
        assert files.largest_error(files.read(path, key), np.where(FIELD > 50, np.float32(value), FIELD)) < 0.1

    write(other, {"v": np.where(FIELD > 50, np.float32(-1e30), FIELD)})
    command("repack", other, path, "--rate", "16", "--missing", "-1e30", "--overwrite")
    assert files.largest_error(files.read(path), files.read(other)) < 0.1


def test_values_that_leave_their_valid_range_get_a_warning(path, other):
    with h5py.File(write(other, dict.fromkeys(["ice", "wide"], np.clip(FIELD / 50, 0, 1))), "r+") as file:
        file["ice"].attrs["valid_range"], file["wide"].attrs["valid_min"] = [0, 1], -1
    warnings = command("repack", other, path, "--accuracy", "0.01").stderr
    found = files.read(path, "ice")
    assert warnings.startswith(f"h5zfp: warning: /ice: {np.sum((found < 0) | (found > 1))} cells have left")
    assert warnings.count("\n") == 1


def test_a_large_dataset_gets_chunks_that_suit(path, other):
    values = np.broadcast_to(fields.smooth((250, 301)), (42, 250, 301))
    command("repack", write(other, {"v": values}), path, "--rate", "8")
    with h5py.File(path) as file:
        assert file["v"].chunks == (4, 250, 301)
        assert h5zfp.info(file["v"])["advice"] == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rate", "8", "--dataset", "Field"], "did you mean '/v/field'?"),
        (["--rate", "8", "--dataset", "short"], "/short: it cannot be compressed: not 32- or 64-bit numbers"),
        (["--rate", "8", "--missing", "1e300"], "float32 cannot hold the missing value"),
        (["--decompress"], "nothing to decompress"),
        (["--accuracy", "0,01"], "'0,01' is not a number"),
    ],
)
def test_a_request_that_cannot_be_met(path, other, options, cause):
    assert cause in refusal("repack", write(other, {"v/field": FIELD, "short": FIELD.astype("i2")}), path, *options)
    assert not path.exists()
