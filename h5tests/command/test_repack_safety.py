"""`h5zfp repack` never writes IN, and OUT is either complete and checked, or as it was."""

import contextlib
import os
import signal
import subprocess
import sys
import time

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


def after_writing(code):
    """The command, which runs `code` on its unchecked copy, open as `file`, before it checks that."""
    program = f"""
import os, signal, sys, time, h5py
from h5zfp._command import main, repack_file

def write_then(source, plan, path, advance, write=repack_file.write_copy):
    checked = write(source, plan, path, advance)
    with h5py.File(path, "r+") as file:
        {code}
    return checked

repack_file.write_copy = write_then
sys.exit(main())
"""
    return [sys.executable, "-c", program]


def test_out_is_never_in(folder):
    (folder / "soft.h5").symlink_to("in.h5")
    (folder / "hard.h5").hardlink_to(folder / "in.h5")
    with untouched(folder):
        for name in ["../work/in.h5", "soft.h5", "hard.h5"]:
            assert "is the input" in refusal("repack", folder / "in.h5", folder / name, "--rate=8", "--overwrite")


def test_out_is_never_a_file_that_in_leads_to(folder):
    layout = h5py.VirtualLayout(FIELD.shape, "f4")
    layout[...] = h5py.VirtualSource("part.h5", "v", FIELD.shape)
    with h5py.File(folder / "in.h5", "r+") as file:
        file.create_virtual_dataset("virtual", layout)
        file["link"] = h5py.ExternalLink("linked.h5", "v")
        file.create_dataset("raw", data=FIELD, external=str(folder / "raw.bin"))
    parts = [write(folder / name, {"v": FIELD}) for name in ["part.h5", "linked.h5"]]
    with untouched(folder):
        for part in [*parts, folder / "raw.bin"]:
            assert "holds values of the input" in refusal("repack", folder / "in.h5", part, "--rate=8", "--overwrite")


def test_out_is_replaced_only_on_request(folder):
    with untouched(folder):
        assert "--overwrite replaces it" in refusal(*arguments(folder)[:-1])
        assert "is a folder" in refusal("repack", folder / "in.h5", folder, "--rate=8", "--overwrite")
        assert "cannot write" in refusal("repack", folder / "in.h5", folder / "absent" / "out.h5", "--rate=8")
    source = (folder / "in.h5").read_bytes()
    command(*arguments(folder))
    assert list(files.filters(folder / "out.h5")) == [files.ZFP]
    assert (sorted(os.listdir(folder)), (folder / "in.h5").read_bytes()) == (["in.h5", "out.h5"], source)


def test_h5repack_is_not_needed(folder):
    command(*arguments(folder), PATH=folder)
    assert list(files.filters(folder / "out.h5")) == [files.ZFP]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("del file['count']", "/count did not arrive"),
        ("del file['v'].attrs['units']", "/v: the attribute units did not arrive"),
        ("file['count'][3] = 0", "/count: its values have changed"),
        ("file['v'][1, 2, 3] += 0.1", "/v: its chunks are not the ones that were checked"),
        ("values = file.pop('v')[...]; file['v'] = values; file['v'].attrs['units'] = 'K'", "it was not compressed"),
    ],
    ids=["dataset", "attribute", "integer", "chunk", "filter"],
)
def test_a_wrong_copy_is_caught(folder, damage, cause):
    with untouched(folder):
        assert cause in process.run(*after_writing(damage), *arguments(folder), "--dataset=v", status=2).stderr


@pytest.mark.parametrize(
    ("error", "mode", "cause"),
    [
        ("0.1", "--accuracy=0.01", "is above 0.01"),
        ("np.nan", "--rate=8", f"{FIELD.size} cells have become missing"),
        ("1e-3", "--reversible", "its values have changed"),
    ],
)
def test_wrongly_encoded_values_are_caught(folder, error, mode, cause):
    code = f"""
        from h5zfp._command import main, recode
        recode.write = lambda dataset, values, slab: h5zfp.write(dataset, values + {error}, slab)
        sys.exit(main())
    """
    with untouched(folder):
        assert (
            cause in process.python(code, *arguments(folder)[:3], mode, "--overwrite", "--dataset=v", status=2).stderr
        )


@pytest.mark.parametrize(
    ("values", "attributes", "change", "cause"),
    [
        (np.maximum(FIELD, 0), {}, "np.where(values, values, 0.125)", "some values have left zero"),
        (np.minimum(FIELD, 0.3), {"valid_max": 0.3}, "np.where(values > 0.2, 0.33, values)", "by its valid range"),
        (np.stack([FIELD, FIELD / 999]), {}, "values + 1e-3", "further off than the bound of their slice"),
    ],
    ids=["zero", "valid", "slice"],
)
def test_harm_within_the_largest_bound_is_caught(folder, values, attributes, change, cause):
    with h5py.File(write(folder / "in.h5", {"v": values}), "r+") as file:
        file["v"].attrs.update(attributes)
    code = f"""
        from h5zfp._command import main, recode
        recode.write = lambda dataset, values, slab: h5zfp.write(dataset, ({change}).astype("f4"), slab)
        sys.exit(main())
    """
    with untouched(folder):
        assert cause in process.python(code, *arguments(folder)[:3], "--relative=1e-3", "--overwrite", status=2).stderr


@pytest.mark.parametrize(("blocks", "cause"), [(1, "File too large"), (16, "/v: ")])
def test_a_write_that_fails(folder, blocks, cause):
    with untouched(folder):
        limited = ["sh", "-c", f'ulimit -f {blocks}; exec "$@"', "sh", program()]
        said = process.run(*limited, *arguments(folder), status=2).stderr
    assert (cause in said, said.count("\n")) == (True, 1), said


def test_a_crash_stops_only_its_own_file(folder, tmp_path):
    write(tmp_path / "sound.h5", {"w": FIELD})
    crashing = after_writing("'v' in file and signal.raise_signal(signal.SIGKILL)")
    inputs = folder / "in.h5", tmp_path / "sound.h5"
    done = process.run(*crashing, "repack", *inputs, "--out-dir", tmp_path / "out", "--rate=8", status=2)
    assert "in.h5: the work ended early (Killed)" in done.stderr
    assert os.listdir(tmp_path / "out") == ["sound.h5"]


@pytest.mark.parametrize("selected", ["v", "count"])
def test_a_damaged_input(folder, selected):
    files.replace_first_chunk(files.write(folder / "in.h5", FIELD, Zfp(rate=8)), b"cut short")
    with h5py.File(folder / "in.h5", "r+") as file:
        file["count"] = np.arange(9)
    with untouched(folder):
        assert "/v: " in refusal(*arguments(folder), "--dataset", selected)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "kill"])
def test_an_interruption(folder, tmp_path, stop):
    mark = tmp_path / "written"
    with untouched(folder):
        child = subprocess.Popen(
            [*after_writing(f"os.symlink(str(os.getpid()), {str(mark)!r}); time.sleep(100)"), *arguments(folder)],
            stderr=subprocess.PIPE,
            # A background job inherits a Ctrl-C that is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while not mark.is_symlink() and child.poll() is None:
            time.sleep(0.02)
        assert len(os.listdir(folder)) == 3
        child.send_signal(stop)
        said = child.communicate(timeout=60)[1]
    assert (child.returncode, said) == (
        (-stop, b"h5zfp: interrupted\n") if stop == signal.SIGINT else (128 + stop, b"")
    )
    with pytest.raises(ProcessLookupError):
        os.kill(int(os.readlink(mark)), 0)


def test_long_work_shows_a_bar_on_a_terminal(folder):
    ours, theirs = os.openpty()
    subprocess.run(["stty", "columns", "80", "rows", "24"], stdin=theirs, check=True)
    subprocess.run([*after_writing("time.sleep(1.4)"), *arguments(folder)], stderr=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"repacking" in terminal.read(4096)


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
@pytest.mark.parametrize(
    ("was", "becomes"), [(1, 1.02), (1, np.nan), (np.nan, 1), (np.inf, -np.inf), (-999, -999.001), (-999.001, -999)]
)
def test_one_wrong_cell_among_many_is_caught(path, dtype, was, becomes):
    pytest.importorskip("tqdm")
    from h5zfp._advice.meaning import Meaning
    from h5zfp._advice.storage import Storage
    from h5zfp._command.check import Check

    original = np.ones(300_000, dtype)
    original[::7] = np.nan
    copy = original.copy()
    copy[1] += 0.005
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("v", original.shape, dtype, fillvalue=-999)
        check = Check(dataset, dataset, Storage(Zfp(accuracy=0.01), Meaning(), np.array([0.01])))
    check.add((slice(None),), original, copy)
    assert check.result().max_error == float(copy[1]) - 1
    original[-2], copy[-2] = was, becomes
    check.add((slice(None),), original, copy)
    with pytest.raises(ValueError, match=r"is above 0\.01|1 cells have become missing"):
        check.result()
