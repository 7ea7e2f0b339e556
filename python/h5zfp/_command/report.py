"""What `repack` says about a file, as plain values and as text."""

import argparse
import collections
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._advice.bounds import axes_of
from .._advice.chunk_shapes import shape_text
from .._advice.storage import Storage, without_options
from .check import Checked
from .output import number_text, print_table, printable, size_text, some_of
from .plan import Change, Plan
from .request import Job
from .tree import Tree, is_bare_dimension
from .values import bytes_of, lies_elsewhere

Report = dict[str, Any]

GROWS = "the file would grow"


def report_on(
    job: Job, source: Tree, plan: Plan, sizes: dict[str, int], found: dict[str, Checked], with_stand_ins: list[str]
) -> Report:
    """`sizes` has what each changed dataset takes, or is expected to."""
    names = [name for name in source.datasets if name in plan.changes or not is_bare_dimension(source[name])]
    datasets = [_dataset_report(name, source, plan, sizes.get(name), found.get(name)) for name in names]
    for one in datasets:
        one["stand_ins"] = one["name"] in with_stand_ins
    # A classic file's copy starts out as large as its conversion.
    size = source.file.id.get_filesize() if source.is_classic and plan.changes else os.path.getsize(job.source)
    return {
        "datasets": datasets,
        "input_bytes": os.path.getsize(job.source),
        "output_bytes": size + sum(one["output_bytes"] - one["input_bytes"] for one in datasets),
        "warnings": list(_warnings(job, source, datasets)),
        "notes": list(_notes(job, plan)),
    }


def _dataset_report(name: str, source: Tree, plan: Plan, size: int | None, checked: Checked | None) -> Report:
    dataset, change = source[name], plan.changes.get(name)
    before = 0 if lies_elsewhere(dataset) else dataset.id.get_storage_size()
    before, chunks = (bytes_of(dataset), None) if source.is_classic else (before, dataset.chunks)
    after = before if size is None else size
    storage = change.storage if change else None
    return {
        "name": name,
        "result": "copied" if change is None else "compressed" if storage else "decompressed",
        "reason": plan.reasons.get(name),
        "mode": _mode_of(change, storage) if change and storage else None,
        "method": storage.method if storage else None,
        "slices": _slices_of(storage) if storage else None,
        "chunks": change.chunks if change else chunks,
        "input_bytes": before,
        "output_bytes": after,
        "ratio": before / after if after else None,
        "max_error": checked.max_error if checked else None,
    }


def _mode_of(change: Change, storage: Storage) -> dict[str, Any]:
    """The mode with its largest bound, and those of the user's options that hold."""
    config = storage.compression.get_config()
    options = {option: True for option in ("tight", "keep_sign") if change.mode.get(option) and config.get(option)}
    if storage.bounds is None:
        return without_options(change.mode) | options
    return {"accuracy": float(storage.bounds.max())} | options if storage.is_lossy else {"reversible": True}


def _slices_of(storage: Storage) -> dict[str, Any] | None:
    if storage.bounds is None or storage.bounds.size == 1:
        return None
    finest, exact = storage.bounds[storage.bounds > 0].min(), (storage.bounds == 0).sum()
    return {"axes": axes_of(storage.bounds), "count": storage.bounds.size, "finest": float(finest), "exact": int(exact)}


def _notes(job: Job, plan: Plan) -> Iterator[str]:
    for option, is_on, text in [("tight", True, "--tight"), ("quantize", False, "--no-quantize")]:
        asked = {name: change.storage for name, change in plan.changes.items() if change.mode.get(option) is is_on}
        if names := [name for name, storage in asked.items() if storage and storage.method == "quantized"]:
            cause = "would not keep their missing cells, signs or slices in less space"
            yield f"plain accuracy is used for {some_of(names)}, since {text} {cause}"
    if GROWS in plan.reasons.values():
        yield f"{GROWS}, so it is copied as it is"
    elif not plan.changes:
        verb = "compress" if job.request.bounds else "decompress"
        yield f"there is nothing to {verb}, so the file is copied as it is"


def stand_ins_note(names: list[str]) -> str:
    return f"some cells of {some_of(names)} are kept exactly; a stock H5Z-ZFP sees stand-ins there"


def _warnings(job: Job, source: Tree, datasets: list[Report]) -> Iterator[str]:
    compressed = [one for one in datasets if one["mode"]]
    for one in compressed:
        if one["output_bytes"] > one["input_bytes"]:
            yield f"{one['name']}: it is larger with ZFP, and is compressed only because it is named"
    for rule in job.request.chunks:
        if all(len(one["chunks"]) != len(rule.value) for one in compressed):
            yield f"{rule.text} has the rank of no dataset that is compressed"
    if files := [file for file in source.linked_files() if _is_left_behind(file, job)]:
        yield f"the links to {some_of(files)} are relative, so {job.target} needs those files beside it"


def _is_left_behind(linked: str, job: Job) -> bool:
    """A link within a folder that is copied whole leads to the copy of its file."""
    old, new = (os.path.dirname(os.path.realpath(path)) for path in (job.source, job.target))
    if os.path.isabs(linked) or old == new:
        return False
    return job.folder is None or not Path(os.path.realpath(os.path.join(old, linked))).is_relative_to(job.folder)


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
        print(printable(f"{source}: skipped, since {report['output']} is its copy"), flush=True)
    elif "datasets" not in report:
        print(printable(f"{source}: {'copy' if options.dry_run else 'copied'}, since it holds no datasets"), flush=True)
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
        mode = _mode_text(one) if one["mode"] else "-"
        result = one["result"].removesuffix("ed") if is_dry_run else one["result"]
        rows.append([one["name"], result, mode, shape_text(one["chunks"]), number_text(one["ratio"]), last])
    print_table(rows)


def _mode_text(one: Report) -> str:
    mode, slices = one["mode"], one["slices"]
    values = without_options(mode)
    if "minbits" in values:
        words = ["expert", *map(str, values.values())]
    elif slices:
        finest, coarsest = (0 if slices["exact"] else slices["finest"]), mode["accuracy"]
        words = [f"accuracy {number_text(finest)} to {number_text(coarsest)} in {slices['count']} slices"]
    else:
        words = [key if value is True else f"{key} {number_text(value)}" for key, value in values.items()]
        words += ["quantized"] * (one["method"] == "quantized")
    return " ".join([*words, *(option.replace("_", "-") for option in mode if option not in values)])
