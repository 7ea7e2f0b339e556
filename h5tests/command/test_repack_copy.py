"""All that `h5zfp repack` does not compress arrives as it was, so that other libraries' files stay theirs."""

import ctypes
import datetime
import sys
import time

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

from .tools import command, modes, reasons, report, write

FIELD = fields.smooth((12, 30, 44))


def test_a_netcdf_file_stays_valid(tmp_path, monkeypatch):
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

    found = report("repack", plain, packed, "--accuracy", "0.01")["datasets"]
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

    command("repack", other, path, "--accuracy=0.01", "--dataset", "group")
    assert list(files.filters(path)) == [files.ZFP]
    assert "DATASET" in tool("h5dump", "--header", path).stdout
    assert path.read_bytes().startswith(b"MATLAB 7.3")
    with h5py.File(other) as old, h5py.File(path) as new:
        assert 0 < files.largest_error(new["v"][...], FIELD) <= 0.01
        assert (list(new), new["v"].dtype, list(new["v"].attrs["note"])) == (list(old), ">f8", ["a", "bc"])
        assert new["group/again"] == new["soft"] == new[new["references"][0]] == new["v"]
        assert new["v"][new["regions"][0]].shape == (4, 10, 44)
        for name in ["lossy", "table", "half", "complex", "flags", "scalar", "unwritten"]:
            assert new[name][...].tobytes() == old[name][...].tobytes()


@pytest.mark.parametrize("is_prepended", [False, True])
def test_contiguous_values_behind_a_user_block(path, other, is_prepended):
    with h5py.File(other, "w", userblock_size=0 if is_prepended else 1024) as file:
        file["v"] = FIELD.astype(">f4")
    block = b"MATLAB 7.3 MAT-file".ljust(1024)
    other.write_bytes(block + other.read_bytes()[0 if is_prepended else len(block) :])
    command("repack", other, path, "--accuracy=0.01")
    assert path.read_bytes().startswith(block)
    assert 0 < files.largest_error(files.read(path), FIELD) <= 0.01


def test_an_xarray_file(tmp_path):
    xarray = pytest.importorskip("xarray")
    plain, packed = tmp_path / "plain.nc", tmp_path / "packed.nc"
    attributes = {f"note{20 - at}": at for at in range(20)}
    coordinates = {"time": np.arange(12).astype("M8[D]"), "height": (("y", "x"), FIELD[0].astype("f8"))}
    before = xarray.Dataset({"v": (("time", "y", "x"), FIELD, attributes)}, coordinates, attributes)
    for engine in ["netcdf4", "h5netcdf"]:
        before.to_netcdf(plain, engine=engine, unlimited_dims=["time"], encoding={"v": {"chunksizes": FIELD.shape}})
        command("repack", plain, packed, "--accuracy=0.01", "--overwrite")
        assert list(modes(packed)) == ["v"]
        old, new = (process.run(process.program("ncdump"), "-h", "-n", "file", one).stdout for one in (plain, packed))
        assert new == old
        xarray.testing.assert_allclose(xarray.load_dataset(packed, engine="h5netcdf"), before, atol=0.01, rtol=0)


@process.needs("tables")
def test_a_pandas_file(path, other):
    code = """
        import pandas
        index = np.random.default_rng(0).uniform(size=4000)
        frame = pandas.DataFrame(fields.smooth((4000, 4), "f8"), index, list("abcd")).assign(word="x")
        if args[0] == "write":
            frame.to_hdf(args[1], key="fixed")
            frame.to_hdf(args[1], key="table", format="table", data_columns=True, complevel=1)
        else:
            fixed = pandas.read_hdf(args[1], "fixed")
            pandas.testing.assert_frame_equal(fixed, frame, atol=0.01, rtol=0)
            assert fixed.index.equals(frame.index) and not fixed.equals(frame)
            assert pandas.read_hdf(args[1], "table", where="a > 0").equals(frame[frame.a > 0])
    """
    process.python(code, "write", other)
    command("repack", other, path, "--accuracy=0.01", "--accuracy=*_values=0.01")
    assert list(modes(path)) == ["fixed/block0_values"]
    process.python(code, "read", path)


def test_an_nwb_file(tmp_path):
    pynwb = pytest.importorskip("pynwb")
    plain, packed = tmp_path / "plain.nwb", tmp_path / "packed.nwb"
    times, values = np.arange(4000) // 2 / 3e4, fields.smooth((4000, 4))
    session = pynwb.NWBFile("a session", "id", datetime.datetime.now(datetime.timezone.utc))
    shank = session.create_electrode_group("shank", "a shank", "CA1", session.create_device("probe"))
    for _ in range(4):
        session.add_electrode(group=shank, location="CA1")
    electrodes = session.create_electrode_table_region([0, 1, 2, 3], "all")
    series = pynwb.ecephys.ElectricalSeries(name="lfp", data=values, electrodes=electrodes, timestamps=times)
    session.add_acquisition(series)
    session.add_epoch(0.0, 0.01, ["first"], [series])
    with pynwb.NWBHDF5IO(plain, "w") as file:
        file.write(session)

    command("repack", plain, packed, "--accuracy=acquisition=0.01")
    assert list(modes(packed)) == ["acquisition/lfp/data"]
    with pynwb.NWBHDF5IO(packed) as file:
        session = file.read()
        series = session.acquisition["lfp"]
        assert files.largest_error(series.data[...], values) <= 0.01
        assert files.same_bits(series.timestamps[...], times)
        assert session.epochs["timeseries"][0][0].timeseries is series
        assert series.electrodes.table["group"][3].name == "shank"


def test_references_and_committed_types(path, other):
    row = np.dtype([("n", "i2"), ("word", h5py.string_dtype()), ("to", h5py.ref_dtype), ("in", h5py.regionref_dtype)])
    with h5py.File(other, "w", track_order=True) as file:
        early = file.create_group("early")
        file["z"], file["type"], file["unlinked"] = FIELD, row, np.dtype("i4")
        file["type"].attrs["to"], file["again"] = file["z"].ref, file
        rows = np.array([(n, "é" * n, file["z"].ref, file["z"].regionref[n, :2]) for n in range(9)], row)
        early.create_dataset("rows", (20,), file["type"], chunks=(4,), compression="gzip")[:9] = rows
        early.create_dataset("count", data=[1, 2], dtype=file["unlinked"])
        early.attrs.create("rows", rows, dtype=file["type"])
        early.attrs["dangling"] = file.create_dataset(None, data=1).ref
        del file["unlinked"]
    command("repack", other, path, "--accuracy=0.01")
    with h5py.File(path) as file:
        assert list(file) == ["early", "z", "type", "again"]
        for found in [file["early/rows"][8], file["early"].attrs["rows"][8]]:
            assert file[found["to"]] == file[file["type"].attrs["to"]] == file["again/z"]
            assert np.array_equal(file["z"][found["in"]], file["z"][8:9, :2])
        assert not file["early/rows"][19]["to"]
        used = h5py.h5o.get_info(file["early/rows"].id.get_type())
        assert used.addr == h5py.h5o.get_info(file["type"].id).addr
        assert file["early/count"].id.get_type().committed()


@pytest.mark.parametrize(
    "options",
    [{}, {"libver": "v108", "track_order": True}, {"libver": "latest", "fs_strategy": "page", "fs_page_size": 8192}],
    ids=str,
)
def test_the_format_is_kept_and_the_bytes_are_repeatable(path, other, tmp_path, options):
    def format_of(name):
        with h5py.File(name) as file:
            creation = file.id.get_create_plist()
            order = list(file), list(file.attrs)
            return (
                creation.get_version(),
                creation.get_file_space_strategy(),
                creation.get_file_space_page_size(),
                order,
            )

    with h5py.File(other, "w", **options) as file:
        for name in "zyxwvutsrq":
            file.create_dataset(name, data=FIELD if name == "v" else [1], track_times=True).attrs["n"] = 1
            file.attrs[name] = name
        file["type"] = np.dtype("f4")
    command("repack", other, path, "--accuracy=0.01")
    assert format_of(path) == format_of(other)
    # HDF5 records times in whole seconds.
    time.sleep(max(0, path.stat().st_mtime + 0.8 - time.time()))
    command("repack", other, tmp_path / "again.h5", "--accuracy=0.01", H5ZFP_THREADS=1)
    # HDF5 itself stamps the time on the record of a file-space strategy, which follows the superblock.
    start = 256 if "fs_strategy" in options else 0
    assert (tmp_path / "again.h5").read_bytes()[start:] == path.read_bytes()[start:]


def test_a_large_attribute_in_a_file_of_the_oldest_format(path, other):
    with h5py.File(write(other, {"v": FIELD}), "r+", libver="latest") as file:
        file.create_group("later").attrs["large"] = np.arange(20_000)
    command("repack", other, path, "--accuracy=0.01")
    with h5py.File(path) as file:
        assert (file.id.get_create_plist().get_version()[0], file["later"].attrs["large"][-1]) == (0, 19_999)


def test_strings_that_are_written_in_part(path, other):
    with h5py.File(write(other, {"v": FIELD}), "r+") as file:
        file.create_dataset("remarks", (5,), h5py.string_dtype(), chunks=(2,), fillvalue="none")[4] = "last"
    command("repack", other, path, "--accuracy=0.01")
    with h5py.File(path, "r+") as file:
        assert file["remarks"].id.get_num_chunks() == 1
        assert list(file["remarks"].asstr()[...]) == ["none"] * 4 + ["last"]


def test_shared_header_messages(path, other):
    hdf5, creation = ctypes.CDLL(h5py.defs.__file__), h5py.h5p.create(h5py.h5p.FILE_CREATE)
    all_kinds = 0x182A
    assert hdf5.H5Pset_shared_mesg_nindexes(ctypes.c_int64(creation.id), 1) >= 0
    assert hdf5.H5Pset_shared_mesg_index(ctypes.c_int64(creation.id), 0, all_kinds, 4) >= 0
    arrays = {"z": FIELD, "y": FIELD, "x": FIELD.astype("i2"), "w": np.ones(4, "i2,f4"), "v": [b"a", b"bc"]}
    with h5py.File(h5py.h5f.create(bytes(other), h5py.h5f.ACC_TRUNC, creation)) as file:
        for number, (name, values) in enumerate(arrays.items()):
            file.create_dataset(name, data=values, compression=number + 1).attrs["n"] = [number] * 9
        file.create_dataset("unwritten", (9, 9), "i4", chunks=(3, 3), fillvalue=3, maxshape=(None, 9))
    command("repack", other, path, "--accuracy=0.01")
    assert sorted(modes(path)) == ["y", "z"]
    with h5py.File(path) as file:
        assert all(np.array_equal(file[name], arrays[name]) for name in "xw")
        assert (list(file["v"]), file["v"].attrs["n"][8], file["unwritten"][8, 8]) == (arrays["v"], 4, 3)


@pytest.mark.parametrize("writer", [sys.executable, process.ROOT / "build/conda-hdf5-2/bin/python"], ids=["own", "2.2"])
def test_strings_with_shuffle_or_fletcher32(path, other, writer):
    code = """if True:
        import sys, h5py
        with h5py.File(sys.argv[1], "r+") as file:
            for number in h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32:
                creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
                creation.set_chunk((2,))
                # Before HDF5 2.2, a filter on strings must be optional.
                creation.set_filter(number, h5py.version.hdf5_version_tuple < (2, 2))
                datatype, space = h5py.h5t.py_create(h5py.string_dtype(), logical=True), h5py.h5s.create_simple((3,))
                h5py.Dataset(h5py.h5d.create(file.id, b"s%d" % number, datatype, space, creation))[:] = ["a", "bc", ""]
    """
    process.run(process.program(writer), "-c", code, write(other, {"v": FIELD}))
    command("repack", other, path, "--accuracy=0.01")
    with h5py.File(path) as file:
        assert [list(file[name].asstr()) for name in ["s2", "s3"]] == [["a", "bc", ""]] * 2
        assert (file["s2"].shuffle, file["s3"].fletcher32, list(modes(path))) == (True, True, ["v"])


def test_a_sparse_dataset_that_grows_along_its_last_axis(path, other):
    with h5py.File(other, "w", libver="latest") as file:
        options = {"chunks": (8, 8), "maxshape": (32, None), "fillvalue": -9999}
        file.create_dataset("v", (32, 48), "f4", **options, **Zfp(accuracy=0.1))[8:, 8:] = FIELD[0, :24, :40]
        file.create_dataset("plain", (32, 48), "i2", **options)[8:, 8:] = FIELD[0, :24, :40]
    command("repack", other, path, "--decompress")
    assert (files.filters(path), files.read(path)[0, 0]) == ({}, -9999)
    assert all(files.same_bits(files.read(path, name), files.read(other, name)) for name in ["v", "plain"])


def test_nccopy_copies_what_was_a_checksummed_variable(path, other, tmp_path):
    pytest.importorskip("netCDF4")
    from h5tests.support import netcdf

    netcdf.write(other, FIELD, None, FIELD.shape, fletcher32=True)
    command("repack", other, path, "--accuracy=0.01")
    process.run(process.program("nccopy"), path, tmp_path / "copy.nc")
    assert 0 < files.largest_error(files.read(tmp_path / "copy.nc"), FIELD) <= 0.01


def test_types_that_numpy_lacks(path, other):
    wide, text = h5py.h5t.STD_I64LE.copy(), h5py.h5t.C_S1.copy()
    wide.set_size(16)
    text.set_size(4)
    with h5py.File(write(other, {"v": FIELD}), "r+") as file:
        space, cells = h5py.h5s.create_simple((2,)), np.frombuffer(bytes(range(1, 33)), "V16")
        h5py.h5d.create(file.id, b"wide", wide, space).write(space, space, cells, wide)
        # As MATLAB's class names are, it is marked as ending in a null, and has no room for one.
        h5py.h5a.create(file["v"].id, b"class", text, h5py.h5s.create(h5py.h5s.SCALAR)).write(np.array(b"cell"), text)
    command("repack", other, path, "--accuracy=0.01")
    with h5py.File(path) as file:
        found = np.zeros_like(cells)
        file["wide"].id.read(space, space, found, wide)
        assert (found.tobytes(), file["v"].attrs["class"]) == (cells.tobytes(), b"cell")


def test_virtual_and_external_datasets_stay_links(path, other, tmp_path):
    write(tmp_path / "part.h5", {"v": FIELD})
    layout = h5py.VirtualLayout((2, *FIELD.shape), "f4")
    layout[0], layout[1] = (h5py.VirtualSource(name, "v", FIELD.shape) for name in ["part.h5", "."])
    with h5py.File(write(other, {"v": FIELD}), "r+") as file:
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("raw", data=FIELD, external=str(tmp_path / "values.bin"))
    before = [(tmp_path / name).stat().st_mtime_ns for name in ["part.h5", "values.bin"]]
    assert command("repack", other, path, "--accuracy=0.01").stderr == ""
    assert [(tmp_path / name).stat().st_mtime_ns for name in ["part.h5", "values.bin"]] == before
    with h5py.File(path) as file:
        assert (file["virtual"].is_virtual, bool(file["raw"].external)) == (True, True)
        assert np.array_equal(file["virtual"], [FIELD, file["v"]])
        assert np.array_equal(file["raw"], FIELD)
    assert "links to part.h5 are relative" in command("repack", other, "--out-dir", tmp_path / "far", "--rate=8").stderr


def test_filters_from_h5py_and_hdf5plugin(path, other):
    code = """
        import hdf5plugin
        filters = {"lzf": "lzf", "zstd": hdf5plugin.Zstd(), "blosc": hdf5plugin.Blosc(), "bit": hdf5plugin.Bitshuffle()}
        values = fields.smooth((12, 30, 44))
        with h5py.File(args[1], args[0]) as file:
            for name, compression in filters.items():
                if args[0] == "w":
                    file.create_dataset(name, data=values, compression=compression)
                    kept = file.create_dataset(f"kept/{name}", data=values.astype("i2"), compression=compression)
                    kept.attrs["n"] = 1
                assert files.largest_error(file[name][...], values) <= 0.1
                assert np.array_equal(file[f"kept/{name}"], values.astype("i2"))
    """
    process.python(code, "w", other)
    assert command("repack", other, path, "--accuracy=0.1").stderr == ""
    assert sorted(modes(path)) == ["bit", "blosc", "lzf", "zstd"]
    process.python(code, "r", path)


def test_a_dataset_from_h5z_zfp_keeps_its_header_and_chunks(path, other):
    with h5py.File(stock.write(other, FIELD, Zfp(accuracy=0.01), (5, 30, 44), fillvalue=-999), "r+") as file:
        file["new"] = FIELD
    assert reasons(other, path, "--accuracy=0.01") == {"/new": None, "/v": "already compressed in this way"}
    assert (files.filters(path), files.stored_chunks(path)) == (files.filters(other), files.stored_chunks(other))


@pytest.mark.parametrize("absent", ["hdf5plugin", "netCDF4"])
def test_netcdfs_filters_come_from_either_package(path, other, absent):
    code = """
        import netCDF4
        values, names = fields.smooth((30, 440)), ["zstd", "bzip2", "blosc_lz4"]
        with netCDF4.Dataset(args[1], args[0]) as file:
            if args[0] == "w":
                axes = [file.createDimension(name, size) for name, size in zip("yx", values.shape)]
                for name in names:
                    file.createVariable(name, "f4", axes, compression=name)[:] = values
                    file.createVariable(f"kept_{name}", "i2", axes, compression=name)[:] = values.astype("i2")
            for name in names:
                assert np.array_equal(file[f"kept_{name}"][:], values.astype("i2"))
    """
    pytest.importorskip("netCDF4")
    process.python(code, "w", other)
    without = f"sys.modules[{absent!r}] = None; from h5zfp._command import main; sys.exit(main())"
    process.python(without, "repack", other, path, "--accuracy=0.1")
    assert sorted(modes(path)) == ["blosc_lz4", "bzip2", "zstd"]
    process.python(code, "r", path)
