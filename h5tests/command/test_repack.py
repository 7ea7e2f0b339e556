"""What `h5zfp repack` writes."""

import re

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process, stock
from h5zfp import Zfp

from .tools import bounds, command, reasons, refusal, report, write

FIELD = fields.smooth((12, 30, 44))


@pytest.mark.parametrize(
    ("options", "compression"),
    [
        (["--accuracy", "1e-2", "--no-quantize"], Zfp(accuracy=0.01)),
        (["--rate=7.5"], Zfp(rate=7.5)),
        (["--reversible"], Zfp(reversible=True)),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_mode_replaces_deflate_with_the_bytes_of_h5z_zfp(path, other, tmp_path, options, compression):
    write(other, {"v": FIELD}, chunks=(1, 7, 9), compression="gzip", shuffle=True)
    found = report("repack", other, *options, path)
    expected = stock.write(tmp_path / "stock.h5", FIELD, compression)
    assert list(files.filters(path)) == [files.ZFP]
    assert (files.header(path), files.stored_chunks(path)) == (files.header(expected), files.stored_chunks(expected))
    assert found["datasets"]["/v"]["max_error"] == files.largest_error(stock.read(path), FIELD)
    assert found["datasets"]["/v"]["ratio"] == sum(map(len, files.stored_chunks(other))) / len(
        files.whole_chunks(path)[0]
    )
    assert found["output_bytes"] == path.stat().st_size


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
    expected = {"/a/big": None, "/a/small": "under 8 KiB", "/a/count": "integers", "/b": "not selected", "/n": None}
    assert {name: one["reason"] for name, one in found.items()} == expected
    assert bounds(path) == {"a/big": {"accuracy": 0.5}, "n": {"reversible": True}}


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


def test_a_large_dataset_gets_chunks_that_suit(path, other):
    values = np.fromfunction(lambda z, y, x: np.sin(z / 9 + y / 7) * np.cos(x / 8), (42, 250, 301), dtype="f4")
    command("repack", write(other, {"v": values}), path, "--rate", "8")
    with h5py.File(path) as file:
        assert file["v"].chunks == (4, 250, 301)
        assert files.largest_error(file["v"][...], values) < 1e-3
        assert h5zfp.info(file["v"])["advice"] == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rate", "8", "--dataset", "Field"], "did you mean '/v/field'?"),
        (["--rate", "8", "--dataset", "short"], "/short: it cannot be compressed: not 32- or 64-bit numbers"),
        (["--rate", "8", "--missing", "1e300"], "float32 cannot hold the missing value"),
        (["--decompress", "--dataset", "short"], "/short: it cannot be decompressed"),
        (["--decompress", "--rate", "8"], "--rate 8 has no use with --decompress"),
        ([], "one of the modes"),
        (["--relative", "5"], "below 1"),
        (["--rate", "8", "--rate", "4"], "--rate 8 and --rate 4 are equally specific"),
        (["--rate", "f*=8", "--accuracy", "*d=1"], "equally specific for /v/field"),
        (["--rate", "8", "--rate", "feild=4"], "no dataset that matches --rate feild=4; did you mean '/v/field'?"),
        (["--rate", "8", "--chunks", "4x0"], "such as 1x192x288"),
        (["--rate", "8", "--chunks", "v/field=4x4"], "does not suit its shape, 12x30x44"),
        (["--reversible", "v/field"], "--reversible=NAME"),
        (["--expert", "900", "5", "20", "0"], "minbits"),
        (["@absent.txt"], "cannot read arguments from absent.txt"),
        (["--accuracy", "0,01"], "'0,01' is not a number"),
    ],
)
def test_a_request_that_cannot_be_met(path, other, options, cause):
    assert cause in refusal("repack", write(other, {"v/field": FIELD, "short": FIELD.astype("i2")}), path, *options)
    assert not path.exists()


def test_the_most_specific_bound_wins(path, other):
    names = ["t", "wind_u", "wind_v", "g/wind_w", "g/p", "g/h/p", "g/h/q", "a=b[0]", "exact", "limited"]
    write(other, dict.fromkeys(names, FIELD))
    given = ["--accuracy=1", "--accuracy=wind_*=0.5", "--rate=wind_v*=8", "--accuracy=g/h=0.25", "--reversible=exact"]
    given += ["--precision", "/g/h/q = 12", "--accuracy=a=b[0]=2", "--expert", "limited=5", "900", "20", "-9"]
    command("repack", other, path, *given)
    tolerances = {"t": 1, "wind_u": 0.5, "g/wind_w": 0.5, "g/p": 1, "g/h/p": 0.25, "a=b[0]": 2}
    assert bounds(path) == {name: {"accuracy": bound} for name, bound in tolerances.items()} | {
        "wind_v": {"rate": 8},
        "g/h/q": {"precision": 12},
        "exact": {"reversible": True},
        "limited": {"minbits": 5, "maxbits": 900, "maxprec": 20, "minexp": -9},
    }
    assert reasons(other, "--dry-run", "--rate", "t=8")["/wind_u"] == "no bound is given for it"


def test_a_relative_bound_leaves_missing_cells_out(path, other):
    is_land = FIELD > 50
    holes = {"nan": np.nan, "declared": -5e4, "undeclared": fields.NETCDF_FILL, "invalid": 7e5}
    holes |= {"lowest": np.finfo("f4").min, "far": 1e15, "near": -4321.5, "customary": -99}
    arrays = {name: np.where(is_land, np.float32(value), FIELD) for name, value in holes.items()}
    arrays["several"] = np.where(is_land, np.float32([1e15, 2e15, -7e9, 3e4] * 11), FIELD)
    arrays |= {"tiny": FIELD * np.float32(1e-12), "constant": np.full_like(FIELD, 0.1), "named": np.full(9, 0.1)}
    with h5py.File(write(other, arrays), "r+") as file:
        file["declared"].attrs["missing_value"], file["invalid"].attrs["valid_max"] = -5e4, 1000
    given = ["--relative", "1e-3", "--relative", "named=1e-3"]
    found = report("repack", other, path, *given)["datasets"]
    for name in [*holes, "several", "tiny"]:
        bound = 1e-3 * np.ptp((arrays[name] if name == "tiny" else FIELD[~is_land]).astype("f8"))
        assert found[f"/{name}"]["mode"] == {"accuracy": pytest.approx(bound, rel=1e-9, abs=0)}
        assert 0 < np.nanmax(abs(files.read(path, name).astype("f8") - arrays[name])) <= bound
    assert (found["/constant"]["reason"], found["/named"]["mode"]) == ("constant", {"reversible": True})
    assert report("compare", other, path, *given)["within_tolerance"]


def test_arguments_from_a_file(path, other, tmp_path):
    write(other, {"a b": FIELD, "c": FIELD})
    plan = tmp_path / "a plan.txt"
    plan.write_bytes("\ufeff# Bounds\r\n--accuracy 1 \\\r\n\r\n--accuracy 'a b=0.25'  # finer\r\n".encode())
    command("repack", other, path, f"@{plan}")
    assert bounds(path) == {"a b": {"accuracy": 0.25}, "c": {"accuracy": 1}}
    assert command("compare", other, path, f"@{plan}").stdout.endswith("All within their bounds\n")
    plan.write_text("--rate 8\n--rate 'c=4")
    assert "the quote in line 2 is not closed" in refusal("repack", other, path, f"@{plan}")
    plan.write_text(f"'@{plan}'")
    assert "includes itself" in refusal("repack", other, path, f"@{plan}")


@pytest.mark.parametrize(
    "text",
    [
        "a \\\n# b \\\nc",
        "run#1=0.1 # a note, with 'a quote",
        "a\\\nb 'c\\\nd' \"e\\\nf\"",
        r"""'' "a \" \$b \c \\" 'it'\''s' \#x a\ b""",
        "~/packed '~' a~",
    ],
)
def test_a_file_of_arguments_is_split_as_a_shell_would(text):
    from h5zfp._command.command_line import split_as_a_shell

    printed = process.run("bash", "-c", f"words=(\n{text}\n); printf '%s\\0' \"${{words[@]}}\"").stdout
    assert split_as_a_shell(text + "\n") == printed.split("\0")[:-1]


@pytest.mark.parametrize("mode", [["--relative", "1e-3"], ["--rate", "8"]], ids=str)
def test_an_axis_that_is_not_smooth_gets_a_side_of_1(path, other, mode):
    members = np.stack([fields.smooth((96, 128), seed=seed) for seed in range(32)])
    write(other, {"first": members, "last": np.moveaxis(members, 0, -1), "none": fields.smooth((32, 96, 128))})
    found = report("repack", other, path, *mode)["datasets"]
    assert [found[name]["chunks"] for name in ["/first", "/last"]] == [[1, 96, 128], [96, 128, 1]]
    with h5py.File(path) as file:
        assert [h5zfp.info(dataset)["advice"] for dataset in file.values()] == [[], [], []]


def test_the_chunks_for_real_precipitation(path, other, data_folder):
    write(other, {"v": fields.real("cesm_precip_3d_f32")})
    assert report("repack", other, path, "--relative", "1e-3")["datasets"]["/v"]["ratio"] > 5.7


def test_chunks_can_be_given(path, other):
    write(other, {"a": FIELD, "b": FIELD, "plane": FIELD.reshape(-1, 44)})
    found = report("repack", other, path, "--accuracy=1", "--chunks=4x16x999", "--chunks", "b=(12, 8, 8)", "--chunks=9")
    with h5py.File(path) as file:
        assert [dataset.chunks for dataset in file.values()] == [(4, 16, 44), (12, 8, 8), (360, 44)]
    assert found["warnings"] == ["--chunks 9 has the rank of no dataset that is compressed"]


def test_chunks_suit_the_reads(path, other):
    write(
        other,
        {"steps": fields.smooth((40, 64, 96)), "series": fields.smooth((40, 64, 96)), "plane": FIELD[0].repeat(4, 0)},
    )
    found = report("repack", other, path, "--accuracy=0.1", "--read=1", "--read", "series=ALL x 18 x 16")["datasets"]
    assert {name: one["chunks"] for name, one in found.items()} == {
        "/steps": [1, 64, 96],
        "/series": [40, 16, 16],
        "/plane": [120, 44],
    }
    assert "does not suit its shape" in refusal("repack", other, "--dry-run", "--rate=8", "--read=plane=1,1,1")


def test_a_dry_run_foresees_the_sizes(path, other):
    write(other, {"v": fields.smooth((50, 130, 170)), "count": np.arange(9)})
    arguments = ["repack", other, path, "--relative", "1e-3"]
    assert "Would write" in command(*arguments, "--dry-run").stdout
    planned = report(*arguments, "--dry-run")
    assert not path.exists()
    written = report(*arguments)
    assert planned["output_bytes"] == pytest.approx(written["output_bytes"], rel=0.1)
    for key in ["mode", "chunks", "reason"]:
        assert [one[key] for one in planned["datasets"].values()] == [one[key] for one in written["datasets"].values()]


def test_history_gains_a_line_for_each_run(path, other, tmp_path):
    with h5py.File(write(other, {"v": FIELD, "count": np.arange(9)}), "r+") as file:
        file.attrs["history"] = "made in Tromsø"
    command("repack", other, path, "--relative", "v=1e-4", "--history")
    command("repack", path, tmp_path / "again.h5", "--accuracy", "1", "--history")
    with h5py.File(tmp_path / "again.h5") as file:
        first, second, third = file.attrs["history"].splitlines()
        lines = file["v"].attrs["h5zfp_bound"].decode().splitlines()
        assert not file["count"].attrs
    assert first == "made in Tromsø"
    assert re.fullmatch(
        rf"\d{{4}}-\d\d-\d\dT[\d:]{{8}}Z: h5zfp repack {other} {path} --relative v=1e-4 --history", second
    )
    assert third.endswith("--accuracy 1 --history")
    assert lines[0].endswith("(0.0001 of the range)")
    assert lines[1] == "quantized accuracy mode, errors of at most 1.0"
