"""Print the folder that holds the plugin.

Programs other than Python find the filter there, through HDF5_PLUGIN_PATH.

examples:
  export HDF5_PLUGIN_PATH="$(h5zfp plugin-path)"
"""

import argparse
import os
import sys

from .._plugin import PLUGIN_PATH


def add_options(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(options: argparse.Namespace) -> int:
    sys.stdout.buffer.write(os.fsencode(PLUGIN_PATH) + b"\n")
    return 0
