"""The options that choose a ZFP mode, and a mode in words."""

import argparse
import math
from typing import Any

_LIMITS = ("minbits", "maxbits", "maxprec", "minexp")


def add_mode_options(parser: argparse.ArgumentParser) -> argparse._ActionsContainer:
    """Returns the group of options of which exactly one must be given."""
    modes = parser.add_argument_group("mode (give one)").add_mutually_exclusive_group(required=True)
    modes.add_argument("--accuracy", type=_positive, metavar="ERROR", help="the largest absolute error")
    modes.add_argument("--rate", type=_positive, metavar="BITS", help="compressed bits per value")
    modes.add_argument("--precision", type=_planes, metavar="PLANES", help="bit planes kept per block, from 1 to 64")
    modes.add_argument("--reversible", action="store_true", help="keep every bit")
    modes.add_argument("--expert", type=int, nargs=4, metavar=tuple(map(str.upper, _LIMITS)), help="zfp's four limits")
    purpose = "a value that marks missing cells, which are kept exactly; NaN and the infinities always are"
    parser.add_argument("--missing", type=number, metavar="VALUE", help=purpose)
    return modes


def mode_given(options: argparse.Namespace) -> dict[str, Any]:
    """`Zfp`'s arguments for the mode."""
    if options.expert:
        return dict(zip(_LIMITS, options.expert, strict=True))
    return {
        name: value for name in ("accuracy", "rate", "precision", "reversible") if (value := getattr(options, name))
    }


def in_words(parameters: dict[str, Any]) -> str:
    match parameters:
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


def _planes(text: str) -> int:
    if number(text) not in range(1, 65):
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to 64, not {text}")
    return int(number(text))
