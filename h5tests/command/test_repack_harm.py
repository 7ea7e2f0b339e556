"""What `h5zfp repack` leaves as it is, unless the user names it."""

import itertools

import h5py
import numpy as np
import pytest

from h5tests.support import fields, files
from h5zfp import Zfp
from h5zfp._access.stored import stored_origins
from h5zfp._advice.policy import Scope, decide
from h5zfp._advice.variable import Variable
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


def test_what_is_no_data(path, other):
    marks = {
        "cf/offset": {"units": "seconds since 2020-01-01"},
        "cf/north": {"units": "degrees_north"},
        "cf/level": {"axis": "Z"},
        "cf/x": {"standard_name": "projection_x_coordinate"},
        "cf/quality": {"flag_values": [0.5, 1.5]},
        "area": {},
        "cf/ps": {},
        "swath/Latitude": {"units": "degrees"},
        "swath/lonCell": {"units": "Radians"},
        "swath/XLAT": {},
        "swath/gphi": {"Units": "deg", "long_name": "Geodetic latitude"},
        "nexus/delay": {},
        "nexus/angle": {},
        "nexus/old": {"axis": 1},
        "_i_table/x/sorted": {},
        "HDFEOS/SWATHS/s/Geolocation Fields/Time": {},
    }
    data = {"cf/wind": {"units": "degrees"}, "flat": {}, "lat_heat": {"units": "W m-2"}, "nexus/counts": {}}
    data["cf/wind"] |= {"cell_measures": "area: area", "formula_terms": "a: absent ps:ps"}
    with h5py.File(write(other, dict.fromkeys([*marks, *data], FIELD)), "r+") as file:
        for name, attributes in (marks | data).items():
            file[name].attrs.update(attributes)
        file["nexus"].attrs.update(NX_class="NXdata", axes=["delay", "."], angle_indices=0)
    command("repack", other, path, "--accuracy=*=0.1")
    assert sorted(modes(path)) == list(data)
    command("repack", other, path, "--accuracy=cf/x=0.1", "--overwrite")
    assert sorted(modes(path)) == ["cf/x"]


def test_series_and_tables_need_a_name_a_group_or_a_glob(path, other):
    table = np.c_[5e5 + 40 * LINE, 1e-4 * LINE[::-1], LINE]
    times = np.where(np.arange(4000) % 9, np.arange(4000) // 2 / 7, np.nan)
    write(other, {"g/line": LINE, "g/table": table, "g/times": times, "tensors": table.reshape(-1, 2, 3)})
    assert set(reasons(other, "--dry-run", "--relative=1e-3").values()) == {"not a gridded field"}
    expected = {"/g/line": None, "/g/table": None, "/g/times": "an axis, since it is monotonic"}
    for words in ["--relative=g=1e-3"], ["--relative=1e-3", "--dataset=g"], ["--relative=[lt][ia]*=1e-3"]:
        assert reasons(other, path, *words, "--overwrite").items() >= expected.items()
        assert np.all(abs(files.read(path, "g/table") - table).max(axis=0) <= 1e-3 * np.ptp(table, axis=0))


def test_whole_numbers():
    ids, mode = np.floor(FIELD * 1000), {"relative": 1e-3}
    assert decide(Variable(ids), mode, Scope.SOME) == "whole numbers"
    assert decide(Variable(np.where(FIELD > 50, np.float32(-999.9), ids)), {"rate": 8}) == "whole numbers"
    assert decide(Variable(ids), mode, Scope.OWN).is_lossy
    # A float32 of this size cannot hold a fraction.
    assert decide(Variable((FIELD + 200) * np.float32(1e19)), mode).is_lossy
    ids[-1, -1, -1] += 0.5
    assert decide(Variable(ids), mode).is_lossy


def test_an_axis_is_followed_across_slabs():
    line = np.arange(5e6) / 3
    assert decide(Variable(line), {"accuracy": 1}, Scope.SOME) == "an axis, since it is monotonic"
    # This is where the first slab ends.
    line[1 << 22] -= 1
    assert decide(Variable(line), {"accuracy": 1}, Scope.SOME).bounds == 1


def test_a_dataset_that_would_grow(path, other):
    levels = np.random.default_rng(0).integers(0, 16, (256, 256)) * np.pi
    with h5py.File(write(other, {"levels": levels / 2, "named": levels / 2}, compression="gzip"), "r+") as file:
        file["count"], file["noise"] = FIELD.astype("i4"), np.random.default_rng(0).integers(-(2**63), 2**63, 9999)
    found = report("repack", other, path, "--reversible", "--accuracy=lev*=1e-6", "--accuracy=named=1e-6")
    assert {found["datasets"][name]["reason"] for name in ["/levels", "/noise"]} == {"ZFP would make it larger"}
    assert sorted(modes(path)) == ["count", "named"]
    assert found["datasets"]["/named"]["ratio"] < 1
    assert found["warnings"] == ["/named: it is larger with ZFP, and is compressed only because it is named"]


def test_a_dataset_that_grows_where_no_sample_was_taken(path, other):
    values = np.zeros((1024, 2048), "f4")
    values[:24] = np.resize(np.random.default_rng(0).normal(size=99), (24, 2048))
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
