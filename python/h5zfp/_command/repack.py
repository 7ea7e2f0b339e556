"""Copy files with ZFP compression, or without it, and check the copies.

OUT appears only once every dataset, link and attribute has arrived and the errors are within their bounds. IN is never
written. A mode holds for all datasets or, as NAME=VALUE, for a dataset, a group or a glob. The most specific one wins.

It compresses float32 and float64 datasets of 8 KiB or more, and with --reversible 32- and 64-bit integers too. It
leaves axes, and datasets that the bound would all but erase or that ZFP would make larger. A dataset's own name, in
--dataset or in NAME=VALUE, overrides all of that. Cells that hold a _FillValue or missing_value are kept exactly.

examples:
  h5zfp repack in.h5 out.h5 --accuracy 1e-3
  h5zfp repack in.h5 out.h5 --accuracy 1e-3 --tight --keep-sign
  h5zfp repack in.nc out.nc --relative 1e-3 --accuracy 'wind_*=0.01' --dry-run
  h5zfp repack archive/*.nc --out-dir packed @plan.txt --history
  h5zfp repack in.nc out.nc --rate 8 --dataset sst --dataset /ocean
  h5zfp repack out.h5 plain.h5 --decompress
"""

import argparse
import collections
import contextlib
import functools
import os
import re

from .command_line import stray_word_hint
from .isolation import isolated
from .modes import add_mode_options, bounds_of
from .output import (
    FAILURES,
    add_json_option,
    cause_of,
    print_json,
    printable,
    progress,
)
from .plan import Job, Request
from .repack_file import is_done, repack_file
from .report import Report, print_datasets, print_file, print_remarks, sizes_text
from .rules import is_in, rule_type
from .tree import add_dataset_option, open_tree
from .values import Progress


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s IN OUT MODE... [options]\n       %(prog)s IN... --out-dir FOLDER MODE... [options]"
    parser.add_argument("source", metavar="IN", help="an HDF5 or netCDF-4 file")
    purpose = "the file to write; with --out-dir, more inputs"
    # With nargs="*", no option could come between IN and OUT.
    parser.add_argument("others", metavar="OUT", nargs="+", default=[], help=purpose).required = False
    add_mode_options(parser, by_name=True).add_argument("--decompress", action="store_true", help="take ZFP off")
    add_dataset_option(parser, "change")
    purpose = "chunks such as 1x192x288 for the datasets of that rank; by default, they are chosen by samples"
    shape = rule_type("--chunks", _shape)
    parser.add_argument("--chunks", action="append", default=[], type=shape, metavar="[NAME=]SHAPE", help=purpose)
    parser.add_argument("--out-dir", metavar="FOLDER", help="write each input there, unless an earlier run has")
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan and the expected sizes, and write nothing"
    )
    parser.add_argument("--history", action="store_true", help="record the command and each bound in attributes")
    add_json_option(parser)


def _shape(text: str) -> tuple[int, ...]:
    sides = re.split(r"\s*[xX,]\s*|\s+", text.strip(" ()[],"))
    if not all(side.isdecimal() and int(side) for side in sides):
        raise argparse.ArgumentTypeError(f"give whole numbers above 0, such as 1x192x288, not {text}")
    return tuple(map(int, sides))


def run(options: argparse.Namespace) -> int:
    jobs = _jobs(options)
    _check_names(jobs)
    if options.out_dir is not None:
        return _run_many(jobs, options)
    (job,) = jobs
    with progress("repacking", _size_of(job.source)) as bar:
        report = repack_file(job, bar.update)
    print_remarks(report, "")
    if options.json:
        print_json(report)
    else:
        print_datasets(report, job.is_dry_run)
        verb = "Would write" if job.is_dry_run else "Wrote and checked"
        print(printable(f"{verb} {job.target}: {sizes_text(report, job.is_dry_run)}"))
    return 0


def _request(options: argparse.Namespace) -> Request:
    if options.decompress and (options.bounds or options.chunks or options.missing is not None):
        unused = [*options.bounds, *options.chunks]
        raise ValueError(f"{unused[0].text if unused else '--missing'} has no use with --decompress")
    if not (options.decompress or options.bounds):
        modes = "--accuracy, --relative, --rate, --precision, --reversible, --expert and --decompress"
        raise ValueError(f"one of the modes {modes} is required")
    return Request(options.dataset or ["/"], bounds_of(options), options.chunks, options.missing)


def _jobs(options: argparse.Namespace) -> list[Job]:
    request, files = _request(options), [options.source, *options.others]
    if options.out_dir is not None:
        pairs = [(source, os.path.join(options.out_dir, os.path.basename(source))) for source in dict.fromkeys(files)]
    elif len(files) == 2:
        pairs = [(files[0], files[1])]
    elif len(files) == 1 and options.dry_run:
        pairs = [(files[0], f"{files[0]}'s copy")]
    else:
        raise ValueError(f"give IN and OUT, or any number of inputs and --out-dir{stray_word_hint(options.words)}")

    sources: dict[str, str] = {}
    for source, target in pairs:
        if sources.setdefault(target, source) != source:
            raise ValueError(f"{sources[target]} and {source} would both be written to {target}")
    inputs = set(files if options.out_dir is not None else [])
    shared = [word for word in options.words if word not in inputs]

    def command(source: str) -> list[str] | None:
        return ["h5zfp", *shared, *([source] if inputs else [])] if options.history else None

    return [Job(*pair, request, options.overwrite, options.dry_run, command(pair[0])) for pair in pairs]


def _check_names(jobs: list[Job]) -> None:
    """A misspelt name would leave its dataset with another's bound, so each must be in one of the inputs at least."""
    request = jobs[0].request
    absent: dict[str, str] | None = None
    if request.wanted == ["/"] and all(rule.name is None for rule in [*request.bounds, *request.chunks]):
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
    with open_tree(job.source) as tree:
        names = {f"dataset or group {name!r}": name for name in request.wanted if tree.find(name) is None}
        rules = (rule for rule in [*request.bounds, *request.chunks] if not is_in(tree, rule))
        names |= {f"dataset that matches {rule.text}": rule.name or "" for rule in rules}
        return {what: tree.hint(name) for what, name in names.items()}


def _run_many(jobs: list[Job], options: argparse.Namespace) -> int:
    if not options.dry_run:
        os.makedirs(options.out_dir, exist_ok=True)
    reports, sizes = [], [_size_of(job.source) for job in jobs]
    with progress("repacking", sum(sizes)) as bar:
        done = 0
        for job, size in zip(jobs, sizes, strict=True):
            report: Report = {"input": job.source, "output": job.target, "error": None}
            try:
                if is_done(job):
                    report |= {"result": "skipped", "input_bytes": size, "output_bytes": _size_of(job.target)}
                else:
                    report |= {"result": "planned" if job.is_dry_run else "written", **repack_file(job, bar.update)}
            except FAILURES as error:
                report |= {"result": "failed", "error": cause_of(error)}
            with bar.external_write_mode():
                print_file(report, options)
            reports.append(report if options.json else {key: report[key] for key in report.keys() - {"datasets"}})
            done += size
            bar.update(max(0, done - bar.n))

    good = [report for report in reports if not report["error"]]
    totals = {key: sum(report[key] for report in good) for key in ("input_bytes", "output_bytes")}
    if options.json:
        print_json({"files": reports, **totals})
    else:
        counts = collections.Counter(report["result"] for report in reports)
        outcome = ", ".join(f"{count} {result}" for result, count in counts.items())
        print(f"Files: {outcome}. In all: {sizes_text(totals, options.dry_run)}")
    return 0 if len(good) == len(reports) else 2


def _size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0
