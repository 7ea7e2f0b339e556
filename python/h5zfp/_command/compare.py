"""Measure how far the datasets of one file are from those of another.

An error is B's value less A's. PSNR is 20 log10(range of A / RMSE). Cells that hold NaN, an infinity, a fill or missing
value, or one outside the valid range are left out of the errors; one that is missing on one side only is counted as
mismatched. Datasets that do not hold numbers are equal or not. Attributes are not compared.

With a bound, the exit status is 1 if an error is larger, a cell is mismatched, or a dataset is absent or unlike. Bounds
take names and globs, and --relative goes by slice, as in repack.

examples:
  h5zfp compare in.h5 out.h5
  h5zfp compare in.h5 out.h5 --tolerance 1e-3
  h5zfp compare in.h5 out.h5 --relative 1e-3 --tolerance 'wind_*=0.01'
  h5zfp compare in.h5 out.h5 --dataset sst --plot sst.png
"""

import argparse
from typing import Any

import h5py

from . import plot
from .difference import measure
from .filters import check_filters
from .modes import add_bound, add_relative, add_reversible, number
from .output import add_json_option, naming, number_text, print_json, print_table, progress
from .regions import Cover, cover_of
from .rules import Match, Rule, is_in, resolve
from .tree import Tree, add_dataset_option, is_bare_dimension, open_tree
from .values import Numbers, Progress, Trees, are_identical, have_same_fill, is_numeric

_MEASURES = {"max_error": "max error", "rmse": "RMSE", "bias": "bias", "psnr": "PSNR (dB)"}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("original", metavar="A", help="the original")
    parser.add_argument("copy", metavar="B", help="the file to measure against it")
    add_dataset_option(parser, "compare")
    bounds = parser.add_argument_group("bounds (each may be repeated)")
    add_bound(bounds, ["--tolerance", "--accuracy"], _tolerance, "[NAME=]ERROR", "the largest absolute error")
    add_relative(bounds)
    add_reversible(bounds, "a tolerance of 0; --reversible=NAME is for that name alone")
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
        for rule in options.bounds:
            if not is_in(original, rule):
                raise ValueError(f"{original.path} has nothing that matches {rule.text}{original.hint(rule.name)}")
        wanted, bounds = options.dataset or ["/"], resolve(original, options.bounds)
        names = [name for name in original.select(wanted) if not is_bare_dimension(original[name])]
        with progress("comparing", sum(original[name].id.get_storage_size() for name in names)) as bar:
            reports = [_compare(name, original, copy, bounds.get(name), bar.update) for name in names]
        in_copy = copy.select([name for name in wanted if copy.find(name) is not None])
        added = [name for name in in_copy if not isinstance(original.find(name), h5py.Dataset)]
        added = [name for name in added if not is_bare_dimension(copy[name])]
        reports += [_report(name, problem=f"not in {original.path}") for name in added]

        failed = list(filter(_fails, reports)) if options.bounds else []
        warnings = [_sign_warning(report["name"], count) for report in reports if (count := report.pop("crossed", 0))]
        if options.json:
            passed = not failed if options.bounds else None
            print_json({"datasets": reports, "within_tolerance": passed, "warnings": warnings})
        else:
            _print(reports, warnings, failed, options.bounds)
        if options.plot is not None:
            worst = _worst(reports)
            plot.draw(Numbers(original[worst["name"]], copy[worst["name"]]), worst, options.plot)
    return 1 if failed else 0


def _report(name: str, **found: Any) -> dict[str, Any]:
    return {"name": name, **dict.fromkeys(["cells", *_MEASURES, "mismatched", "problem"]), **found}


def _compare(name: str, original: Tree, copy: Tree, bound: Match | None, advance: Progress) -> dict[str, Any]:
    first, second = original[name], copy.find(name)
    if not isinstance(second, h5py.Dataset):
        return _report(name, problem=f"not in {copy.path}")
    if first.shape != second.shape:
        return _report(name, problem=f"the shapes differ: {first.shape} and {second.shape}")
    with naming(name):
        check_filters(first)
        check_filters(second)
        cover = cover_of(first, second)
        if is_numeric(first) and is_numeric(second):
            return _report(name, **measure(first, second, cover, bound.rule.value if bound else None, advance))
        is_equal = _are_equal(first, second, cover, (original, copy), advance)
    return _report(name, problem=None if is_equal else "the values or their types differ")


def _are_equal(first: h5py.Dataset, second: h5py.Dataset, cover: Cover, trees: Trees, advance: Progress) -> bool:
    if not are_identical(first, second, cover.slabs, trees, advance):
        return False
    return cover.gap is None or have_same_fill(first, second, cover.gap, trees)


def _sign_warning(name: str, count: int) -> str:
    return f"{name} has one sign in the original, and {count} cells have changed sign or left zero"


def _fails(report: dict[str, Any]) -> bool:
    return bool(report["problem"] or report["mismatched"] or not report.get("within_tolerance", True))


def _worst(reports: list[dict[str, Any]]) -> dict[str, Any]:
    measured = [report for report in reports if report["cells"]]
    if not measured:
        raise ValueError("there is nothing to plot: no dataset has numbers in both files")
    return min(measured, key=lambda one: (not one["max_error"], one["psnr"] is None, one["psnr"], -one["cells"]))


def _print(
    reports: list[dict[str, Any]], warnings: list[str], failed: list[dict[str, Any]], bounds: list[Rule]
) -> None:
    rows = [["dataset", *_MEASURES.values(), "mismatched"]]
    for report in reports:
        if report["cells"] is None:
            rows.append([report["name"], report["problem"] or "equal"])
        else:
            rows.append([report["name"], *(number_text(report[key]) for key in _MEASURES), str(report["mismatched"])])
    print_table(rows + [[warning] for warning in warnings])
    is_one_number = len(bounds) == 1 and bounds[0].name is None and "accuracy" in bounds[0].value
    limit = bounds[0].value["accuracy"] if is_one_number else "their bounds"
    if failed:
        print_table([[f"Not within {limit}: {', '.join(report['name'] for report in failed)}"]])
    elif bounds:
        unbounded = sum(bool(report["max_error"]) and "tolerance" not in report for report in reports)
        print(f"All within {limit}" + f"; no bound was given for {unbounded} that differ" * bool(unbounded))
