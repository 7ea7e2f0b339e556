"""Pairs the files and folders that `repack` is given with their places in the output folder."""

import dataclasses
import os
import stat
from pathlib import Path
from typing import NoReturn

DRAFT_PREFIX = ".h5zfp-"
"""The hidden folders in which copies are written start with this."""


@dataclasses.dataclass(frozen=True)
class Input:
    source: str
    target: str
    given: str
    """The file or folder on the command line that it comes from."""
    folder: str | None = None
    """The real path of the folder that it was found in, if it was not named itself."""


@dataclasses.dataclass
class Inputs:
    files: list[Input] = dataclasses.field(default_factory=list)
    folders: dict[str, int] = dataclasses.field(default_factory=dict)
    """The folders to make, with the most permissions that each may have."""
    links: dict[str, str] = dataclasses.field(default_factory=dict)
    """The symbolic links to make, with what each leads to."""


def inputs_for(sources: list[str], out_dir: str) -> Inputs:
    """A lone folder's contents go straight into `out_dir`. Among several inputs, a folder keeps its name."""
    if os.path.exists(out_dir) and not os.path.isdir(out_dir):
        raise ValueError(f"{out_dir} is a file, and the copies need a folder")
    inputs, sources = Inputs(folders={out_dir: 0o777}), list(dict.fromkeys(sources))
    for source in sources:
        target = os.path.join(out_dir, os.path.basename(os.path.abspath(source)))
        if not os.path.isdir(source):
            inputs.files.append(Input(source, target, source))
        elif os.path.realpath(source) != os.path.realpath(out_dir):
            _add_folder(inputs, source, target if len(sources) > 1 else out_dir, os.path.realpath(out_dir))
        elif len(sources) == 1:
            raise ValueError(f"{out_dir} is the input; write to another folder")
    _check_clashes(inputs.files)
    return inputs


def _add_folder(inputs: Inputs, folder: str, target: str, out_dir: str) -> None:
    root = os.path.realpath(folder)
    for parent, folders, files in os.walk(folder, onerror=_raise):
        place = os.path.normpath(os.path.join(target, os.path.relpath(parent, folder)))
        inputs.folders[place] = stat.S_IMODE(os.stat(parent).st_mode) | stat.S_IRWXU
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(DRAFT_PREFIX) and os.path.realpath(os.path.join(parent, name)) != out_dir
        )
        for name in sorted([*folders, *files]):
            source, real = os.path.join(parent, name), os.path.realpath(os.path.join(parent, name))
            if os.path.islink(source) and Path(real).is_relative_to(root):
                inputs.links[os.path.join(place, name)] = os.path.relpath(real, os.path.realpath(parent))
            elif os.path.islink(source) and not os.path.isfile(real):
                inputs.links[os.path.join(place, name)] = real
            elif not os.path.isdir(source):
                inputs.files.append(Input(source, os.path.join(place, name), folder, root))


def _raise(error: OSError) -> NoReturn:
    raise error


def _check_clashes(files: list[Input]) -> None:
    sources = {os.path.realpath(one.source): one.source for one in files}
    writers: dict[str, str] = {}
    for one in files:
        target = os.path.realpath(one.target)
        if writers.setdefault(target, one.source) != one.source:
            raise ValueError(f"{writers[target]} and {one.source} would both be written to {one.target}")
        if sources.get(target, one.source) != one.source:
            raise ValueError(f"{one.source} would be written over the input {sources[target]}")
