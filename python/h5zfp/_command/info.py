"""Show how each dataset in a file is stored.

That is its ZFP mode, chunks and compression ratio, whether it has trailers of exact values, and what its chunk shape
wastes. The chunks of lossy datasets are read to find trailers, and samples are encoded to find better chunks.

examples:
  h5zfp info out.h5
  h5zfp info out.h5 --dataset sst --json
"""

import argparse
import math
from typing import Any

import numpy as np

from .._advice.chunk_shapes import shape_text
from .._advice.info import describe
from . import classic
from .modes import in_words
from .output import add_json_option, naming, print_json, print_table, printable, progress, size_text
from .tree import Tree, add_dataset_option, is_bare_dimension, open_tree

_TRAILERS = {
    True: "yes: some cells are kept exactly, and a stock H5Z-ZFP sees stand-ins there",
    False: "none",
    None: "unknown, since another filter follows ZFP",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an HDF5 or netCDF file")
    add_dataset_option(parser, "show")
    add_json_option(parser)


def run(options: argparse.Namespace) -> int:
    with open_tree(options.file, with_values=False) as tree:
        names = list(tree.select(options.dataset or ["/"]))
        reports = _classic_reports(tree, names) if tree.is_classic else _reports(tree, names)
    if options.json:
        print_json({"datasets": reports})
        return 0
    for report in reports:
        print(printable(report["name"]))
        print_table([[f"  {label}", text] for label, text in _lines(report)])
    if not reports:
        print("no datasets")
    return 0


def _reports(tree: Tree, names: list[str]) -> list[dict[str, Any]]:
    reports = []
    with progress("reading", sum(tree[name].id.get_storage_size() for name in names)) as bar:
        for name in names:
            with naming(name):
                reports.append(describe(tree[name], bar.update) | {"name": name})
    return reports


def _classic_reports(tree: Tree, names: list[str]) -> list[dict[str, Any]]:
    """The tree has no values, and so no records. In the file itself, every value is stored as it is."""
    reports = _reports(tree, [name for name in names if not is_bare_dimension(tree[name])])
    shapes = classic.shapes_in(tree.path)
    for report in reports:
        shape = shapes[report["name"]]
        size = math.prod(shape) * tree[report["name"]].dtype.itemsize
        report |= {"shape": shape, "chunks": None, "bytes": size, "stored_bytes": size, "ratio": 1.0 if size else None}
    return reports


def _lines(report: dict[str, Any]) -> list[tuple[str, str]]:
    shape, chunks, mode = report["shape"], report["chunks"], report["mode"]
    values = f"{report['dtype']}, {'empty' if shape is None else shape_text(shape) or 'scalar'}"
    lines = [("values", f"{values}, in chunks of {shape_text(chunks)}" if chunks else values)]
    if mode:
        # The file does not say whether the values were rounded first.
        lines.append(("zfp", in_words(report["parameters"]) + " of what it was given" * (mode == "reversible")))
    elif "zfp" in report["filters"]:
        lines.append(("zfp", "not applied, since it cannot take this type or these chunks"))
    if report["filters"] != ["zfp"]:
        lines.append(("filters", ", ".join(report["filters"]) or "none"))
    if report["filters"] and report["ratio"]:
        sizes = f"{size_text(report['bytes'])} stored in {size_text(report['stored_bytes'])}"
        lines.append(("size", f"{sizes}, ratio {report['ratio']:.2f}"))
    else:
        lines.append(("size", size_text(report["stored_bytes"])))
    if report["missing"]:
        lines.append(("missing", ", ".join(map(str, np.array(report["missing"], report["dtype"])))))
    if mode:
        lines.append(("trailers", _TRAILERS[report["trailers"]]))
    return lines + [("advice", sentence) for sentence in report["advice"]]
