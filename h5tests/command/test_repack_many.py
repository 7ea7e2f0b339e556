"""`h5zfp repack` of many files and of folders, and its second run."""

import os
import shutil
from pathlib import Path

import h5py
import pytest

from h5tests.support import fields, files

from .tools import bounds, command, refusal, report, write

FIELD = fields.smooth((12, 30, 44))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outcomes(*arguments, **options):
    return [one["error"] or one["result"] for one in report("repack", *arguments, **options)["files"]]


def test_many_files():
    write("a.h5", {"u": FIELD})
    write("c.h5", {"v": FIELD})
    Path("b.h5").write_text("not HDF5")
    arguments = ["a.h5", "b.h5", "c.h5", "--out-dir", "new/out", "--accuracy=1", "--accuracy=v=0.25"]
    assert "Files: 2 planned, 1 failed" in command("repack", *arguments, "--dry-run", status=2).stdout
    assert not os.path.exists("new")
    done = command("repack", *arguments, status=2)
    assert "Files: 2 written, 1 failed" in done.stdout
    assert done.stderr == "h5zfp: b.h5 is not an HDF5 or netCDF file\n"
    assert [bounds(f"new/out/{name}.h5") for name in "ac"] == [{"u": {"accuracy": 1}}, {"v": {"accuracy": 0.25}}]

    write("b.h5", {"w": FIELD})
    assert outcomes(*arguments, "--rate=w=8") == ["skipped", "written", "skipped"]
    assert "no input has a dataset that matches --rate x=8" in refusal("repack", *arguments, "--rate", "x=8")
    assert "would both be written" in refusal("repack", "a.h5", "new/out/a.h5", "--out-dir", "more", "--rate=8")


def test_an_input_is_skipped_only_if_the_output_is_its_copy():
    names = ["same", "touched", "other", "edited", "damaged", "bound", "stranger"]
    inputs = [write(f"{name}.h5", {name: FIELD}) for name in names]
    command("repack", *inputs, "--out-dir=out", "--accuracy=1")
    os.utime("touched.h5", (2e9, 2e9))
    write("other.h5", {"other": FIELD + 1e-3})
    os.utime("other.h5", (0, 0))
    with h5py.File("out/edited.h5", "r+") as file:
        file["edited"][0] = 0
    with open("out/damaged.h5", "r+b") as file:
        file.seek(-999, os.SEEK_END)
        file.write(b"rot")
    write("out/stranger.h5", {"stranger": FIELD * 2})
    before = [path.read_bytes() for path in sorted(Path("out").iterdir())]
    found = outcomes(*inputs, "--out-dir=out", "--accuracy=1", "--accuracy=bound=0.5", status=2)
    causes = ["skipped", "skipped", "of another file", "been changed", "been changed", "other options", "not a copy"]
    assert all(cause in outcome for cause, outcome in zip(causes, found, strict=True)), found
    assert [path.read_bytes() for path in sorted(Path("out").iterdir())] == before


def test_hdf5s_tools_take_a_copy_with_a_receipt(tool):
    command("repack", write("a.h5", {"v": FIELD}), "--out-dir=out", "--accuracy=0.1")
    tool("h5diff", "--delta", "0.1", "a.h5", "out/a.h5")
    tool("h5copy", "-i", "a.h5", "-o", "out/a.h5", "-s", "v", "-d", "added")
    assert files.same_bits(files.read("out/a.h5", "added"), FIELD)


def test_a_folder_keeps_its_tree():
    for folder in ["archive/run 1", "archive/run2", "archive/empty"]:
        os.makedirs(folder)
    write("archive/run 1/out.h5", {"v": FIELD})
    with h5py.File(write("archive/run2/out.h5", {"v": FIELD * 7}), "r+") as file:
        file["earlier"] = h5py.ExternalLink("../run 1/out.h5", "v")
    Path("archive/README").write_text("notes")
    for name in ["README", "empty"]:
        os.chmod(f"archive/{name}", 0o700)
    os.symlink(os.path.abspath("archive/run2"), "archive/latest")
    os.symlink(os.path.abspath(write("outside.h5", {"v": FIELD})), "archive/linked.h5")
    assert command("repack", "archive", "--dry-run", "--accuracy=1").stdout.count("/v ") == 3

    assert command("repack", "archive/", "archive/packed", "--accuracy=1").stderr == ""
    assert outcomes("archive", "--out-dir=archive/packed", "--accuracy=1") == ["skipped"] * 4
    shutil.move("archive/packed", "packed")
    assert sorted(os.listdir("packed")) == sorted(os.listdir("archive"))
    assert (Path("packed/README").read_text(), os.readlink("packed/latest")) == ("notes", "run2")
    assert [os.stat(f"packed/{name}").st_mode & 0o777 for name in ["README", "empty"]] == [0o700, 0o700]
    for name, values in {"run 1/out.h5": FIELD, "latest/out.h5": FIELD * 7, "linked.h5": FIELD}.items():
        assert 0 < files.largest_error(files.read(f"packed/{name}"), values) <= 1
    assert files.same_bits(files.read("packed/run2/out.h5", "earlier"), files.read("packed/run 1/out.h5"))

    command("repack", "archive/run 1", "archive/run2", "--out-dir=both", "--accuracy=1", "--history")
    with h5py.File("both/run2/out.h5") as file:
        assert file.attrs["history"].endswith(b"h5zfp repack archive/run2 --out-dir=both --accuracy=1 --history")
    assert sorted(map(str, Path("both").rglob("*.h5"))) == ["both/run 1/out.h5", "both/run2/out.h5"]


def test_no_input_is_written_over():
    os.makedirs("a/a")
    write("a/x.h5", {"v": FIELD})
    write("a/a/x.h5", {"v": FIELD})
    assert "is the input" in refusal("repack", "a", "a/", "--rate=8", "--overwrite")
    assert "would be written over the input a/x.h5" in refusal("repack", "a", ".", "--rate=8", "--overwrite")
