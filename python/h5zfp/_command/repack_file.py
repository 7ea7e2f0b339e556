"""Repacks one file: IN is only read, and OUT appears whole and checked or not at all."""

import contextlib
import dataclasses
import filecmp
import functools
import itertools
import os
import shutil
import stat
import tempfile

from .._advice.stand_ins import has_stand_ins
from . import receipt
from .check import Checked
from .copy import write_copy
from .inputs import DRAFT_PREFIX
from .isolation import isolated
from .notes import add_notes
from .output import FAILURES, cause_of
from .plan import Plan, plan_for
from .report import GROWS, Report, report_on
from .request import Job
from .tree import Tree, has_datasets, open_tree
from .values import Progress
from .verify import verify

# Samples, and slabs that share a chunk of the source, find it decoded here.
_CACHE_BYTES = 32 << 20


def repack_file(job: Job, advance: Progress) -> Report:
    """`advance` is told the bytes of the source as they are done."""
    _check_target(job)
    if job.is_dry_run:
        with tempfile.TemporaryDirectory(prefix="h5zfp-") as scratch:
            return isolated(lambda _: _foresee(job, scratch), advance)
    target = os.path.realpath(job.target)
    with _folder_beside(target, job.target) as folder:
        draft = os.path.join(folder, "unchecked.h5")
        report = isolated(functools.partial(_write_draft, job, draft), advance)
        # Whoever deletes IN next must not lose OUT to a power cut.
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        _restrict_like(job.source, draft)
        _check_target(job)
        os.replace(draft, target)
    return report | {"output_bytes": os.path.getsize(target)}


def is_done(job: Job) -> bool:
    """Whether an earlier run has written OUT. Raises an error if OUT is there, and nothing proves that."""
    if job.overwrite or not os.path.lexists(job.target):
        return False
    _check_target(dataclasses.replace(job, overwrite=True))
    if doubt := isolated(lambda _: receipt.doubt_about(job)):
        raise ValueError(f"{job.target} exists, and {doubt}; --overwrite replaces it")
    return True


def _restrict_like(source: str, copy: str) -> None:
    """Nobody else may do more with a copy than with its source. Its owner may run it if they could run that."""
    old, new = (stat.S_IMODE(os.stat(path).st_mode) for path in (source, copy))
    if (mode := new & (old | stat.S_IRWXU) | old & stat.S_IXUSR) != new:
        # Some file systems have no permissions.
        with contextlib.suppress(OSError):
            os.chmod(copy, mode)


def _is_bystander(job: Job) -> bool:
    """Whether it is a file of another kind that lies in a folder, such as a README. Those are copied."""
    return job.folder is not None and not has_datasets(job.source)


def _foresee(job: Job, scratch: str) -> Report:
    if _is_bystander(job):
        return dict.fromkeys(["input_bytes", "output_bytes"], os.path.getsize(job.source))
    with open_tree(job.source, _CACHE_BYTES, scratch=scratch) as source:
        plan = plan_for(source, job.request)
        sizes = {name: change.expected_bytes for name, change in plan.changes.items()}
        report = report_on(job, source, plan, sizes, {}, [])
        _leave_if_grown(source, plan, report["output_bytes"])
        return report if plan.changes else report_on(job, source, plan, {}, {}, [])


def _write_draft(job: Job, draft: str, advance: Progress) -> Report:
    if _is_bystander(job):
        _duplicate(job.source, draft)
        return {"input_bytes": os.path.getsize(draft)}
    with open_tree(job.source, _CACHE_BYTES, scratch=os.path.dirname(draft)) as source:
        _check_not_linked(job, source)
        origin = receipt.origin_of(source, job.request) if job.is_resumable else None
        plan, checked = plan_for(source, job.request), {}
        if plan.changes:
            add_notes(source, plan, job.command)
            # Writing takes out of the plan each dataset that comes out larger.
            checked = write_copy(source, plan, draft, advance)
            _leave_if_grown(source, plan, os.path.getsize(draft) + receipt.SIZE * job.is_resumable)
        if not plan.changes:
            _duplicate(job.source, draft)
            return report_on(job, source, plan, {}, dict.fromkeys(source.datasets, Checked(0.0)), [])
        if origin:
            receipt.append(draft, origin)
        return _verified(job, source, plan, draft, checked, advance)


def _leave_if_grown(source: Tree, plan: Plan, size: int) -> None:
    """Empties the plan of a copy that would be larger. A dataset's name overrides that, but not in a classic file."""
    may_grow = any(not change.storage or change.most_bytes is None for change in plan.changes.values())
    if size > os.path.getsize(source.path) and (source.is_classic or not may_grow):
        for name in list(plan.changes):
            plan.leave(name, GROWS)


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
        return tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=os.path.dirname(target))
    except OSError as error:
        raise OSError(f"cannot write {name} in {os.path.dirname(target)}: {error.strerror}") from None


def _duplicate(source: str, draft: str) -> None:
    shutil.copyfile(source, draft)
    if not filecmp.cmp(source, draft, shallow=False):
        raise ValueError("nothing was written, since the copy failed its check: its bytes differ")


def _verified(job: Job, source: Tree, plan: Plan, draft: str, checked: dict[str, Checked], advance: Progress) -> Report:
    try:
        with open_tree(draft) as result:
            found = verify(source, result, plan, checked, advance)
            sizes = {name: result[name].id.get_storage_size() for name in plan.changes}
            with_stand_ins = [name for name in plan.changes if has_stand_ins(result[name])]
    except FAILURES as error:
        raise ValueError(f"nothing was written, since the copy failed its check: {cause_of(error)}") from error
    return report_on(job, source, plan, sizes, found, with_stand_ins)
