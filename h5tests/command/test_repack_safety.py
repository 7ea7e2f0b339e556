"""`h5zfp repack` never writes IN, and OUT is either complete and checked, or as it was."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from operator import setitem

import h5py
import numpy as np
import pytest

from h5tests.support import fields, files, process
from h5zfp import Zfp

from .tools import command, program, refusal, write

FIELD = fields.smooth((12, 30, 44))


@pytest.fixture
def folder(tmp_path):
    """Holds `in.h5`, and an earlier `out.h5`."""
    (folder := tmp_path / "work").mkdir()
    with h5py.File(write(folder / "in.h5", {"v": FIELD, "count": np.arange(9)}), "r+") as file:
        file["v"].attrs["units"] = "K"
    (folder / "out.h5").write_text("an earlier result")
    return folder


@contextlib.contextmanager
def untouched(folder):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    yield
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def arguments(folder):
    return "repack", folder / "in.h5", folder / "out.h5", "--accuracy", "0.01", "--overwrite"


def h5repack_then(tmp_path, script):
    """A PATH whose h5repack runs the real one, and then `script`, with the file that it wrote as `$out`."""
    (wrapper := tmp_path / "h5repack").write_text(
        f'#!/bin/sh\n{shlex.quote(process.program("h5repack"))} "$@" || exit\nfor out; do :; done\n{script}\n'
    )
    wrapper.chmod(0o755)
    return f"{tmp_path}:{os.environ['PATH']}"


def test_out_is_never_in(folder):
    (folder / "soft.h5").symlink_to("in.h5")
    (folder / "hard.h5").hardlink_to(folder / "in.h5")
    with untouched(folder):
        for name in ["../work/in.h5", "soft.h5", "hard.h5"]:
            assert "is the input" in refusal("repack", folder / "in.h5", folder / name, "--rate=8", "--overwrite")


def test_out_is_replaced_only_on_request(folder):
    with untouched(folder):
        assert "--overwrite replaces it" in refusal(*arguments(folder)[:-1])
        assert "is a folder" in refusal("repack", folder / "in.h5", folder, "--rate=8", "--overwrite")
        assert "cannot write" in refusal("repack", folder / "in.h5", folder / "absent" / "out.h5", "--rate=8")
    source = (folder / "in.h5").read_bytes()
    command(*arguments(folder))
    assert list(files.filters(folder / "out.h5")) == [files.ZFP]
    assert (sorted(os.listdir(folder)), (folder / "in.h5").read_bytes()) == (["in.h5", "out.h5"], source)


def test_a_missing_h5repack(folder):
    with untouched(folder):
        assert "apt install hdf5-tools" in refusal(*arguments(folder), PATH=folder)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.pop("count"), "/count did not arrive"),
        (lambda file: file["v"].attrs.pop("units"), "/v: the attribute units did not arrive"),
        (lambda file: setitem(file["count"], 3, 0), "/count: its values have changed"),
        (lambda file: setitem(file["v"], (1, 2, 3), FIELD[1, 2, 3] + 0.1), "is above 0.01"),
        (lambda file: setitem(file["v"], (1, 2, 3), np.nan), "/v: 1 cells have become missing"),
    ],
    ids=["dataset", "attribute", "integer", "error", "NaN"],
)
def test_a_wrong_copy_is_caught(folder, tmp_path, damage, cause):
    with h5py.File(files.write(tmp_path / "wrong.h5", FIELD, Zfp(accuracy=0.01)), "r+") as file:
        file["count"], file["v"].attrs["units"] = np.arange(9), "K"
        damage(file)
    path = h5repack_then(tmp_path, f'cp {shlex.quote(str(tmp_path / "wrong.h5"))} "$out"')
    with untouched(folder):
        assert cause in refusal(*arguments(folder), PATH=path)


def test_an_h5repack_that_loads_no_plugin_is_caught(folder, tmp_path):
    path = h5repack_then(tmp_path, "")
    wrapper = tmp_path / "h5repack"
    wrapper.write_text(wrapper.read_text().replace("\n", "\nexport HDF5_PLUGIN_PRELOAD=::\n", 1))
    with untouched(folder):
        assert "/v: it was not compressed" in refusal(*arguments(folder), PATH=path)


def test_a_write_that_fails(folder):
    process.program("h5repack")
    with untouched(folder):
        limited = ["sh", "-c", 'ulimit -f 8; exec "$@"', "sh", program()]
        assert "File size limit exceeded" in process.run(*limited, *arguments(folder), status=2).stderr


def test_a_damaged_input(folder):
    files.replace_first_chunk(files.write(folder / "in.h5", FIELD, Zfp(rate=8)), b"cut short")
    with untouched(folder):
        assert "h5repack failed" in refusal(*arguments(folder))


def test_a_filter_that_only_h5py_has(folder):
    write(folder / "in.h5", {"v": FIELD}, compression="lzf")
    with untouched(folder):
        assert "needs a plugin for its filter lzf" in refusal(*arguments(folder))


def test_values_in_other_files_are_left_alone(folder):
    with h5py.File(folder / "in.h5", "r+") as file:
        file.create_dataset("raw", data=FIELD, external=str(folder / "values.bin"))
    with untouched(folder):
        assert "/raw: its values lie in other files" in refusal(*arguments(folder))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "kill"])
def test_an_interruption(folder, tmp_path, stop):
    mark = tmp_path / "pid"
    quoted = shlex.quote(str(mark))
    path = h5repack_then(tmp_path, f"echo $$ > {quoted}.new; mv {quoted}.new {quoted}; exec sleep 100")
    with untouched(folder):
        child = subprocess.Popen(
            [program(), *arguments(folder)],
            env=os.environ | {"PATH": path},
            stderr=subprocess.PIPE,
            # A background job inherits a Ctrl-C that is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while not mark.exists() and child.poll() is None:
            time.sleep(0.02)
        assert len(os.listdir(folder)) == 3
        child.send_signal(stop)
        said = child.communicate(timeout=60)[1]
    assert (child.returncode, said) == (
        (-stop, b"h5zfp: interrupted\n") if stop == signal.SIGINT else (128 + stop, b"")
    )
    with pytest.raises(ProcessLookupError):
        os.kill(int(mark.read_text()), 0)


def test_long_work_shows_a_bar_on_a_terminal(folder, tmp_path):
    ours, theirs = os.openpty()
    subprocess.run(["stty", "columns", "80", "rows", "24"], stdin=theirs, check=True)
    environment = os.environ | {"PATH": h5repack_then(tmp_path, "sleep 1.5")}
    subprocess.run([program(), *arguments(folder)], env=environment, stderr=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"writing" in terminal.read(4096)
