"""The options that choose a ZFP mode, and a mode in words."""

import argparse
import dataclasses
import math
from collections.abc import Callable
from typing import Any

from .command_line import REVERSIBLE_BY_NAME
from .rules import Rule, rule_type

_LIMITS = ("minbits", "maxbits", "maxprec", "minexp")


def add_mode_options(parser: argparse.ArgumentParser, by_name: bool) -> argparse._ActionsContainer:
    """Each option adds a `Rule` to `bounds`, whose value is a `Mode`. Returns their group."""
    title, prefix = ("modes (each may be repeated)", "[NAME=]") if by_name else ("mode (give one)", "")
    modes = parser.add_argument_group(title)
    add_bound(modes, ["--accuracy"], _positive, f"{prefix}ERROR", "the largest absolute error")
    if by_name:
        add_relative(modes)
    add_bound(modes, ["--rate"], _positive, f"{prefix}BITS", "compressed bits per value")
    add_bound(modes, ["--precision"], _planes, f"{prefix}PLANES", "bit planes kept per block, from 1 to 64")
    add_reversible(modes, "keep every bit" + "; --reversible=NAME is for that name alone" * by_name)
    limits = (f"{prefix}MINBITS", "MAXBITS", "MAXPREC", "MINEXP")
    modes.add_argument("--expert", action=_Expert, dest="bounds", nargs=4, metavar=limits, help="zfp's four limits")
    purpose = "a value that marks missing cells, which are kept exactly; NaN and the infinities always are"
    parser.add_argument("--missing", type=number, metavar="VALUE", help=purpose)
    purpose = (
        "spend the whole error bound: about half the size, with ten times the RMS error; H5Z-ZFP reads such a file "
        "within the bound, but writes to it with a wider one"
    )
    parser.add_argument("--tight", action="store_true", help=purpose)
    purpose = (
        "floats keep their zeros and do not cross zero, when h5zfp reads them; repack does that by default for data "
        "of one sign"
    )
    parser.add_argument("--keep-sign", action=argparse.BooleanOptionalAction, help=purpose)
    purpose = (
        "meet the error bound by rounding to a grid, which shows every reader the same missing cells, zeros and signs; "
        "--no-quantize uses ZFP's transform, whose RMS error is smaller"
    )
    parser.add_argument("--quantize", action=argparse.BooleanOptionalAction, help=purpose)
    return modes


def bounds_of(options: argparse.Namespace) -> list[Rule]:
    """The modes, each with those of --tight, --quantize and --keep-sign that bear on it."""
    if options.tight and options.quantize:
        raise ValueError("--tight and --quantize are two ways to spend an error bound; choose one")
    rules = []
    for rule in options.bounds:
        mode = dict(rule.value)
        if options.tight and mode.keys() & {"accuracy", "relative"}:
            mode["tight"] = True
        if options.quantize is not None and mode.keys() & {"accuracy", "relative"}:
            mode["quantize"] = options.quantize
        if options.keep_sign is not None and "reversible" not in mode:
            mode["keep_sign"] = options.keep_sign
        rules.append(dataclasses.replace(rule, value=mode))
    if options.tight and not any("tight" in rule.value for rule in rules):
        raise ValueError("--tight needs a largest error, such as --accuracy 1e-3")
    if options.quantize and not any("quantize" in rule.value for rule in rules):
        raise ValueError("--quantize needs a largest error, such as --accuracy 1e-3")
    if options.keep_sign and not any("keep_sign" in rule.value for rule in rules):
        raise ValueError("--keep-sign needs a lossy mode")
    return rules


def add_bound(
    group: argparse._ActionsContainer, options: list[str], convert: Callable[[str], Any], metavar: str, purpose: str
) -> None:
    """The last of the `options` names the mode."""
    parse = rule_type(options[0], lambda text: {options[-1].removeprefix("--"): convert(text)})
    group.add_argument(*options, action="append", dest="bounds", default=[], type=parse, metavar=metavar, help=purpose)


def add_relative(group: argparse._ActionsContainer) -> None:
    purpose = "the largest error as a share of each dataset's range, or of each slice's where those are unlike"
    add_bound(group, ["--relative"], _share, "[NAME=]SHARE", purpose)


def add_reversible(group: argparse._ActionsContainer, purpose: str) -> None:
    def rule(name: str | None) -> Rule:
        return Rule(name, {"reversible": True}, "--reversible" if name is None else f"--reversible={name}")

    group.add_argument("--reversible", action="append_const", dest="bounds", const=rule(None), help=purpose)
    group.add_argument(REVERSIBLE_BY_NAME, action="append", dest="bounds", type=rule, help=argparse.SUPPRESS)


class _Expert(argparse.Action):
    def __call__(self, _: argparse.ArgumentParser, options: argparse.Namespace, words: Any, __: Any = None) -> None:
        name, equals, first = words[0].rpartition("=")
        try:
            limits = dict(zip(_LIMITS, map(int, [first, *words[1:]]), strict=True))
        except ValueError:
            raise argparse.ArgumentError(self, f"give four whole numbers, not {' '.join(words)}") from None
        options.bounds = [*options.bounds, Rule(name if equals else None, limits, " ".join(["--expert", *words]))]


def in_words(parameters: dict[str, Any]) -> str:
    return _mode_in_words(parameters) + ", zeros and signs kept" * ("keep_sign" in parameters)


def _mode_in_words(parameters: dict[str, Any]) -> str:
    match parameters:
        case {"accuracy": tolerance, "tight": True}:
            return f"tight accuracy mode, errors of at most {tolerance}"
        case {"accuracy": tolerance, "quantize": True}:
            return f"quantized accuracy mode, errors of at most {tolerance}"
        case {"accuracy": tolerance}:
            return f"accuracy mode, errors of at most {tolerance}"
        case {"rate": rate}:
            return f"rate mode, {rate:g} bits per value"
        case {"precision": planes}:
            return f"precision mode, {planes} bit planes per block"
        case {"reversible": _}:
            return "reversible mode, every bit kept"
    words = "expert mode, {minbits} to {maxbits} bits and at most {maxprec} bit planes per block, down to 2^{minexp}"
    return words.format(**parameters)


def number(text: str) -> float:
    """An integer stays one, since a double cannot hold every 64-bit value."""
    try:
        value = float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.001 or 1e-3") from None
    return int(text) if abs(value) <= 2**64 and text.strip().lstrip("+-").isdecimal() else value


def _positive(text: str) -> float:
    if not 0 < number(text) < math.inf:
        raise argparse.ArgumentTypeError(f"give a finite number above 0, not {text}; --reversible loses nothing")
    return float(text)


def _share(text: str) -> float:
    if not 0 < number(text) < 1:
        raise argparse.ArgumentTypeError(f"give a share above 0 and below 1, such as 1e-4, not {text}")
    return float(text)


def _planes(text: str) -> int:
    if number(text) not in range(1, 65):
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to 64, not {text}")
    return int(number(text))
