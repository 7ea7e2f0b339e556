"""Measure how far the datasets of one file are from those of another.

An error is B's value less A's. PSNR is 20 log10(range of A / RMSE). Cells that hold NaN, an infinity, or a fill or
missing value are left out of the errors; one that is missing on one side only is counted as mismatched. Datasets that
do not hold numbers are equal or not. Attributes are not compared.

examples:
  h5zfp compare in.h5 out.h5
  h5zfp compare in.h5 out.h5 --tolerance 1e-3
  h5zfp compare in.h5 out.h5 --dataset sst --plot sst.png
"""

import argparse
from typing import Any

import h5py

from . import plot
from .modes import number
from .output import add_json_option, naming, number_text, print_json, print_table, progress
from .tree import Tree, add_dataset_option, open_tree
from .values import Numbers, Progress, are_identical, bytes_of, check_filters, is_numeric

_MEASURES = {"max_error": "max error", "rmse": "RMSE", "bias": "bias", "psnr": "PSNR (dB)"}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("original", metavar="A", help="the original")
    parser.add_argument("copy", metavar="B", help="the file to measure against it")
    add_dataset_option(parser, "compare")
    purpose = "exit with 1 if an error is larger, a cell is mismatched, or a dataset is absent or unlike"
    parser.add_argument("--tolerance", type=_tolerance, metavar="ERROR", help=purpose)
    purpose = "draw a slice, its error and a histogram for the dataset with the lowest PSNR, as PNG, PDF or SVG"
    parser.add_argument("--plot", metavar="PICTURE", help=purpose)
    add_json_option(parser)


def _tolerance(text: str) -> float:
    if not number(text) >= 0:
        raise argparse.ArgumentTypeError(f"give a number that is 0 or more, not {text}")
    return float(text)


def run(options: argparse.Namespace) -> int:
    with open_tree(options.original) as original, open_tree(options.copy) as copy:
        if options.plot is not None:
            plot.check(options.plot, [options.original, options.copy])
        wanted = options.dataset or ["/"]
        names = list(original.select(wanted))
        with progress("comparing", sum(bytes_of(original[name]) for name in names)) as bar:
            reports = [_compare(name, original, copy, bar.update) for name in names]
        in_copy = copy.select([name for name in wanted if copy.find(name) is not None])
        added = [name for name in in_copy if not isinstance(original.find(name), h5py.Dataset)]
        reports += [_report(name, problem=f"not in {original.path}") for name in added]

        failed = [] if options.tolerance is None else [one for one in reports if _fails(one, options.tolerance)]
        if options.json:
            passed = None if options.tolerance is None else not failed
            print_json({"datasets": reports, "within_tolerance": passed})
        else:
            _print(reports, failed, options.tolerance)
        if options.plot is not None:
            worst = _worst(reports)
            plot.draw(Numbers(original[worst["name"]], copy[worst["name"]]), worst, options.plot)
    return 1 if failed else 0


def _report(name: str, **found: Any) -> dict[str, Any]:
    return {"name": name, **dict.fromkeys(["cells", *_MEASURES, "mismatched", "problem"]), **found}


def _compare(name: str, original: Tree, copy: Tree, advance: Progress) -> dict[str, Any]:
    first, second = original[name], copy.find(name)
    if not isinstance(second, h5py.Dataset):
        return _report(name, problem=f"not in {copy.path}")
    if first.shape != second.shape:
        return _report(name, problem=f"the shapes differ: {first.shape} and {second.shape}")
    with naming(name):
        check_filters(first)
        check_filters(second)
        if is_numeric(first) and is_numeric(second):
            return _report(name, **Numbers(first, second).measure(advance))
        is_equal = are_identical(first, second, (original, copy), advance)
    return _report(name, problem=None if is_equal else "the values or their types differ")


def _fails(report: dict[str, Any], tolerance: float) -> bool:
    return bool(report["problem"] or report["mismatched"] or (report["max_error"] or 0) > tolerance)


def _worst(reports: list[dict[str, Any]]) -> dict[str, Any]:
    measured = [report for report in reports if report["cells"]]
    if not measured:
        raise ValueError("there is nothing to plot: no dataset has numbers in both files")
    return min(measured, key=lambda one: (not one["max_error"], one["psnr"] is None, one["psnr"], -one["cells"]))


def _print(reports: list[dict[str, Any]], failed: list[dict[str, Any]], tolerance: float | None) -> None:
    rows = [["dataset", *_MEASURES.values(), "mismatched"]]
    for report in reports:
        if report["cells"] is None:
            rows.append([report["name"], report["problem"] or "equal"])
        else:
            rows.append([report["name"], *(number_text(report[key]) for key in _MEASURES), str(report["mismatched"])])
    print_table(rows)
    if failed:
        print_table([[f"Not within {tolerance}: {', '.join(report['name'] for report in failed)}"]])
    elif tolerance is not None:
        print(f"All within {tolerance}")
