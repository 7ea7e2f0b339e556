"""The picture of `compare --plot`. Only this needs matplotlib, which is optional."""

import importlib.util
import os
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .output import number_text, printable, progress
from .regions import cover_of
from .values import Numbers

_BINS = 101
_MOST_SAMPLES = 1024


def check(path: str, inputs: list[str]) -> None:
    """Finds out, before the long work, what would keep the picture from being saved."""
    if not importlib.util.find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib; install it with pip install matplotlib")
    if not path.lower().endswith((".png", ".pdf", ".svg")):
        raise ValueError(f"--plot {path}: the name must end in .png, .pdf or .svg")
    if os.path.exists(path) and any(os.path.samefile(path, other) for other in inputs):
        raise ValueError(f"--plot {path} is one of the files to compare")
    if not os.access(path if os.path.exists(path) else os.path.dirname(path) or ".", os.W_OK):
        raise ValueError(f"--plot {path}: its folder does not exist, or it cannot be written")


def _errors(numbers: Numbers, slab: tuple[slice, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The original's values and the errors, with NaN in the cells that have none."""
    original, copy = (
        np.where(np.isfinite(side) & ~np.isin(side, numbers.missing), side.astype("f8"), np.nan)
        for side in numbers.read(slab)
    )
    return original, copy - original


def _survey(numbers: Numbers, limit: float) -> tuple[NDArray[Any], list[int]]:
    """The histogram of all errors, as fractions of `limit`, and where the largest lies."""
    counts, largest, place, dataset = np.zeros(_BINS, int), -1.0, [], numbers.datasets[0]
    cover = cover_of(*numbers.datasets)
    with progress("plotting", (dataset.size - cover.gap_cells) * dataset.dtype.itemsize) as bar:
        for slab in [*cover.slabs, *([] if cover.gap is None else [cover.gap])]:
            errors = _errors(numbers, slab)[1]
            counts += np.histogram(errors[np.isfinite(errors)] / limit, _BINS, (-1, 1))[0]
            sizes = np.nan_to_num(np.abs(errors), nan=-1.0)
            if sizes.max() > largest:
                largest, inside = sizes.max(), np.unravel_index(sizes.argmax(), sizes.shape)
                place = [part.start + int(at) for part, at in zip(slab, inside, strict=False)]
            bar.update(errors.size * dataset.dtype.itemsize)
    return counts, place


def _slice_through(place: list[int], shape: tuple[int, ...]) -> tuple[list[int], tuple[slice, ...]]:
    """Two axes at most, and their cells. A long axis is sampled, at a step that includes `place`."""
    long = [axis for axis, size in enumerate(shape) if size >= 4]
    axes = (long or [axis for axis, size in enumerate(shape) if size > 1])[-2:]
    steps = [-(-size // _MOST_SAMPLES) for size in shape]
    whole = [slice(at % step, size, step) for at, size, step in zip(place, shape, steps, strict=True)]
    return axes, tuple(whole[axis] if axis in axes else slice(at, at + 1) for axis, at in enumerate(place))


def draw(numbers: Numbers, report: dict[str, Any], path: str) -> None:
    """Shows the slice that holds the largest error, the errors in it, and the histogram of the whole dataset's."""
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    with warnings.catch_warnings():
        # Such as of a letter that the font lacks.
        warnings.simplefilter("ignore")
        limit = min(report["max_error"], 1e300) or 1.0
        counts, place = _survey(numbers, limit)
        axes, slab = _slice_through(place, numbers.datasets[0].shape)
        values, errors = (np.atleast_1d(part.squeeze()) for part in _errors(numbers, slab))
        cells = [np.arange(slab[axis].start, slab[axis].stop, slab[axis].step) for axis in axes] or [np.arange(1)]

        figure = Figure(figsize=(15, 4.6), layout="constrained")
        left, middle, right = figure.subplots(1, 3)
        for panel, shown, colours, bound in [(left, values, "viridis", None), (middle, errors, "RdBu_r", limit)]:
            if len(axes) == 2:
                scale = {"cmap": colormaps[colours].with_extremes(bad="0.6"), "vmin": bound and -bound, "vmax": bound}
                figure.colorbar(panel.pcolormesh(cells[1], cells[0], shown, rasterized=True, **scale))
                panel.set_ylabel(f"axis {axes[0]}")
            else:
                panel.plot(cells[0], shown, ".-", markersize=2, linewidth=0.7)
            panel.set_xlabel(f"axis {axes[-1]}" if axes else "")
        index = ", ".join(":" if axis in axes else str(at) for axis, at in enumerate(place))
        left.set_title(f"A[{index}]")
        middle.set_title(f"error, (B - A)[{index}]")
        right.stairs(counts, np.linspace(-limit, limit, _BINS + 1), fill=True)
        right.set(title="errors in the whole dataset", xlabel="B - A", ylabel="cells")
        right.ticklabel_format(axis="x", scilimits=(-2, 3))
        largest, rmse, psnr = (number_text(report[key]) for key in ("max_error", "rmse", "psnr"))
        title = f"{printable(report['name'])}: max error {largest}, RMSE {rmse}, PSNR {psnr} dB"
        figure.suptitle(title, parse_math=False)
        figure.savefig(path, dpi=100, format=path[-3:].lower())
