"""Runs h5repack, and makes up for what it cannot do."""

import contextlib
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile

import h5py

from .. import _INHERITED
from .._chunks import shape_text
from .._header import mode_of
from .._stored import stored_chunks
from .._zfp import FILTER_ID
from .output import progress
from .plan import Change, Plan
from .tree import Tree, address_of, open_tree, raw
from .values import bytes_of

HOW_TO_GET = "install HDF5's tools with `apt install hdf5-tools`, `dnf install hdf5` or `conda install hdf5`"


def find() -> str:
    if program := shutil.which("h5repack"):
        return program
    raise ValueError(f"h5repack is not on PATH; {HOW_TO_GET}")


def can_name(name: str) -> bool:
    """h5repack's options have no way to quote, and it overflows a buffer on a longer name."""
    return 0 < len(raw(name)) <= 255 and not {",", ":"} & set(name)


def zfp_filter(words: tuple[int, ...]) -> str:
    """The flag 0 makes the filter mandatory, so that no chunk can be stored raw."""
    return "UD=" + ",".join(map(str, [FILTER_ID, 0, len(words), *words]))


def repack(program: str, source: Tree, plan: Plan, target: str) -> list[str]:
    """Writes `target`, in a folder that is ours alone, and returns the lines that h5repack printed."""
    if all(map(can_name, plan.changes)):
        said = _run(program, source, plan.changes, target)
    else:
        said = _run_renamed(program, source, plan.changes, target)
    lossy = [name for name in plan.reasons if mode_of(source[name])[0] not in (None, "reversible")]
    if lossy:
        _restore_chunks(source, lossy, target)
    return said


def _run(program: str, source: Tree, changes: dict[str, Change], target: str) -> list[str]:
    # HDF5 1.8's format, which netCDF uses too, is the oldest that holds attributes of any size.
    command = [program, "--low=1", "--minimum=1", "--sort_by=creation_order", "--enable-error-stack"]
    for name, change in changes.items():
        filters = [zfp_filter(change.compression.filter_options)] if change.compression else []
        filters += ["FLET"] if change.has_checksum else []
        command += [f"--filter={name}:{step}" for step in filters or ["NONE"]]
        command.append(f"--layout={name}:CHUNK={shape_text(change.chunks)}")
    # A real path cannot look like an option.
    arguments = [*map(raw, command), os.fsencode(os.path.realpath(source.path)), os.fsencode(target)]
    environment = (
        {"H5TOOLS_BUFSIZE": str(_buffer_mib(source))} | os.environ | {"H5ZFP_LOG": _INHERITED.get("H5ZFP_LOG", "warn")}
    )

    with tempfile.TemporaryFile() as log, progress("writing", None) as bar:
        child = subprocess.Popen(arguments, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            while child.poll() is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(0.2)
                with contextlib.suppress(FileNotFoundError):
                    bar.update(os.path.getsize(target) - bar.n)
        finally:
            child.kill()
            child.wait()
        log.seek(0)
        printed = log.read().decode(errors="replace")
    said = list(dict.fromkeys(re.findall(r"^ ?(?!\S+-DIAG)(\S.*)", printed, re.MULTILINE)))
    if child.returncode:
        raise OSError(f"{program} failed: {_cause(child.returncode, printed, said, target)}")
    return said


def _buffer_mib(source: Tree) -> int:
    """h5repack maps a dataset to chunks cell by cell, many times more slowly, unless its buffer holds all of it."""
    most = min(4 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4)
    sizes = (bytes_of(source[name]) for name in source.datasets)
    return max([32, *((size >> 20) + 1 for size in sizes if size <= most)])


def complaints(said: list[str]) -> list[str]:
    """The first few lines that may tell why a copy is wrong."""
    return [line for line in said if "stored exactly in a trailer" not in line][:3]


def _cause(status: int, printed: str, said: list[str], target: str) -> str:
    if shutil.disk_usage(os.path.dirname(target)).free < 1 << 20:
        return "the disk is full"
    if status == -signal.SIGKILL:
        return "it was killed; if memory ran out, set H5TOOLS_BUFSIZE=32 to keep its buffer at 32 MiB"
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    if ours := [line.removeprefix("h5zfp: ") for line in complaints(said) if line.startswith("h5zfp: ")]:
        return ours[-1]
    # h5repack's own words give no reason. The first error stack ends with it.
    steps = re.findall(r"^ +#\d+: .*?\(\): (.*)", "".join(printed.split("-DIAG")[1:2]), re.MULTILINE)
    if any(re.search("bad version|unknown .*version|wrong version", step) for step in steps):
        return f"the file's format is newer than its HDF5 ({steps[-1]}); put a newer h5repack first on PATH"
    return "; ".join(dict.fromkeys([*complaints(said), *steps[:1], *steps[-1:]])) or f"it exited with {status}"


def _run_renamed(program: str, source: Tree, changes: dict[str, Change], target: str) -> list[str]:
    """Repacks a copy whose links have plain names, and gives the result the true ones.

    Moving a link makes it its group's newest, so all are moved, in the order of their creation.
    """
    copy, prefix = shutil.copyfile(source.path, f"{target}.renamed"), secrets.token_hex(3)
    aliases = {name: f"{prefix}{number}".encode() for number, name in enumerate(source.links)}
    with h5py.File(copy, "r+") as file:
        _move_links(file, source, aliases, back=False)
    with open_tree(copy) as renamed:
        changes = {renamed.names[address_of(source[name].id)]: change for name, change in changes.items()}
        if not all(map(can_name, changes)):
            raise ValueError(f"{source.path} has groups that are nested too deeply for h5repack")
        said = _run(program, renamed, changes, target)
    os.remove(copy)
    with h5py.File(target, "r+") as file:
        _move_links(file, source, aliases, back=True)
    return said


def _move_links(file: h5py.File, source: Tree, aliases: dict[str, bytes], back: bool) -> None:
    groups = {"": file["/"].id}
    for name, alias in aliases.items():
        above, _, last = name.rpartition("/")
        old, new = (alias, raw(last)) if back else (raw(last), alias)
        # What h5repack has left out is for the check to report.
        if above in groups and groups[above].links.exists(old):
            groups[above].links.move(old, groups[above], new)
            if source.links[name] == ("group", name):
                groups[name] = h5py.h5g.open(groups[above], new)


def _restore_chunks(source: Tree, names: list[str], target: str) -> None:
    """h5repack encodes anew even the datasets that it is to leave alone, which adds to a lossy one's error."""
    with open_tree(target, "r+") as result:
        for name in names:
            if (copy := result.find(name)) is not None:
                for origin, skipped, chunk in stored_chunks(source[name]):
                    copy.id.write_direct_chunk(origin, chunk, skipped)
