"""Copy files with ZFP compression, or without it, and check the copies.

OUT appears only once every dataset, link and attribute has arrived and the errors are within their bounds. IN is never
written. A mode holds for all datasets or, as NAME=VALUE, for a dataset, a group or a glob. The most specific one wins.

A mode with no name compresses gridded fields of floats, and leaves coordinates, tables, flags and whole numbers exact.
A group or a glob reaches tables and series too, and a dataset's own name overrides all of that. Missing cells stay
missing, data of one sign keeps its sign and its zeros, and no channel or level is erased.

examples:
  h5zfp repack in.h5 out.h5 --accuracy 1e-3
  h5zfp repack in.h5 out.h5 --accuracy 1e-3 --tight --keep-sign
  h5zfp repack in.nc out.nc --relative 1e-3 --accuracy 'wind_*=0.01' --dry-run
  h5zfp repack archive --out-dir packed @plan.txt --history
  h5zfp repack in.nc out.nc --rate 8 --dataset sst --dataset /ocean
  h5zfp repack out.h5 plain.h5 --decompress
"""

import argparse
import contextlib
import functools
import os
import re

from .batch import run_many
from .command_line import stray_word_hint
from .inputs import Input, inputs_for
from .isolation import isolated
from .modes import add_mode_options, bounds_of
from .output import FAILURES, add_json_option, print_json, printable, progress
from .repack_file import repack_file
from .report import print_datasets, print_remarks, sizes_text, stand_ins_note
from .request import Job, Request
from .rules import is_in, rule_type
from .tree import add_dataset_option, open_tree
from .values import Progress

_WHOLE_AXIS = ("all", ":", "*")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s IN OUT MODE... [options]\n       %(prog)s IN... --out-dir FOLDER MODE... [options]"
    parser.add_argument("source", metavar="IN", help="an HDF5 or netCDF file, or a folder")
    purpose = "the file or folder to write; with --out-dir, more inputs"
    # With nargs="*", no option could come between IN and OUT.
    parser.add_argument("others", metavar="OUT", nargs="+", default=[], help=purpose).required = False
    add_mode_options(parser, by_name=True).add_argument("--decompress", action="store_true", help="take ZFP off")
    add_dataset_option(parser, "change")
    purpose = "chunks such as 1x192x288 for the datasets of that rank; by default, they are chosen by samples"
    shape = rule_type("--chunks", _shape)
    parser.add_argument("--chunks", action="append", default=[], type=shape, metavar="[NAME=]SHAPE", help=purpose)
    purpose = (
        "the shape of a typical read, which the chunks will suit: 1 for one step at a time, or all,16,16 for series"
    )
    shape = rule_type("--read", functools.partial(_shape, allows_whole=True))
    parser.add_argument("--read", action="append", default=[], type=shape, metavar="[NAME=]SHAPE", help=purpose)
    parser.add_argument("--out-dir", metavar="FOLDER", help="write each input there, unless an earlier run has")
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan and the expected sizes, and write nothing"
    )
    parser.add_argument("--history", action="store_true", help="record the command and each bound in attributes")
    add_json_option(parser)


def _shape(text: str, allows_whole: bool = False) -> tuple[int | None, ...]:
    sides = re.split(r"\s*[x,]\s*|\s+", text.lower().strip(" ()[],"))
    if not all((side.isdecimal() and int(side)) or (allows_whole and side in _WHOLE_AXIS) for side in sides):
        example = "or all for a whole axis, such as 1 or all,16,16" if allows_whole else "such as 1x192x288"
        raise argparse.ArgumentTypeError(f"give whole numbers above 0, {example}, not {text}")
    return tuple(int(side) if side.isdecimal() else None for side in sides)


def run(options: argparse.Namespace) -> int:
    request = _request(options)
    sources, out_dir = _sources_and_folder(options)
    if out_dir is not None:
        inputs = inputs_for(sources, out_dir)
        jobs = [_job(one, request, options, sources, is_resumable=True) for one in inputs.files]
        _check_names(jobs, request)
        return run_many(jobs, inputs, options)

    target = options.others[0] if options.others else f"{options.source}'s copy"
    job = _job(Input(options.source, target, options.source), request, options, sources, is_resumable=False)
    _check_names([job], request)
    with progress("repacking", os.path.getsize(job.source)) as bar:
        report = repack_file(job, bar.update)
    if names := [one["name"] for one in report["datasets"] if one["stand_ins"]]:
        report["notes"].append(stand_ins_note(names))
    print_remarks(report, "")
    if options.json:
        print_json(report)
    else:
        print_datasets(report, job.is_dry_run)
        verb = "Would write" if job.is_dry_run else "Wrote and checked"
        print(printable(f"{verb} {job.target}: {sizes_text(report, job.is_dry_run)}"))
    return 0


def _request(options: argparse.Namespace) -> Request:
    unused = [*options.bounds, *options.chunks, *options.read]
    if options.decompress and (unused or options.missing is not None):
        raise ValueError(f"{unused[0].text if unused else '--missing'} has no use with --decompress")
    if not (options.decompress or options.bounds):
        modes = "--accuracy, --relative, --rate, --precision, --reversible, --expert and --decompress"
        raise ValueError(f"one of the modes {modes} is required")
    return Request(options.dataset or ["/"], bounds_of(options), options.chunks, options.read, options.missing)


def _sources_and_folder(options: argparse.Namespace) -> tuple[list[str], str | None]:
    """The inputs, and the folder that they go to, unless one file goes to another."""
    if options.out_dir is not None:
        return [options.source, *options.others], options.out_dir
    if len(options.others) > 1 or not (options.others or options.dry_run):
        raise ValueError(f"give IN and OUT, or any number of inputs and --out-dir{stray_word_hint(options.words)}")
    if not os.path.isdir(options.source):
        return [options.source], None
    return [options.source], options.others[0] if options.others else f"{os.path.realpath(options.source)}'s copy"


def _job(one: Input, request: Request, options: argparse.Namespace, sources: list[str], is_resumable: bool) -> Job:
    command = None
    if options.history:
        others = set(sources) - {one.given}
        command = ["h5zfp", *(word for word in options.words if word not in others)]
    return Job(one.source, one.target, request, options.overwrite, options.dry_run, command, is_resumable, one.folder)


def _check_names(jobs: list[Job], request: Request) -> None:
    """A misspelt name would leave its dataset with another's bound, so each must be in one of the inputs at least."""
    absent: dict[str, str] | None = None
    if request.wanted == ["/"] and all(rule.name is None for rule in request.rules):
        return
    for job in jobs:
        # An input that cannot be read is reported in its turn.
        with contextlib.suppress(*FAILURES):
            lacking = isolated(functools.partial(_lacking, job))
            absent = lacking if absent is None else {name: absent[name] for name in absent if name in lacking}
        if absent == {}:
            return
    for what, hint in (absent or {}).items():
        raise ValueError(f"{f'{jobs[0].source} has no' if len(jobs) == 1 else 'no input has a'} {what}{hint}")


def _lacking(job: Job, _: Progress) -> dict[str, str]:
    """What the request names and this input lacks, each with a hint."""
    request = job.request
    with open_tree(job.source, with_values=False) as tree:
        names = {f"dataset or group {name!r}": name for name in request.wanted if tree.find(name) is None}
        rules = (rule for rule in request.rules if not is_in(tree, rule))
        names |= {f"dataset that matches {rule.text}": rule.name or "" for rule in rules}
        return {what: tree.hint(name) for what, name in names.items()}
