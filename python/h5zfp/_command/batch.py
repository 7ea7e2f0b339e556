"""Repacks many files. One that fails does not stop the rest."""

import argparse
import collections
import os

from .inputs import Inputs
from .output import FAILURES, cause_of, print_json, progress
from .repack_file import is_done, repack_file
from .report import Report, print_file, print_remarks, sizes_text, stand_ins_note
from .request import Job
from .values import Progress


def run_many(jobs: list[Job], inputs: Inputs, options: argparse.Namespace) -> int:
    if not options.dry_run:
        _make_tree(inputs)
    with_stand_ins: dict[str, bool] = {}
    reports, sizes = [], [_size_of(job.source) for job in jobs]
    with progress("repacking", sum(sizes)) as bar:
        done = 0
        for job, size in zip(jobs, sizes, strict=True):
            report = _run(job, bar.update)
            with bar.external_write_mode():
                print_file(report, options)
            with_stand_ins |= {one["name"]: True for one in report.get("datasets", []) if one["stand_ins"]}
            reports.append(report if options.json else {key: report[key] for key in report.keys() - {"datasets"}})
            done += size
            bar.update(max(0, done - bar.n))

    good = [report for report in reports if not report["error"]]
    totals: Report = {key: sum(report[key] for report in good) for key in ("input_bytes", "output_bytes")}
    totals["notes"] = [stand_ins_note(list(with_stand_ins))] if with_stand_ins else []
    print_remarks(totals, "")
    if options.json:
        print_json({"files": reports, **totals})
    else:
        counts = collections.Counter(report["result"] for report in reports)
        outcome = ", ".join(f"{count} {result}" for result, count in counts.items())
        print(f"Files: {outcome or 'none'}. In all: {sizes_text(totals, options.dry_run)}")
    return 0 if len(good) == len(reports) else 2


def _make_tree(inputs: Inputs) -> None:
    for folder, mode in inputs.folders.items():
        os.makedirs(folder, mode, exist_ok=True)
    for link, leads_to in inputs.links.items():
        if os.path.islink(link) and os.readlink(link) == leads_to:
            continue
        if os.path.lexists(link):
            raise ValueError(f"{link} exists, and is not a link to {leads_to} as in the input; delete it first")
        os.symlink(leads_to, link)


def _run(job: Job, advance: Progress) -> Report:
    report: Report = {"input": job.source, "output": job.target, "error": None}
    try:
        if is_done(job):
            sizes = {"input_bytes": _size_of(job.source), "output_bytes": _size_of(job.target)}
            return report | {"result": "skipped", **sizes}
        return report | {"result": "planned" if job.is_dry_run else "written", **repack_file(job, advance)}
    except FAILURES as error:
        return report | {"result": "failed", "error": cause_of(error)}


def _size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0
