"""Repacks one file: IN is only read, and OUT appears whole and checked or not at all."""

import contextlib
import dataclasses
import filecmp
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

from .._header import mode_of
from .._stored import has_trailers
from .copy import write_copy
from .history import add_notes
from .isolation import isolated
from .output import FAILURES, cause_of, some_of
from .plan import Plan, Request, lies_elsewhere, plan_for
from .recode import Checked
from .tree import Tree, open_tree, text
from .values import Progress
from .verify import verify

Report = dict[str, Any]

# Samples, and slabs that share a chunk of the source, find it decoded here.
_CACHE_BYTES = 32 << 20


@dataclasses.dataclass(frozen=True)
class Job:
    source: str
    target: str
    request: Request
    overwrite: bool
    is_dry_run: bool
    command: list[str] | None
    """What to record as history, if anything."""


def repack_file(job: Job, advance: Progress) -> Report:
    """`advance` is told the bytes of the source as they are done."""
    _check_target(job)
    if job.is_dry_run:
        return isolated(lambda _: _foresee(job), advance)
    target = os.path.realpath(job.target)
    with _folder_beside(target, job.target) as folder:
        draft = os.path.join(folder, "unchecked.h5")
        report = isolated(functools.partial(_write_draft, job, draft), advance)
        _check_target(job)
        os.replace(draft, target)
    return report | {"output_bytes": os.path.getsize(target)}


def _foresee(job: Job) -> Report:
    with open_tree(job.source, _CACHE_BYTES) as source:
        plan = plan_for(source, job.request)
        return _report(
            job, source, plan, {name: change.expected_bytes for name, change in plan.changes.items()}, {}, []
        )


def _write_draft(job: Job, draft: str, advance: Progress) -> Report:
    with open_tree(job.source, _CACHE_BYTES) as source:
        plan = plan_for(source, job.request)
        if job.command and plan.changes:
            add_notes(source, plan, job.command)
        checked = write_copy(source, plan, draft, advance) if plan.changes else {}
        # Writing takes out of the plan each dataset that comes out larger.
        if plan.changes:
            report = _verified(job, source, plan, draft, checked, advance)
        else:
            report = _duplicate(job, source, plan, draft)
    # Whoever deletes IN next must not lose OUT to a power cut.
    with open(draft, "rb") as file:
        os.fsync(file.fileno())
    return report


def is_done(job: Job) -> bool:
    """Whether an earlier run has written OUT. Raises an error if OUT is there, and cannot be that."""
    if job.overwrite or not os.path.lexists(job.target):
        return False
    _check_target(dataclasses.replace(job, overwrite=True))
    if os.path.getmtime(job.target) < os.path.getmtime(job.source):
        raise ValueError(f"{job.target} exists, and is older than the input; --overwrite replaces it")
    if not isolated(lambda _: _has_same_links(job)):
        raise ValueError(f"{job.target} exists, and is not a copy of the input; --overwrite replaces it")
    return True


def _has_same_links(job: Job) -> bool:
    with open_tree(job.source) as source, contextlib.suppress(*FAILURES), open_tree(job.target) as earlier:
        return earlier.links == source.links
    return False


def _check_target(job: Job) -> None:
    target = os.path.realpath(job.target)
    if os.path.isdir(target) or job.target.endswith(os.sep):
        raise ValueError(f"{job.target or '.'} is a folder; name the file to write, or give --out-dir")
    if not os.path.lexists(target):
        return
    if not os.path.isfile(target):
        raise ValueError(f"{job.target} exists, and is not a plain file")
    if os.path.samefile(job.source, target):
        raise ValueError(f"{job.target} is the input, {job.source}; write to another file")
    if not (job.overwrite or job.is_dry_run):
        raise ValueError(f"{job.target} exists; --overwrite replaces it")


def _folder_beside(target: str, name: str) -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix=".h5zfp-", dir=os.path.dirname(target))
    except OSError as error:
        raise OSError(f"cannot write {name} in {os.path.dirname(target)}: {error.strerror}") from None


def _duplicate(job: Job, source: Tree, plan: Plan, draft: str) -> Report:
    shutil.copyfile(job.source, draft)
    if not filecmp.cmp(job.source, draft, shallow=False):
        raise ValueError("nothing was written, since the copy failed its check: its bytes differ")
    return _report(job, source, plan, {}, dict.fromkeys(source.datasets, Checked(0.0)), [])


def _verified(job: Job, source: Tree, plan: Plan, draft: str, checked: dict[str, Checked], advance: Progress) -> Report:
    try:
        with open_tree(draft) as result:
            found = verify(source, result, plan, checked, advance)
            sizes = {name: result[name].id.get_storage_size() for name in plan.changes}
            with_trailers = [name for name in plan.changes if _has_trailers(result[name])]
    except FAILURES as error:
        raise ValueError(f"nothing was written, since the copy failed its check: {cause_of(error)}") from error
    return _report(job, source, plan, sizes, found, with_trailers)


def _has_trailers(dataset: Any) -> bool:
    return mode_of(dataset)[0] not in (None, "reversible") and bool(has_trailers(dataset, lambda _: None))


def _report(
    job: Job, source: Tree, plan: Plan, sizes: dict[str, int], found: dict[str, Checked], with_trailers: list[str]
) -> Report:
    """`sizes` has what each changed dataset takes, or is expected to."""
    datasets = [_dataset_report(name, source, plan, sizes.get(name), found.get(name)) for name in source.datasets]
    notes = []
    if with_trailers:
        notes.append(f"some cells of {some_of(with_trailers)} are kept exactly; a stock H5Z-ZFP sees stand-ins there")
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
    if len(folders) > 1 and (files := _relative_files(source)):
        yield f"the links to {some_of(files)} are relative, so {job.target} needs those files beside it"


def _relative_files(source: Tree) -> list[str]:
    """The files that HDF5 looks for beside this one: those of external links and of virtual datasets."""
    files = [text(target[0]) for kind, target in source.links.values() if kind == "link" and isinstance(target, tuple)]
    for creation in (source[name].id.get_create_plist() for name in source.datasets if source[name].is_virtual):
        files += map(creation.get_virtual_filename, range(creation.get_virtual_count()))
    return [file for file in dict.fromkeys(files) if file != "." and not os.path.isabs(file)]
