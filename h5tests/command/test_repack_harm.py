"""What `h5zfp repack` leaves as it is, unless the user names it."""

import itertools

import h5py
import numpy as np
import pytest

from h5tests.support import fields, files
from h5zfp import Zfp
from h5zfp._access.stored import stored_origins
from h5zfp._advice.policy import decide
from h5zfp._advice.samples import Sample
from h5zfp._command.tree import open_tree

from .tools import command, modes, reasons, report, write

FIELD = fields.smooth((12, 30, 44))
LINE = fields.smooth((4000,), "f8")


def test_a_dataset_that_the_bound_would_erase(path, other):
    span = np.ptp(FIELD.astype("f8"))
    arrays = {"faint": FIELD * (9.9 / span), "clear": FIELD * (10.1 / span), "gone": FIELD * np.nan}
    write(other, arrays | {"named": arrays["faint"], "masked": np.where(FIELD > 0, 1e20, arrays["faint"])})
    found = reasons(other, path, "--accuracy=1", "--accuracy=named=1", "--accuracy=f*=1")
    assert found["/faint"] == "the bound 1 exceeds a tenth of its range, 9.9"
    assert found["/gone"] == "every cell is missing"
    assert sorted(modes(path)) == ["clear", "named"]
    assert files.same_bits(files.read(path, "faint"), arrays["faint"])


def test_axes(path, other):
    marks = {
        "cf/offset": {"units": "seconds since 2020-01-01"},
        "cf/north": {"units": "degrees_north"},
        "cf/level": {"axis": "Z"},
        "cf/x": {"standard_name": "projection_x_coordinate"},
        "nexus/delay": {},
        "nexus/angle": {},
        "nexus/old": {"axis": 1},
        "nwb/timestamps": {},
        "nwb/rows": {"neurodata_type": "VectorIndex"},
        "pandas/axis1": {},
        "HDFEOS/SWATHS/s/Geolocation Fields/Time": {},
    }
    lines = {"rising": np.arange(4000.0), "falling": -np.arange(4000.0)[None], "gaps": np.arange(4000.0)}
    lines["gaps"][::9] = np.nan
    data = ["cf/wind", "nexus/counts", "nwb/data", "pandas/block0_values", "timestamps"]
    with h5py.File(write(other, dict.fromkeys([*marks, *data], LINE) | lines), "r+") as file:
        for name, attributes in marks.items():
            file[name].attrs.update(attributes)
        file["cf/wind"].attrs["units"] = "degrees"
        file["nexus"].attrs.update(NX_class="NXdata", axes=["delay", "."], angle_indices=0)
        file["nwb"].attrs["neurodata_type"], file["pandas"].attrs["pandas_type"] = "TimeSeries", "frame"
    command("repack", other, path, "--accuracy=0.1")
    assert sorted(modes(path)) == data
    command("repack", other, path, "--accuracy=rising=0.1", "--accuracy=cf/x=0.1", "--overwrite")
    assert sorted(modes(path)) == ["cf/x", "rising"]


def test_the_rules_need_no_file():
    line = np.arange(5e6)
    assert decide(line, {}, {"accuracy": 1}) == "an axis, since it is strictly monotonic"
    # This is where the first slab ends.
    line[1 << 22] -= 1
    expected = {"accuracy": (5e6 - 2) / 4, "missing": 0}
    assert decide(line, {"_FillValue": 0}, {"relative": 0.25}, is_named=True).get_config() == expected
    assert decide(line, {}, {"accuracy": 1}).get_config() == {"accuracy": 1}


def test_the_rules_and_the_samples_take_a_dask_array():
    dask = pytest.importorskip("dask.array")
    members = np.stack([fields.smooth((96, 128), seed=seed) for seed in range(32)])
    lazy = dask.from_array(members, chunks=(8, 96, 64))
    compression = decide(lazy, {}, {"relative": 1e-3})
    assert compression.get_config() == {"accuracy": pytest.approx(1e-3 * np.ptp(members))}
    assert Sample(lazy, compression).best_chunks() == (1, 96, 128)
    assert decide(lazy, {}, {"accuracy": 0}).get_config() == {"reversible": True}


def test_a_dataset_that_would_grow(path, other):
    levels = np.random.default_rng(0).integers(0, 16, (256, 256))
    with h5py.File(write(other, {"levels": levels / 2, "named": levels / 2}, compression="gzip"), "r+") as file:
        file["count"], file["noise"] = FIELD.astype("i4"), np.random.default_rng(0).integers(-(2**63), 2**63, 9999)
    found = report("repack", other, path, "--reversible", "--accuracy=lev*=1e-6", "--accuracy=named=1e-6")
    assert {found["datasets"][name]["reason"] for name in ["/levels", "/noise"]} == {"ZFP would make it larger"}
    assert sorted(modes(path)) == ["count", "named"]
    assert found["datasets"]["/named"]["ratio"] < 1
    assert found["warnings"] == ["/named: it is larger with ZFP, and is compressed only because it is named"]


def test_a_dataset_that_grows_where_no_sample_was_taken(path, other):
    values = np.zeros(1 << 21, "f4")
    values[:30_000] = np.random.default_rng(0).integers(0, 4, 30_000) * 1000.1
    write(other, {"v": values, "w": FIELD}, compression="lzf")
    assert reasons(other, "--dry-run", "--accuracy=1e-6")["/v"] is None
    assert reasons(other, path, "--accuracy=1e-6")["/v"] == "ZFP would make it larger"
    assert path.stat().st_size <= other.stat().st_size
    assert files.stored_chunks(path) == files.stored_chunks(other)


@pytest.mark.parametrize("options", [[], ["--chunks=128x128"]], ids=str)
def test_unwritten_chunks_stay_so(path, other, tmp_path, options):
    patch = 500 + fields.smooth((128, 128))
    with h5py.File(other, "w") as file:
        file.create_dataset("v", (1 << 30, 1 << 30), "f4", chunks=(64, 64), fillvalue=7)[256:384, -128:] = patch
        file.create_dataset("never", (1 << 20, 1 << 10), "f4")
    found = report("repack", other, path, "--relative=1e-3", *options)["datasets"]
    assert found["/v"]["mode"] == {"accuracy": pytest.approx(1e-3 * np.ptp(patch))}
    command("repack", path, tmp_path / "back.h5", "--decompress")
    for name in [path, tmp_path / "back.h5"]:
        with h5py.File(name) as file:
            assert (file["v"].id.get_num_chunks(), file["v"][0, 0]) == (1 if options else 4, 7)
            assert files.largest_error(file["v"][256:384, -128:], patch) <= 1e-3 * np.ptp(patch)
            assert file["never"].id.get_storage_size() == 0


def test_any_pattern_of_written_chunks(path, other):
    values = fields.smooth((22, 90, 130))
    is_written = np.random.default_rng(0).random((6, 6, 5)) < 0.8
    is_written[1:3] = True
    with h5py.File(other, "w") as file:
        for name, dtype in [("v", "f4"), ("short", "i2")]:
            dataset = file.create_dataset(name, values.shape, dtype, chunks=(4, 16, 32), fillvalue=-7)
            for chunk in itertools.compress(dataset.iter_chunks(), is_written.flat):
                dataset[chunk] = values[chunk]
    command("repack", other, path, "--accuracy=0.1")
    with h5py.File(other) as old, h5py.File(path) as new:
        assert stored_origins(new["v"]) == stored_origins(new["short"]) == stored_origins(old["v"])
        assert 0 < files.largest_error(new["v"][...], old["v"][...]) <= 0.1


def test_the_cache_for_samples_holds_a_chunk(path):
    files.write(path, FIELD, Zfp(rate=8), FIELD.shape)
    with open_tree(str(path), cache_bytes=1024) as tree:
        assert tree.caching_a_chunk("/v").id.get_access_plist().get_chunk_cache()[1] == FIELD.nbytes


@pytest.mark.parametrize("mode", ["--rate=8", "--decompress"])
def test_a_file_with_nothing_to_do_is_copied(path, other, mode):
    assert "note: there is nothing to" in command("repack", write(other, {"count": np.arange(9)}), path, mode).stderr
    assert path.read_bytes() == other.read_bytes()
