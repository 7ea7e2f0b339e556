"""How h5repack is told to use ZFP, for `args`, and a plain run of it, with which `doctor` tests the plugin."""

import subprocess

from .._advice.chunk_shapes import shape_text
from .._zfp import FILTER_ID
from .plan import Plan
from .tree import Tree, raw


def can_name(name: str) -> bool:
    """h5repack's options have no way to quote, and it overflows a buffer on a longer name."""
    return 0 < len(raw(name)) <= 255 and not {",", ":"} & set(name)


def zfp_filter(words: tuple[int, ...]) -> str:
    """The flag 0 makes the filter mandatory, so that no chunk can be stored raw."""
    return "UD=" + ",".join(map(str, [FILTER_ID, 0, len(words), *words]))


def repack(program: str, source: Tree, plan: Plan, target: str) -> None:
    """h5repack exits with 0 after most failures, so `target` needs a check."""
    command = [program]
    for name, change in plan.changes.items():
        step = zfp_filter(change.storage.compression.filter_options) if change.storage else "NONE"
        command += [f"--filter={name}:{step}", f"--layout={name}:CHUNK={shape_text(change.chunks)}"]
    done = subprocess.run([*command, source.path, target], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"{program} exited with {done.returncode}: {done.stderr.strip()}")
