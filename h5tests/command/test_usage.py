"""What all subcommands share: help, and one line for an input that cannot be read."""

import re

import h5py
import pytest

from h5tests.support import fields, files, process

from .tools import command, program, refusal, write


def test_each_subcommand_has_help_with_examples(capsys):
    pytest.importorskip("tqdm")
    from h5zfp._command import _parser

    names = re.findall(r"^    (\S+)", command().stdout, re.MULTILINE)
    assert names == ["doctor", "plugin-path", "run", "info", "args", "repack", "compare", "references"]
    for name in names:
        with pytest.raises(SystemExit, match="0"):
            _parser().parse_args([name, "--help"])
        assert f"h5zfp {name}" in capsys.readouterr().out.partition("examples:")[2]


def test_inputs_that_cannot_be_read(tmp_path, path):
    (tmp_path / "cut.h5").write_bytes(write(path, {"v": fields.smooth((40, 40))}).read_bytes()[:3000])
    assert "absent\\n.h5: No such file" in refusal("info", tmp_path / "absent\n.h5")
    assert "is not a file" in refusal("info", tmp_path)
    assert "truncated" in refusal("info", tmp_path / "cut.h5")
    with h5py.File(path, "r+"):
        assert "open for writing" in refusal("info", path)


def test_a_filter_that_is_not_installed_is_named(path):
    files.write_with(path, fields.smooth((8, 8)), files.creation_list((8, 8), [(40000, files.OPTIONAL, ())]))
    assert "/v: it needs filter 40000" in refusal("compare", path, path)


def test_a_reader_that_stops_early(path):
    write(path, {f"{number:0>2000}": 1 for number in range(200)})
    assert process.run("sh", "-c", '"$1" info "$2" | head -c 1', "sh", program(), path).stderr == ""
