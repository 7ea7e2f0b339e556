"""Draws the README's chart from the figures in the manual's tables."""

import re
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"
OURS, PEER = "#1f5fa8", "#9a9a9a"


class Panel(NamedTuple):
    title: str
    section: str
    """A page and a heading in it."""
    column: str
    bars: dict[str, str]
    """For each bar's label, the first cell of its row."""


PANELS = [
    Panel(
        "Reading a whole dataset, GB/s",
        "performance.md#Whole datasets",
        "Accuracy",
        {
            "H5Z-ZFP": "H5Z-ZFP, read",
            "h5zfp.read, into NumPy": "`h5zfp.read` into NumPy",
            "h5zfp.read, into the GPU": "`h5zfp.read` into GPU memory",
        },
    ),
    Panel(
        "Random crops of 64³, a second",
        "performance.md#Crops",
        "Accuracy",
        {
            "H5Z-ZFP": "H5Z-ZFP",
            "Uncompressed memory map": "An uncompressed memory map",
            "h5zfp.Reader, file to NumPy": "File to NumPy, CPU alone",
            "h5zfp.Reader, kept on the GPU": '`keep="cuda"`, to a tensor',
        },
    ),
    Panel(
        "File size at the same error bound",
        "performance.md#Three ways to spend a tolerance",
        "Size (least to most)",
        {"H5Z-ZFP": "H5Z-ZFP", "h5zfp, quantize=True": "Quantized", "h5zfp, tight=True": "Tight"},
    ),
]


def table_column(section: str, column: str) -> dict[str, str]:
    """One column of the first table in a section that has it, by each row's first cell."""
    page, heading = section.split("#")
    text = (DOCS / page).read_text().split(f"# {heading}\n")[1]
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        header, *rows = ([cell.strip() for cell in line.split("|")[1:]] for line in table.splitlines())
        if column in header:
            return {row[0]: row[header.index(column)] for row in rows}
    raise SystemExit(f"{section} has no table with a column {column!r}")


def draw() -> Figure:
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    all_axes = figure.subplots(len(PANELS), height_ratios=[len(panel.bars) for panel in PANELS])
    for axes, panel in zip(all_axes, PANELS, strict=True):
        cells = table_column(panel.section, panel.column)
        figures = [cells[row].split()[0] for row in panel.bars.values()]
        lengths = [float(text.replace(",", "")) for text in figures]
        colours = [OURS if label.startswith("h5zfp") else PEER for label in panel.bars]
        bars = axes.barh(list(panel.bars), lengths, color=colours)
        axes.bar_label(bars, figures, padding=4)
        axes.set_title(panel.title, loc="left", fontweight="bold")
        axes.set_xticks([])
        axes.invert_yaxis()
        axes.margins(x=0.12)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return figure


def main() -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "h5zfp"})
    draw().savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
