"""Repacks one file: IN is only read, and OUT appears whole and checked or not at all."""

import contextlib
import dataclasses
import filecmp
import functools
import itertools
import os
import shutil
import tempfile
from typing import Any

from .._access.header import mode_of
from .._access.stored import has_trailers
from .copy import write_copy
from .history import add_notes
from .isolation import isolated
from .output import FAILURES, cause_of
from .plan import Job, Plan, plan_for
from .recode import Checked
from .report import Report, report_on
from .tree import Tree, open_tree
from .values import Progress
from .verify import verify

# Samples, and slabs that share a chunk of the source, find it decoded here.
_CACHE_BYTES = 32 << 20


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
        sizes = {name: change.expected_bytes for name, change in plan.changes.items()}
        return report_on(job, source, plan, sizes, {}, [])


def _write_draft(job: Job, draft: str, advance: Progress) -> Report:
    with open_tree(job.source, _CACHE_BYTES) as source:
        _check_not_linked(job, source)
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


def _check_not_linked(job: Job, source: Tree) -> None:
    """Replacing a file that IN leads to would lose values of IN."""
    if not os.path.exists(job.target):
        return
    # HDF5 looks for a relative name beside the file, and in the working folder.
    folders = os.path.dirname(job.source), os.path.dirname(os.path.realpath(job.source)), ""
    for folder, name in itertools.product(folders, source.linked_files() + source.raw_files()):
        path = os.path.join(folder, name)
        if os.path.exists(path) and os.path.samefile(path, job.target):
            raise ValueError(f"{job.target} holds values of the input, {job.source}; write to another file")


def _folder_beside(target: str, name: str) -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix=".h5zfp-", dir=os.path.dirname(target))
    except OSError as error:
        raise OSError(f"cannot write {name} in {os.path.dirname(target)}: {error.strerror}") from None


def _duplicate(job: Job, source: Tree, plan: Plan, draft: str) -> Report:
    shutil.copyfile(job.source, draft)
    if not filecmp.cmp(job.source, draft, shallow=False):
        raise ValueError("nothing was written, since the copy failed its check: its bytes differ")
    return report_on(job, source, plan, {}, dict.fromkeys(source.datasets, Checked(0.0)), [])


def _verified(job: Job, source: Tree, plan: Plan, draft: str, checked: dict[str, Checked], advance: Progress) -> Report:
    try:
        with open_tree(draft) as result:
            found = verify(source, result, plan, checked, advance)
            sizes = {name: result[name].id.get_storage_size() for name in plan.changes}
            with_trailers = [name for name in plan.changes if _has_trailers(result[name])]
    except FAILURES as error:
        raise ValueError(f"nothing was written, since the copy failed its check: {cause_of(error)}") from error
    return report_on(job, source, plan, sizes, found, with_trailers)


def _has_trailers(dataset: Any) -> bool:
    return mode_of(dataset)[0] not in (None, "reversible") and bool(has_trailers(dataset, lambda _: None))
