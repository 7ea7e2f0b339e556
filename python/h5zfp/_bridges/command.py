"""`h5zfp repack` and `h5zfp compare` as functions.

Each runs the command in a new Python. The command forks for each file, which would not be safe in a process that has
threads, CUDA or open HDF5 files.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Path = str | os.PathLike[str]
Report = dict[str, Any]

_ERROR_STATUS, _PREFIX = 2, "h5zfp: "
_FLAGS = ("tight", "decompress", "overwrite", "dry_run", "history")
_SWITCHES = ("quantize", "keep_sign")
_BOUNDS = ("accuracy", "relative", "reversible")
_REPACK_RULES = (*_BOUNDS, "rate", "precision", "expert", "chunks", "read")
_BY_NAME = (*_REPACK_RULES, "tolerance")
_REPACK_OPTIONS = (*_FLAGS, *_SWITCHES, *_REPACK_RULES, "dataset", "missing", "out_dir")
_COMPARE_OPTIONS = (*_BOUNDS, "tolerance", "dataset", "plot")


def repack(
    source: Path | Iterable[Path], target: Path | None = None, *, out_dir: Path | None = None, **options: Any
) -> Report:
    """Does what `h5zfp repack` does, and returns the report that `--json` prints.

    Args:
        source: A file, a folder, or several of them.
        target: The file or folder to write.
        out_dir: The folder that each input is written to, unless an earlier run has done so.
        options: The command's, as in `relative=1e-3`, `tight=True` or `dataset=["u", "v"]`. One that takes `NAME=VALUE`
            also takes a dictionary by name, group or glob, in which the key None stands for all other datasets.

    Raises:
        ValueError: The command would fail. If that is for some of many inputs, the error's `report` tells of them all.
    """
    if target is not None and out_dir is not None:
        raise ValueError("repack takes a target or an out_dir, and not both")
    if isinstance(source, str | bytes | os.PathLike):
        paths = [source] if target is None else [source, target]
    else:
        paths, out_dir = list(source), target if out_dir is None else out_dir
        if out_dir is None:
            raise ValueError("repack needs a folder to write several inputs to")
    return _run("repack", list(_words("repack", options | {"out_dir": out_dir}, _REPACK_OPTIONS)), paths)


def compare(original: Path, copy: Path, **options: Any) -> Report:
    """Does what `h5zfp compare` does, and returns the report that `--json` prints.

    Args:
        original: The file to measure against.
        copy: The other file.
        options: The command's, in the form that `repack` takes. With a bound, the report's `within_tolerance` is the
            verdict.

    Raises:
        ValueError: The files cannot be compared.
    """
    return _run("compare", list(_words("compare", options, _COMPARE_OPTIONS)), [original, copy])


def _words(function: str, options: Mapping[str, Any], known: Iterable[str]) -> Iterator[str]:
    for key, value in options.items():
        option = key.replace("_", "-")
        if key not in known:
            raise TypeError(f"{function}() got an unexpected keyword argument {key!r}")
        if value is None:
            continue
        if key in _FLAGS:
            yield from [f"--{option}"] if value else []
        elif key in _SWITCHES:
            yield f"--{option}" if value else f"--no-{option}"
        elif key in _BY_NAME:
            for name, own in value.items() if isinstance(value, Mapping) else [(None, value)]:
                yield from _rule(option, name, own)
        elif key == "dataset":
            yield from (f"--dataset={name}" for name in ([value] if isinstance(value, str) else value))
        else:
            yield f"--{option}={_number(value) if key == 'missing' else os.fsdecode(value)}"


def _rule(option: str, name: str | None, value: Any) -> list[str]:
    if option == "reversible":
        if isinstance(value, str | list | tuple | set):
            raise TypeError(f"reversible is {value!r}; give True, or a dictionary such as {{'name': True}}")
        return [] if not value else ["--reversible" if name is None else f"--reversible={name}"]
    prefix = "" if name is None else f"{name}="
    if option == "expert":
        first, *others = map(str, value)
        return ["--expert", prefix + first, *others]
    if isinstance(value, Iterable) and option in ("chunks", "read") and not isinstance(value, str):
        value = ",".join("all" if side is None else str(side) for side in value)
    return [f"--{option}={prefix}{_number(value)}"]


def _number(value: Any) -> str:
    """A NumPy number is written with all the digits of its value."""
    return str(value.item() if hasattr(value, "item") else value)


def _run(subcommand: str, words: list[str], paths: list[Any]) -> Report:
    # The new Python finds the packages that this one does.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "PYTHONSAFEPATH": "1"}
    command = [sys.executable, "-m", "h5zfp", subcommand, *words, "--json", "--", *map(os.fsdecode, paths)]
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, errors="replace", **pipes) as child:
        try:
            printed, said = child.communicate()
        except BaseException:
            # Asked to end, the command removes its unfinished copy.
            child.terminate()
            child.communicate()
            raise
    if not printed:
        raise ValueError(said.strip().removeprefix(_PREFIX) or f"h5zfp {subcommand} ended with {child.returncode}")
    report: Report = json.loads(printed)
    if child.returncode == _ERROR_STATUS:
        failed = [f"{one['input']}: {one['error']}" for one in report.get("files", []) if one["error"]]
        error = ValueError("; ".join(failed) or said.strip().removeprefix(_PREFIX))
        vars(error)["report"] = report
        raise error
    return report
