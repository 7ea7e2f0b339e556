"""What `repack` says about a file, as plain values and as text."""

import argparse
import collections
import os
import sys
from collections.abc import Iterator
from typing import Any

from .._advice.chunk_shapes import shape_text
from .._advice.policy import without_options
from .output import number_text, print_table, printable, size_text, some_of
from .plan import Job, Plan, lies_elsewhere
from .recode import Checked
from .tree import Tree

Report = dict[str, Any]


def report_on(
    job: Job, source: Tree, plan: Plan, sizes: dict[str, int], found: dict[str, Checked], with_trailers: list[str]
) -> Report:
    """`sizes` has what each changed dataset takes, or is expected to."""
    datasets = [_dataset_report(name, source, plan, sizes.get(name), found.get(name)) for name in source.datasets]
    notes = []
    if with_trailers:
        notes.append(f"some cells of {some_of(with_trailers)} are kept exactly; a stock H5Z-ZFP sees stand-ins there")
    if plain := [name for name, change in plan.changes.items() if change.lacks_room]:
        notes.append(f"plain accuracy is used for {some_of(plain)}, whose missing values leave no room for --tight")
    if not plan.changes:
        verb = "compress" if job.request.bounds else "decompress"
        notes.append(f"there is nothing to {verb}, so the file is copied as it is")
    size = os.path.getsize(job.source)
    return {
        "datasets": datasets,
        "input_bytes": size,
        "output_bytes": size + sum(one["output_bytes"] - one["input_bytes"] for one in datasets),
        "warnings": list(_warnings(job, source, datasets, found)),
        "notes": notes,
    }


def _dataset_report(name: str, source: Tree, plan: Plan, size: int | None, checked: Checked | None) -> Report:
    dataset, change = source[name], plan.changes.get(name)
    before = 0 if lies_elsewhere(dataset) else dataset.id.get_storage_size()
    after = before if size is None else size
    config = change.compression.get_config() if change and change.compression else {}
    return {
        "name": name,
        "result": "copied" if change is None else "compressed" if change.compression else "decompressed",
        "reason": plan.reasons.get(name),
        "mode": {key: value for key, value in config.items() if key != "missing"} or None,
        "chunks": change.chunks if change else dataset.chunks,
        "input_bytes": before,
        "output_bytes": after,
        "ratio": before / after if after else None,
        "max_error": checked.max_error if checked else None,
    }


def _warnings(job: Job, source: Tree, datasets: list[Report], found: dict[str, Checked]) -> Iterator[str]:
    for name, checked in found.items():
        if count := checked.newly_invalid:
            yield f"{name}: {count} cells have left its valid range, and some readers will take them as missing"
    compressed = [one for one in datasets if one["mode"]]
    for one in compressed:
        if one["output_bytes"] > one["input_bytes"]:
            yield f"{one['name']}: it is larger with ZFP, and is compressed only because it is named"
    for rule in job.request.chunks:
        if all(len(one["chunks"]) != len(rule.value) for one in compressed):
            yield f"{rule.text} has the rank of no dataset that is compressed"
    folders = {os.path.dirname(os.path.realpath(path)) for path in (job.source, job.target)}
    if len(folders) > 1 and (files := [file for file in source.linked_files() if not os.path.isabs(file)]):
        yield f"the links to {some_of(files)} are relative, so {job.target} needs those files beside it"


def print_file(report: Report, options: argparse.Namespace) -> None:
    """One input's part of the report on many."""
    source = report["input"]
    print_remarks(report, f"{source}: ")
    if error := report["error"]:
        subject = "" if error.startswith((f"{source}:", f"{source} ")) else f"{source}: "
        print(printable(f"h5zfp: {subject}{error}"), file=sys.stderr)
    elif options.json:
        return
    elif report["result"] == "skipped":
        print(printable(f"{source}: skipped, since {report['output']} exists"), flush=True)
    elif options.dry_run:
        print(printable(f"{source}: {sizes_text(report, True)}"))
        print_datasets(report, True)
    else:
        print(printable(f"{source}: {sizes_text(report, False)}"))
        left = collections.defaultdict(list)
        for one in report["datasets"]:
            left[one["reason"]].append(one["name"])
        for reason in filter(None, left):
            print(printable(f"  copied {some_of(left[reason])}: {reason}"))
        sys.stdout.flush()


def print_remarks(report: Report, prefix: str) -> None:
    for kind in ("warning", "note"):
        for remark in report.get(f"{kind}s", []):
            print(printable(f"h5zfp: {kind}: {prefix}{remark}"), file=sys.stderr)


def sizes_text(report: Report, is_expected: bool) -> str:
    return f"{'about ' * is_expected}{size_text(report['output_bytes'])}, from {size_text(report['input_bytes'])}"


def print_datasets(report: Report, is_dry_run: bool) -> None:
    rows = [["dataset", "result", "mode", "chunks", "ratio", "expected size" if is_dry_run else "max error"]]
    for one in report["datasets"]:
        if one["reason"]:
            rows.append([one["name"], f"{'copy' if is_dry_run else 'copied'}: {one['reason']}"])
            continue
        last = size_text(one["output_bytes"]) if is_dry_run else number_text(one["max_error"])
        mode = _mode_text(one["mode"] or {})
        result = one["result"].removesuffix("ed") if is_dry_run else one["result"]
        rows.append([one["name"], result, mode, shape_text(one["chunks"]), number_text(one["ratio"]), last])
    print_table(rows)


def _mode_text(mode: dict[str, float]) -> str:
    values = without_options(mode)
    if "minbits" in values:
        words = ["expert", *map(str, values.values())]
    else:
        words = [key if value is True else f"{key} {number_text(value)}" for key, value in values.items()]
    return " ".join([*words, *(option.replace("_", "-") for option in mode if option not in values)]) or "-"
