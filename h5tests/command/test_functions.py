"""`h5zfp.repack` and `h5zfp.compare`."""

import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, process

from .tools import bounds, command, write

FIELD = fields.smooth((12, 30, 44))

pytestmark = process.needs("tqdm")


def test_they_do_what_the_command_does(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    write("-@ in.h5", dict.fromkeys(["u", "v", "a=b", "w", "x"], FIELD))
    options = {
        "accuracy": {None: np.float32(0.5), "a=b": 2},
        "reversible": {"v": True},
        "expert": {"w": (5, 900, 20, -9)},
    }
    found = h5zfp.repack("-@ in.h5", tmp_path / "out.h5", **options, chunks={"x": (4, 8, 8)}, read=1, quantize=False)
    words = ["--accuracy=0.5", "--accuracy=a=b=2", "--reversible=v", "--expert", "w=5", 900, 20, -9, "--no-quantize"]
    command("repack", *words, "--chunks=x=4x8x8", "--read=1", "--", "-@ in.h5", "same.h5")
    assert (tmp_path / "out.h5").read_bytes() == (tmp_path / "same.h5").read_bytes()
    assert (found["output_bytes"], len(bounds("out.h5"))) == ((tmp_path / "out.h5").stat().st_size, 5)

    compared = h5zfp.compare("-@ in.h5", "out.h5", tolerance=0.5, dataset=["u", "v"])
    errors = {one["name"]: one["max_error"] for one in found["datasets"]}
    assert [one["max_error"] for one in compared["datasets"]] == [errors["/u"], 0]
    assert compared["within_tolerance"]
    assert h5zfp.compare("-@ in.h5", "out.h5", relative=1e-9, dataset="u")["within_tolerance"] is False
    assert capfd.readouterr() == ("", "")


def test_failures_are_raised(path, other, tmp_path):
    write(other, {"v": FIELD})
    with pytest.raises(ValueError, match="did you mean '/v'"):
        h5zfp.repack(other, path, accuracy={"V": 1})
    with pytest.raises(TypeError, match="acuracy"):
        h5zfp.repack(other, path, acuracy=1)
    with pytest.raises(ValueError, match=r"file\.h5: No such file") as raised:
        h5zfp.repack([other, path], tmp_path / "out", rate=8)
    assert [one["result"] for one in raised.value.report["files"]] == ["written", "failed"]
