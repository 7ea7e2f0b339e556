"""Runs the recipes of docs/netcdf.md, as they are printed there, on a field with a land mask."""

import re

import h5py
import numpy as np
import pytest
import xarray as xr

import h5zfp
from h5tests.support import files, process

from .tools import HEADERS, PLUGIN, PROGRAMS, ROOT, build, read_with_stock, run, run_also_preloaded

Y, X = np.indices((90, 150))
LAND = (X - 60) ** 2 + (Y - 40) ** 2 < 700
SEA = (15 + 10 * np.sin(X / 20) * np.cos(Y / 15)).astype("f4")


def recipe(heading):
    """The first block of code under a heading."""
    text = (ROOT / "docs/netcdf.md").read_text()
    return re.search(rf"^#+ {heading}$.*?^```\w+\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[1]


def write_input(path, **encoding):
    field = xr.Dataset({"sst": (("y", "x"), np.where(LAND, np.nan, SEA))})
    field.to_netcdf(path, engine="netcdf4", encoding={"sst": {"_FillValue": 1e20, **encoding}})


def shell(folder, script):
    process.program("nccopy")
    run_also_preloaded("sh", "-e", "-c", script, cwd=folder, **PLUGIN)


def assert_right(path):
    read = """
        import xarray
        np.save(args[1], [xarray.load_dataset(args[0], engine=engine)["sst"] for engine in ["h5netcdf", "netcdf4"]])
    """
    process.python(read, path, path.with_suffix(".npy"))
    for values in np.load(path.with_suffix(".npy")):
        assert np.array_equal(np.isnan(values), LAND)
        assert 0 < np.abs(values - SEA)[~LAND].max() <= 0.01
    assert np.abs(read_with_stock(path, "sst") - SEA)[~LAND].max() <= 0.01
    with h5py.File(path) as file:
        assert file["sst"].id.get_storage_size() < SEA.nbytes / 2


def test_nc_def_var_filter(folder):
    np.where(LAND, np.float32(1e20), SEA).tofile(folder / "values.bin")
    (folder / "recipe.inc").write_text(recipe("From C"))
    build(
        folder, "cc", PROGRAMS / "land.c", *HEADERS, *run("pkg-config", "--cflags", "--libs", "netcdf").stdout.split()
    )
    run_also_preloaded("./program", cwd=folder, **PLUGIN)
    assert_right(folder / "zfp.nc")


def test_nccopy(folder):
    write_input(folder / "plain.nc")
    shell(folder, recipe("nccopy"))
    assert_right(folder / "zfp.nc")


def test_nccopy_in_rate_mode_is_right_whether_or_not_it_is_told_the_fill_value(folder):
    write_input(folder / "plain.nc")
    shell(folder, "nccopy -F sst,32013,1,0,8d,0,0,1e20d plain.nc told.nc; nccopy -F sst,32013,1,0,8d plain.nc not.nc")
    assert_right(folder / "told.nc")
    assert_right(folder / "not.nc")


def test_nccopy_of_deflated_input(folder):
    write_input(folder / "deflated.nc", zlib=True)
    shell(folder, recipe("Deflated input"))
    assert_right(folder / "zfp.nc")


@pytest.mark.parametrize("fill", [1e20, -999])
def test_nccopy_quantizes_although_it_hides_the_fill_value(folder, fill):
    depths = np.where(LAND, fill, SEA / 4 - 1003).astype("f4")
    depths[~LAND & (depths == fill)] = 0
    xr.Dataset({"z": (("y", "x"), depths)}).to_netcdf(folder / "plain.nc", encoding={"z": {"_FillValue": fill}})
    shell(folder, "nccopy -F z,32013,3,0,0.25d plain.nc zfp.nc")
    found = read_with_stock(folder / "zfp.nc", "z")
    assert np.array_equal(found == np.float32(fill), LAND)
    assert 0.2 < np.abs(found - depths).max() <= 0.25


@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.parametrize("chunks", [(90, 150), (32, 64)], ids=["partial blocks", "partial chunks"])
def test_copies_of_tight_data_add_no_error(folder, chunks, fill):
    files.write(folder / "0.nc", SEA, h5zfp.Zfp(accuracy=0.01, tight=True), chunks, fillvalue=fill)
    shell(folder, "nccopy 0.nc 1.nc; nccopy 1.nc 2.nc")
    first, second, third = (files.read(folder / f"{number}.nc") for number in range(3))
    assert files.same_bits(second, first)
    assert files.same_bits(third, first)
    assert np.abs(read_with_stock(folder / "2.nc", "v") - first).max() <= 0.01
