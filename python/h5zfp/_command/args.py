"""Print the arguments that make h5repack or nccopy use a mode.

Both need HDF5_PLUGIN_PATH to name the plugin's folder, and neither checks its result. h5zfp repack does.
Without --dataset, they compress coordinates too.

examples:
  h5zfp args --accuracy 1e-3
  h5zfp args --rate 8 --missing 1e20 --dataset sst
  h5repack -f "$(h5zfp args --accuracy 1e-3 --for h5repack)" in.h5 out.h5
"""

import argparse
import re
import shlex

from .._advice.trials import trial_dataset
from .._zfp import Zfp
from . import h5repack
from .modes import add_mode_options, bounds_of
from .output import add_json_option, print_json, print_table

_FLAGS = {"h5repack": "-f", "nccopy": "-F"}


def add_options(parser: argparse.ArgumentParser) -> None:
    add_mode_options(parser, by_name=False)
    parser.add_argument("--dataset", metavar="NAME", help="the dataset or variable to compress; by default, all")
    form = parser.add_mutually_exclusive_group()
    purpose = "print only the value of this tool's option, for a script"
    form.add_argument("--for", dest="tool", type=str.lower, choices=_FLAGS, help=purpose)
    add_json_option(form)


def run(options: argparse.Namespace) -> int:
    if not options.bounds:
        raise ValueError("one of the modes --accuracy, --rate, --precision, --reversible and --expert is required")
    bounds = bounds_of(options)
    mode, name = bounds[0].value, options.dataset
    if any(rule.name is not None or rule.value != mode for rule in bounds):
        raise ValueError("args takes one mode, and a name only in --dataset; h5zfp repack takes several")
    # The type and the rank are unknown here, so only what no dataset could take is refused.
    with trial_dataset(Zfp(**mode), "f4", (4, 4, 4)):
        words = Zfp(**mode, missing=options.missing).filter_options
    if name is not None and options.tool != "nccopy" and not h5repack.can_name(name):
        raise ValueError(f"h5repack cannot name {name!r}: it takes 1 to 255 bytes, with no , or :. h5zfp repack can")
    if name is not None and options.tool != "h5repack" and re.search("[,|&].*/", name):
        raise ValueError(f"nccopy cannot name {name!r}: it takes no group with , | or &. h5zfp repack can")
    values = {"h5repack": h5repack.zfp_filter(words), "nccopy": ",".join([_variable(name), *_unsigned(words)])}
    if name:
        values["h5repack"] = f"{name}:{values['h5repack']}"

    if options.json:
        print_json({"cd_values": words, **values})
    elif options.tool:
        print(values[options.tool])
    else:
        print_table([[f"{tool} {flag} {shlex.quote(values[tool])} IN OUT"] for tool, flag in _FLAGS.items()])
    return 0


def _variable(name: str | None) -> str:
    """nccopy matches a variable's name as ncdump escapes it, and those of its groups as they are."""
    if name is None:
        return "*"
    groups, slash, variable = name.rpartition("/")
    return groups + slash + re.sub(r"""^[0-9]|[ !"#$%&'()*,:;<=>?[\\\]^`{|}~]""", r"\\\g<0>", variable)


def _unsigned(words: tuple[int, ...]) -> list[str]:
    return [str(Zfp.filter_id), *(f"{word}u" if word >= 2**31 else str(word) for word in words)]
