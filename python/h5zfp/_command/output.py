"""What the command prints: reports, progress bars and the text of errors."""

import argparse
import contextlib
import json
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

from tqdm import tqdm

# The bars need no thread to watch them, and `isolation` forks.
tqdm.monitor_interval = 0

FAILURES = (OSError, ValueError, RuntimeError, KeyError, TypeError, MemoryError)
"""What h5py and the library raise for a file or a request that they cannot take."""


def cause_of(error: BaseException) -> str:
    """An error's text, on one line."""
    if isinstance(error, OSError) and error.errno and error.filename:
        return printable(f"{os.fsdecode(error.filename)}: {os.strerror(error.errno)}")
    return printable(str(error.args[0] if isinstance(error, KeyError) else error) or type(error).__name__)


@contextlib.contextmanager
def naming(subject: str) -> Iterator[None]:
    """Starts the text of any failure with the file or dataset that it is about."""
    try:
        yield
    except FAILURES as error:
        raise RuntimeError(f"{subject}: {cause_of(error)}") from error


def printable(text: str) -> str:
    """Escapes line breaks and the like, which a name may hold and a terminal would obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def size_text(size: float) -> str:
    power = min(4, int(math.log2(size) // 10)) if size else 0
    return f"{size / 1024**power:.{min(power, 1)}f} {['bytes', 'KiB', 'MiB', 'GiB', 'TiB'][power]}"


def number_text(number: float | None) -> str:
    return "-" if number is None else f"{number:.4g}"


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Aligns the columns. A row's last cell may be as wide as it likes."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(len(row[at]) for row in rows if len(row) > at + 1) for at in range(max(map(len, rows)) - 1)]
    for row in rows:
        print("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]).rstrip())


def add_json_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def print_json(report: dict[str, Any]) -> None:
    """JSON has no infinity or NaN, so those become null."""
    print(json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None), indent=2))


def progress(task: str, total_bytes: int | None) -> "tqdm[Any]":
    """A bar that appears on a terminal after a second, and leaves no trace."""
    units: dict[str, Any] = {"unit": "B", "unit_scale": True, "unit_divisor": 1024}
    return tqdm(desc=task, total=total_bytes, disable=None, delay=1, miniters=0, leave=False, **units)
