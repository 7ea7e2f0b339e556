"""Draws the README's chart from what the benchmarks `filter`, `direct` and `gpu` have printed."""

import argparse
import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

MODES = {"rate": "8 bits per value", "accuracy": "accuracy 1e-3 of the range"}
COLOURS = ["#1f5fa8", "#e08a1e"]
NUMBER, CELL = r" *([\d.]+)", r"[^|]*\|"

# Each bar's pattern finds its speed in the row of one mode.
THROUGH_H5PY = rf"\| \d\d+ +\| read +\| {{mode}} +\| 1 MiB {CELL}{CELL}"
IN_THE_GPU = r"turb_wmag_3d_f32 +(?={mode})(?:rate 8|accuracy, 1 MiB) +[\d.]+"
PANELS = {
    "Reading an HDF5 file": {
        "H5Z-ZFP, dataset[...]": THROUGH_H5PY + NUMBER + rf"{CELL}{CELL} [\d.]+ \(",
        "h5zfp, dataset[...]": THROUGH_H5PY + rf"{CELL}{CELL}{NUMBER} \(",
        "h5zfp.read, to NumPy": rf"\| read to NumPy +\| {{mode}} {CELL}{CELL}{NUMBER}",
        "h5zfp.read, to the GPU": rf"\| read to the GPU +\| {{mode}} {CELL}{CELL}{NUMBER}",
    },
    "Decoding in GPU memory": {
        "cuZFP": IN_THE_GPU + r" +\d+" + NUMBER,
        "h5zfp": IN_THE_GPU + NUMBER,
    },
}


def speed(output: str, name: str, pattern: str, mode: str) -> float | None:
    if name == "cuZFP" and mode != "rate":
        return None
    found = re.search(pattern.format(mode=mode), output)
    if not found:
        raise SystemExit(f"The output has no speed for {name!r} in {mode} mode")
    return float(found[1])


def draw(output: str) -> Figure:
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    panels = figure.subplots(len(PANELS), height_ratios=[len(bars) for bars in PANELS.values()])
    for axes, (title, bars) in zip(panels, PANELS.items(), strict=True):
        for place, (mode, label) in enumerate(MODES.items()):
            speeds = [speed(output, name, pattern, mode) for name, pattern in bars.items()]
            rows = [row + 0.4 * place - 0.2 for row in range(len(bars))]
            drawn = axes.barh(rows, [one or 0 for one in speeds], 0.38, color=COLOURS[place], label=label)
            axes.bar_label(drawn, [f"{one:,.4g}" if one else "not supported" for one in speeds], padding=4)
        axes.set_title(f"{title}, GB/s", loc="left", fontweight="bold")
        axes.set_yticks(range(len(bars)), list(bars))
        axes.set_xticks([])
        axes.invert_yaxis()
        axes.margins(x=0.08)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].legend(frameon=False, loc="upper right")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", nargs="+", type=Path, help="files with the benchmarks' output")
    parser.add_argument("--chart", type=Path, default=Path("docs/speed.svg"), help="default: %(default)s")
    options = parser.parse_args()
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "h5zfp"})
    figure = draw("\n".join(path.read_text() for path in options.outputs))
    figure.savefig(options.chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
