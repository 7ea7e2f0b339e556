"""`h5zfp compare`, against NumPy in float64."""

import json
import shutil
import sys

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, process
from h5zfp import Zfp

from .tools import command, program, refusal, report, write

FIELD = fields.smooth((12, 30, 44))


@process.needs("tqdm")
@pytest.mark.parametrize("backend", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_measures(request, path, other, backend):
    if backend == "gpu":
        request.getfixturevalue("gpu")
    originals = {dtype: fields.smooth((13, 30, 41), dtype) for dtype in ["f4", ">f8", "i4", "u8"]}
    write(other, originals)
    with h5py.File(write(path, originals, compression=Zfp(rate=6), chunks=(8, 16, 16))) as file:
        errors = {name: file[name][...].astype("f8") - values for name, values in originals.items()}
    done = process.run(sys.executable, "-m", "h5zfp", "compare", other, path, "--json", H5ZFP_BACKEND=backend)
    found = {one.pop("name"): one for one in json.loads(done.stdout)["datasets"]}
    for name, error in errors.items():
        rmse, span = np.sqrt(np.mean(error**2)), np.ptp(originals[name].astype("f8"))
        expected = {
            "max_error": abs(error).max(),
            "rmse": rmse,
            "bias": error.mean(),
            "psnr": 20 * np.log10(span / rmse),
        }
        expected |= {"cells": error.size, "mismatched": 0}
        assert found[f"/{name}"].pop("problem") is None
        assert found[f"/{name}"] == pytest.approx(expected, rel=1e-9, abs=0)


def test_the_tolerance_sets_the_status(path, other):
    write(other, {"v": [1.0, 2.0, 3.0], "same": [4, 5]})
    write(path, {"v": [1.0, 2.25, 3.0], "same": [4, 5]})
    lines = command("compare", other, path).stdout.splitlines()
    assert [line.split() for line in lines[1:]] == [
        ["/same", "0", "0", "0", "inf", "0"],
        ["/v", "0.25", "0.1443", "0.08333", "22.83", "0"],
    ]
    assert report("compare", other, path, "--tolerance", "0.25")["within_tolerance"]
    assert command("compare", other, path, "--tolerance", "0.24", status=1).stdout.endswith("Not within 0.24: /v\n")
    command("compare", other, path, "--tolerance", "0", "--dataset", "same")


def test_bounds_by_name(path, other):
    write(other, {"wind_u": [0.0, 8.0], "wind_v": [0.0, 8.0], "t": [0.0, 100.0]})
    write(path, {"wind_u": [0.25, 8.0], "wind_v": [0.5, 8.0], "t": [1.0, 100.0]})
    command("compare", other, path, "--relative", "0.01", "--tolerance", "wind_*=0.5")
    done = command("compare", other, path, "--relative=0.009", "--accuracy=wind_*=0.5", "--reversible=wind_u", status=1)
    assert done.stdout.endswith("Not within their bounds: /t, /wind_u\n")
    assert "no bound was given for 2 that differ" in command("compare", other, path, "--tolerance", "t=1").stdout
    assert "nothing that matches --tolerance x=1" in refusal("compare", other, path, "--tolerance", "x=1")


def test_missing_cells_are_left_out_or_counted(path, other):
    nan, inf = np.nan, np.inf
    with h5py.File(write(other, {"v": np.float32([1, 2, 1e20, nan, inf, 1e20, 7, inf])}), "r+") as file:
        file["v"].attrs["_FillValue"] = 1e20
    write(path, {"v": np.float32([1, 2.5, 1e20, nan, inf, 6, nan, -inf])})
    found = report("compare", other, path, "--tolerance", "1", status=1)["datasets"]["/v"]
    assert (found["cells"], found["max_error"], found["mismatched"]) == (2, 0.5, 3)


def test_cells_that_change_validity_are_counted(path, other):
    for name, values in [(other, [0, 0.5, 1, 7, 9, 0.25]), (path, [-0.01, 0.5, 1.01, 0.9, 50, 0.26])]:
        with h5py.File(write(name, {"v": values}), "r+") as file:
            file["v"].attrs["valid_range"] = [0, 1]
    found = report("compare", other, path, "--tolerance", "1", status=1)["datasets"]["/v"]
    assert (found["cells"], found["max_error"], found["mismatched"]) == (2, pytest.approx(0.01), 3)


def test_a_relative_bound_goes_by_slice_and_leaves_out_what_is_far_apart(path, other):
    channels, ocean = np.stack([FIELD, FIELD / 1000], -1), np.where(FIELD > 50, np.float32(1e15), FIELD)
    write(other, {"kept": channels, "erased": channels, "ocean": ocean})
    write(path, {"kept": channels * 1.0001, "erased": channels * np.float32([1, 0]), "ocean": ocean + 1})
    assert command("compare", other, path, "--relative=1e-3", status=1).stdout.endswith("bounds: /erased, /ocean\n")


def test_it_says_when_data_of_one_sign_has_changed_sign(path, other):
    rain = np.maximum(FIELD, 0)
    with h5py.File(write(other, {"rain": rain, "wind": FIELD, "packed": rain + 8}), "r+") as file:
        file["packed"].attrs["add_offset"] = -8
    write(path, {"rain": rain - 0.5, "wind": FIELD - 0.5, "packed": rain + 7.5})
    sentence = f"has one sign in the original, and {np.sum(rain < 0.5)} cells have changed sign or left zero"
    assert report("compare", other, path)["warnings"] == [f"/packed {sentence}", f"/rain {sentence}"]
    assert f"/rain {sentence}" in command("compare", other, path).stdout


def test_only_what_is_stored_is_read(tmp_path):
    vast, paths = (1 << 20,) * 3, []
    for number in range(2):
        (folder := tmp_path / str(number)).mkdir()
        layout = h5py.VirtualLayout((3, *vast), "f4")
        for at, source in enumerate(["absent.h5", ".", "part.h5"]):
            layout[at] = h5py.VirtualSource(source, "sparse", vast)
        for name in ["part.h5", "all.h5"]:
            with h5py.File(folder / name, "w") as file:
                sparse = file.create_dataset("sparse", vast, "f4", chunks=(16 << number, 32, 32))
                sparse[-12:, :30, 100:144], sparse[number * 999, 5, 5] = FIELD, 1 + (name == "part.h5")
        with h5py.File(folder / "all.h5", "r+") as file:
            file.create_virtual_dataset("virtual", layout)
            file.create_dataset("filled", vast, "f4", chunks=(8, 8, 8), fillvalue=number / 4)[:8, :8, :8] = 3
            file.create_dataset("text", vast, "S3", chunks=(8, 8, 8), fillvalue=b"abc"[number:])
        paths.append(folder / "all.h5")
    found = report("compare", *paths, "--relative=1e-3", status=1, timeout=60)["datasets"]
    assert [found[name]["max_error"] for name in ["/sparse", "/virtual"]] == [1, 2]
    assert [found[name]["cells"] for name in ["/sparse", "/virtual"]] == [1 << 60, 3 << 60]
    assert found["/sparse"]["rmse"] == pytest.approx(2**-29.5)
    assert (found["/filled"]["cells"], found["/filled"]["mismatched"]) == (512, (1 << 60) - 512)
    assert found["/text"]["problem"] == "the values or their types differ"


def test_datasets_that_cannot_be_measured(path, other):
    write(other, {"gone": [1.0], "shape": [1.0], "text": ["a", "b"], "words": ["a"], "null": h5py.Empty("f4")})
    write(path, {"new": [1.0], "shape": [1.0, 2.0], "text": ["a", "c"], "words": ["a"], "null": h5py.Empty("f4")})
    found = report("compare", other, path, "--tolerance", "9", status=1)["datasets"]
    assert {name: one["problem"] for name, one in found.items()} == {
        "/gone": f"not in {path}",
        "/new": f"not in {other}",
        "/null": None,
        "/shape": "the shapes differ: (1,) and (2,)",
        "/text": "the values or their types differ",
        "/words": None,
    }


def test_memory_stays_bounded(path, other):
    for name, last in [(other, 1), (path, 3)]:
        with h5py.File(name, "w") as file:
            dataset = file.create_dataset("v", (60, 1024, 1024), "f8", chunks=(1, 512, 1024), compression=Zfp())
            h5zfp.write(dataset, np.zeros((1, 1024, 1024)), np.s_[59:])
            zeros = dataset.id.read_direct_chunk((59, 0, 0))[1]
            dataset[-1, -1, -1] = last
            for corner in np.ndindex(59, 2):
                dataset.id.write_direct_chunk((corner[0], 512 * corner[1], 0), zeros)
    code = """
        import resource, subprocess
        subprocess.run(args, check=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
    """
    done = process.python(code, program(), "compare", other, path, "--json", H5ZFP_BACKEND="cpu")
    (found,) = json.loads(done.stdout)["datasets"]
    assert (found["cells"], found["max_error"]) == (60 << 20, 2)
    # Each dataset has 480 MiB.
    assert int(done.stderr) < 400 << 10


def test_a_plot(path, other, tmp_path):
    image = pytest.importorskip("matplotlib.image")
    masked = np.where(FIELD > 60, np.nan, FIELD)
    write(other, {"exact": np.arange(9, dtype="i4"), "$v_{": masked})
    write(path, {"exact": np.arange(9, dtype="i4"), "$v_{": masked}, compression=Zfp(accuracy=0.1))
    assert command("compare", other, path, "--plot", tmp_path / "a plot.PNG").stderr == ""
    colours = np.ptp(image.imread(tmp_path / "a plot.PNG")[..., :3], axis=2) > 0.1
    assert all(panel.mean() > 0.05 for panel in np.array_split(colours, 3, axis=1))


def test_a_plot_never_replaces_an_input(other, tmp_path):
    pytest.importorskip("matplotlib")
    copy = shutil.copy(write(other, {"v": FIELD}), tmp_path / "copy.png")
    assert "one of the files to compare" in refusal("compare", other, copy, "--plot", copy)
    assert files.same_bits(files.read(copy), FIELD)


def test_a_damaged_chunk_is_named(path, other):
    files.replace_first_chunk(files.write(path, FIELD, Zfp(rate=8)), b"cut short")
    assert refusal("compare", write(other, {"v": FIELD}), path).startswith(f"h5zfp: /v: {path}: ")
