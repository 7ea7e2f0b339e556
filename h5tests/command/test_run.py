"""`h5zfp run` becomes the program, and changes only two variables."""

import os
import shutil
import signal
import sys

import pytest

import h5zfp
from h5tests.support import fields, files, process, stock

from .tools import command, refusal

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the preloaded library")
READ = "import sys, h5py; h5py.File(sys.argv[1])['v'][...]"


def variables_in(done):
    return dict(entry.split("=", 1) for entry in done.stdout.split("\0") if entry)


@pytest.mark.parametrize("start", [[], ["--"]])
def test_arguments_pass_untouched(tmp_path, start):
    (tmp_path / "words").write_text("other words")
    words = ["--help", "--", "", "it's a; $(word)", f"@{tmp_path}/words", "--reversible=v", "-1e20", "é"]
    assert command("run", *start, "printf", "%s\\n", *words).stdout.splitlines() == words


def test_the_status_and_signals_are_the_programs():
    command("run", "sh", "-c", "exit 37", status=37)
    # A shell's background jobs inherit that SIGINT is ignored, and so must the program.
    interrupts = [] if signal.getsignal(signal.SIGINT) == signal.SIG_IGN else [signal.SIGINT]
    for number in (signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ, *interrupts):
        assert not command("run", "sh", "-c", f"kill -{number:d} $$", status=-number).stderr


@on_linux
def test_it_keeps_the_users_variables():
    own = {
        "HDF5_PLUGIN_PATH": "/their/plugins",
        "LD_PRELOAD": "libm.so.6",
        "LANG": "C",
        "LC_ALL": None,
        "LC_CTYPE": None,
    }
    alone, found = variables_in(process.run("env", "-0", **own)), variables_in(command("run", "env", "-0", **own))
    added = {"HDF5_PLUGIN_PATH": f"{h5zfp.PLUGIN_PATH}:/their/plugins", "LD_PRELOAD": f"libm.so.6:{process.PRELOAD}"}
    assert found == alone | added


def test_a_program_that_cannot_be_run(tmp_path):
    assert "'no such program': No such file" in command("run", "no such program", status=127).stderr
    (tmp_path / "text").touch()
    assert "Permission denied" in command("run", tmp_path / "text", status=126).stderr
    assert "PROGRAM" in refusal("run")


@on_linux
@pytest.mark.parametrize("folder", ["packages", "my packages"])
def test_calls_go_direct_wherever_it_is_installed_and_beside_h5z_zfps_library(tmp_path, path, folder):
    package = os.path.dirname(h5zfp.__file__)
    shutil.copytree(package, tmp_path / folder / "h5zfp", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "theirs").mkdir()
    shutil.copy(stock.LIBRARY, tmp_path / "theirs" / process.LIBRARY.name)
    files.write(path, fields.smooth((64, 64, 64)), h5zfp.Zfp(rate=8))
    variables = {"PYTHONPATH": tmp_path / folder, "LD_LIBRARY_PATH": tmp_path / "theirs", "H5ZFP_LOG": "info"}
    done = command("run", sys.executable, "-c", READ, path, H5ZFP_BACKEND="cpu", **variables)
    assert "1 of 1 calls of H5Dread went direct" in done.stderr
