"""Runs the examples of the README and of docs/, as they are printed there, and follows their links.

A page's `python` and `sh` blocks run in order in an empty folder, and its Python blocks share their variables. A
comment on the line before a block changes that:

    <!-- not run: the reason -->
    <!-- needs: gpu torch -->       the block runs only with a GPU, and with these modules
    <!-- prints -->                 a `text` block, each line of which the block before it must have printed

Python that a reader need not see, such as making an input file, goes between a line `<!-- setup` and a line `-->`.
"""

import importlib.util
import json
import os
import re
import sys
from pathlib import Path

import pytest

import h5zfp
from h5tests.support import process

PAGES = [process.ROOT / "README.md", *sorted((process.ROOT / "docs").glob("*.md"))]
# native/ runs the first two pages' examples against an installation. The third has the benchmarks' commands.
RUN_ELSEWHERE = {"c-and-fortran.md", "netcdf.md", "performance.md"}
IS_CHECKOUT = (process.ROOT / "src").is_dir()
needs_sources = pytest.mark.skipif(not IS_CHECKOUT, reason="the GPU pack has no sources")
BLOCK = re.compile(
    r"^<!-- setup\n(?P<setup>.*?)^-->$|^(?:<!-- (?P<note>[^\n]*) -->\n)?```(?P<language>\w*)\n(?P<code>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
RUNNER = """
    import contextlib, io, json, os, subprocess
    os.chdir(args[0])
    variables, printed = {"__name__": "__main__"}, ""
    for language, line, code in json.loads(args[2]):
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(compile("\\n" * line + code, args[1], "exec"), variables)
            printed = output.getvalue()
        elif language == "sh":
            shell = ["bash", "-e", "-o", "pipefail", "-c", code]
            printed = subprocess.run(shell, check=True, stdout=subprocess.PIPE, text=True).stdout
        else:
            absent = [text for text in code.splitlines() if text.strip() not in printed]
            assert not absent, f"line {line}: {absent} are not in the output:\\n{printed}"
"""


def is_here(need: str) -> bool:
    return h5zfp.get_backend() == "gpu" if need == "gpu" else importlib.util.find_spec(need) is not None


def examples(page: Path) -> list[tuple[str, int, str]]:
    """The language, line and code of each block to run."""
    text, found, ran = page.read_text(), [], False
    for block in BLOCK.finditer(text):
        kind, _, detail = (block["note"] or "").partition(":")
        language, part = ("python", "setup") if block["setup"] else (block["language"], "code")
        assert kind in ("", "not run", "needs", "prints"), f"{page.name} has the unknown note {kind!r}"
        if kind != "prints":
            ran = language in ("python", "sh") and (not kind or (kind == "needs" and all(map(is_here, detail.split()))))
        if ran:
            found.append((language, text.count("\n", 0, block.start(part)), block[part]))
    return found


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in RUN_ELSEWHERE and examples(page)], ids=lambda page: page.name
)
def test_examples(tmp_path, page):
    if not IS_CHECKOUT and any(language == "sh" or "import hdf5plugin" in code for language, _, code in examples(page)):
        pytest.skip("the GPU pack installs no commands, and only a part of hdf5plugin")
    search_path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    arguments = (tmp_path, page, json.dumps(examples(page)))
    process.python(RUNNER, *arguments, using="plugin", HDF5_PLUGIN_PATH=None, PATH=search_path)


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each link within the project."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in targets]


@needs_sources
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}


@needs_sources
def test_every_variable_is_in_the_settings_table():
    read = re.findall(r'"(H5ZFP_\w+)"', (process.ROOT / "src" / "settings" / "mod.rs").read_text())
    listed = re.findall(r"^\| \[?`(H5ZFP_\w+)`", (process.ROOT / "docs" / "settings.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(read)
