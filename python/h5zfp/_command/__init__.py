"""The `h5zfp` command. Each subcommand is a module with a docstring for its help, `add_options` and `run`."""

import argparse
import contextlib
import io
import os
import re
import signal
import sys
from importlib.metadata import version
from typing import Any, NoReturn

from . import args, compare, doctor, info, kerchunk, launch, plugin_path, repack
from .command_line import expand_files, for_argparse, stray_word_hint
from .output import FAILURES, cause_of

_SUBCOMMANDS = {
    "doctor": doctor,
    "plugin-path": plugin_path,
    "run": launch,
    "info": info,
    "args": args,
    "repack": repack,
    "compare": compare,
    "references": kerchunk,
}
_EXAMPLES = """\
examples:
  h5zfp repack in.h5 out.h5 --accuracy 1e-3
  h5zfp info out.h5
  h5zfp compare in.h5 out.h5 --tolerance 1e-3
  h5zfp run ./simulation
  h5zfp repack --help

@FILE stands for the arguments in that file.
The exit status is 0 for success, 1 if compare or doctor finds a problem, and 2 for an error."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options)
        # argparse would take -1e20 for an option.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf$)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"h5zfp: {cause_of(ValueError(message))} (see {self.prog} --help)\n")


def _parser() -> _Parser:
    parser = _Parser(prog="h5zfp", description="Compress, inspect and check HDF5 files with ZFP.", epilog=_EXAMPLES)
    parser.add_argument("--version", action="version", version=f"h5zfp {version('h5zfp')}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, module in _SUBCOMMANDS.items():
        description, _, examples = (module.__doc__ or "").partition("\nexamples:")
        summary = description[:1].lower() + description.partition("\n")[0][1:].rstrip(".")
        subparser = subparsers.add_parser(name, help=summary, description=description, epilog=f"examples:{examples}")
        module.add_options(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def main() -> int:
    """Runs the command line, and returns the exit status."""
    if command := launch.command_in(sys.argv[1:]):
        return launch.become(command)
    # The library would print each failure that we report. It reads its settings at first use.
    os.environ.setdefault("H5ZFP_LOG", "off")
    # These unwind as Ctrl-C does, so that no unfinished file stays behind.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            parser = _parser()
            words = expand_files(sys.argv[1:]) or ["--help"]
            options, stray = parser.parse_known_args(for_argparse(words), argparse.Namespace(words=words))
            if stray:
                parser.error(f"unrecognized arguments: {' '.join(stray)}{stray_word_hint(words)}")
            return int(options.run(options) if "run" in options else parser.error("name a command"))
        finally:
            print(end="", flush=True)
    except BrokenPipeError:
        _drop_output()
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        print("h5zfp: interrupted", file=sys.stderr)
        # A shell ends its loop only if we die of the signal.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
        return 128 + signal.SIGINT
    except FAILURES as error:
        _drop_output()
        print(f"h5zfp: {cause_of(error)}", file=sys.stderr)
        return 2


def _drop_output() -> None:
    """Keeps Python from trying again, at exit, to write what could not be written."""
    with contextlib.suppress(OSError):
        if sys.stdout:
            sys.stdout.close()
