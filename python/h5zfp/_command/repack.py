"""Copy a file with ZFP compression, or without it, and check the copy.

This runs h5repack, then checks that every dataset, link and attribute arrived, that the chosen datasets are compressed,
and that their errors are within the bound. OUT appears only after that, and IN is never written.

By default it compresses the float32 and float64 datasets of 8 KiB or more that are not coordinates. A dataset that
--dataset names may also be small, a coordinate, or of 32- or 64-bit integers. Each gets chunks that suit ZFP, loses its
other filters but for a checksum, and keeps exactly the cells that hold its _FillValue or missing_value.

examples:
  h5zfp repack in.h5 out.h5 --accuracy 1e-3
  h5zfp repack in.nc out.nc --rate 8 --dataset sst --dataset /ocean
  h5zfp repack out.h5 plain.h5 --decompress
"""

import argparse
import os
import sys
import tempfile
from typing import Any

from . import h5repack
from .modes import add_mode_options, mode_given
from .output import FAILURES, add_json_option, cause_of, number_text, print_json, print_table, printable, size_text
from .plan import Plan, make_plan
from .tree import Tree, add_dataset_option, open_tree
from .values import bytes_of
from .verify import range_warnings, verify


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="an HDF5 or netCDF-4 file")
    parser.add_argument("target", metavar="OUT", help="the file to write")
    add_mode_options(parser).add_argument("--decompress", action="store_true", help="take ZFP off")
    add_dataset_option(parser, "change")
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")
    add_json_option(parser)


def run(options: argparse.Namespace) -> int:
    if options.decompress and options.missing is not None:
        raise ValueError("--missing has no use with --decompress")
    target = os.path.realpath(options.target)
    with open_tree(options.source) as source:
        _check_target(options)
        plan = make_plan(source, options.dataset or ["/"], mode_given(options), options.missing)
        program = h5repack.find()
        with _folder_beside(target, options.target) as folder:
            draft = os.path.join(folder, "unchecked.h5")
            said = h5repack.repack(program, source, plan, draft)
            reports, warnings = _checked(source, draft, plan, said)
            # Whoever deletes IN next must not lose OUT to a power cut.
            with open(draft, "rb") as file:
                os.fsync(file.fileno())
            _check_target(options)
            os.replace(draft, target)

    for line in [*said, *(f"h5zfp: warning: {warning}" for warning in warnings)]:
        print(printable(line), file=sys.stderr)
    sizes = {"input_bytes": os.path.getsize(options.source), "output_bytes": os.path.getsize(target)}
    if options.json:
        print_json({"datasets": reports, **sizes})
    else:
        print_table([["dataset", "result", "ratio", "max error"], *map(_row, reports)])
        before, after = map(size_text, sizes.values())
        print(printable(f"Wrote and checked {options.target}: {after}, from {before}"))
    return 0


def _check_target(options: argparse.Namespace) -> None:
    target = os.path.realpath(options.target)
    if os.path.isdir(target) or options.target.endswith(os.sep):
        raise ValueError(f"{options.target or '.'} is a folder; name the file to write")
    if not os.path.lexists(target):
        return
    if not os.path.isfile(target):
        raise ValueError(f"{options.target} exists, and is not a plain file")
    if os.path.samefile(options.source, target):
        raise ValueError(f"{options.target} is the input, {options.source}; write to another file")
    if not options.overwrite:
        raise ValueError(f"{options.target} exists; --overwrite replaces it")


def _folder_beside(target: str, name: str) -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix=".h5zfp-", dir=os.path.dirname(target))
    except OSError as error:
        raise OSError(f"cannot write {name} in {os.path.dirname(target)}: {error.strerror}") from None


def _checked(source: Tree, draft: str, plan: Plan, said: list[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """A report on each dataset, and any warnings."""
    try:
        with open_tree(draft) as result:
            errors = verify(source, result, plan)
            warnings = range_warnings(source, result, errors)
            stored = {name: result[name].id.get_storage_size() for name in errors}
    except FAILURES as error:
        complaints = h5repack.complaints(said)
        told = f" (h5repack said: {'; '.join(complaints)})" if complaints else ""
        raise ValueError(f"nothing was written, since the copy failed its check: {cause_of(error)}{told}") from error

    def report(name: str) -> dict[str, Any]:
        change = plan.changes.get(name)
        return {
            "name": name,
            "result": "copied" if change is None else "compressed" if change.compression else "decompressed",
            "reason": plan.reasons.get(name),
            "ratio": bytes_of(source[name]) / stored[name] if stored[name] else None,
            "max_error": errors[name],
        }

    return [report(name) for name in errors], warnings


def _row(report: dict[str, Any]) -> list[str]:
    if report["reason"]:
        return [report["name"], f"copied: {report['reason']}"]
    return [report["name"], report["result"], number_text(report["ratio"]), number_text(report["max_error"])]
