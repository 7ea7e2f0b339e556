"""Run a program, with its HDF5 calls at the speed of direct ones.

The program finds the plugin, and its large reads and writes of ZFP datasets use all cores, or the GPU.
Everything after the program's name is the program's own. H5ZFP_LOG=info says how many calls went direct.

examples:
  h5zfp run ./simulation --steps 100
  h5zfp run ncks -O -v sst in.nc out.nc
  mpirun -n 4 h5zfp run ./simulation
"""

import argparse
import os
import signal
import sys
from pathlib import Path

from .. import _INHERITED
from .._plugin import PLUGIN_PATH, PRELOAD

# A shell's statuses for a program that is not there, and for one that cannot be run.
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", metavar="PROGRAM")
    parser.add_argument("arguments", metavar="ARGS", nargs=argparse.REMAINDER)


def command_in(words: list[str]) -> list[str]:
    """The program and its arguments, if these words of a command line ask to run one. No parser may see them."""
    match words:
        case ["run", "--", *command]:
            return command
        case ["run", program, *arguments] if not program.startswith("-"):
            return [program, *arguments]
    return []


def run(options: argparse.Namespace) -> int:
    return become([options.program, *options.arguments])


def become(command: list[str]) -> int:
    """Returns only if the program cannot be started."""
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment())
    except (OSError, ValueError) as error:
        print(f"h5zfp: cannot run {command[0]!r}: {getattr(error, 'strerror', error)}", file=sys.stderr)
        return _NOT_EXECUTABLE if isinstance(error, PermissionError) else _NOT_FOUND


def environment() -> dict[str, str]:
    """The user's variables, with what leads a program to our libraries."""
    variables = _users_variables() | {"HDF5_PLUGIN_PATH": os.environ["HDF5_PLUGIN_PATH"]}
    if sys.platform != "linux":
        return variables

    def append(name: str, entry: str) -> None:
        variables[name] = os.pathsep.join(filter(None, [variables.get(name), entry]))

    # The user's libraries stay first, as a sanitizer must. The loader splits this variable at spaces too.
    if " " in PRELOAD:
        append("LD_LIBRARY_PATH", PLUGIN_PATH)
        append("LD_PRELOAD", os.path.basename(PRELOAD))
    else:
        append("LD_PRELOAD", PRELOAD)
    return variables


def _users_variables() -> dict[str, str]:
    """Python and its packages set some of their own, such as LC_CTYPE. Linux still has those that it started with."""
    if sys.platform != "linux":
        return {name: text for name, text in os.environ.items() if name != "H5ZFP_LOG"} | _INHERITED
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry[1:])
