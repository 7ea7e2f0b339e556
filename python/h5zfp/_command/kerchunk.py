"""Write references through which Zarr reads a file.

They are in kerchunk's format, and tell where each chunk lies. With them, xarray fetches only the chunks that it needs
from any server that takes range requests. This needs the extra h5zfp[references].

examples:
  h5zfp references model.nc model.json --url https://example.org/model.nc
  h5zfp references https://example.org/model.nc > model.json
"""

import argparse
import json
import os

from .._bridges.references import references
from .output import naming


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the path or URL of a netCDF-4 or HDF5 file")
    parser.add_argument("out", metavar="OUT", nargs="?", help="the JSON file to write; by default, they are printed")
    parser.add_argument("--url", help="where readers will find FILE, if that is not where it is now")
    parser.add_argument("--drop", metavar="NAME", action="append", default=[], help="leave out this variable")
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")


def run(options: argparse.Namespace) -> int:
    if options.out is not None and os.path.exists(options.out):
        if os.path.exists(options.file) and os.path.samefile(options.file, options.out):
            raise ValueError(f"{options.out} is the input; write to another file")
        if not options.overwrite:
            raise ValueError(f"{options.out} exists; --overwrite replaces it")
    try:
        with naming(options.file):
            text = json.dumps(references(options.file, url=options.url, drop_variables=options.drop))
    except ImportError as error:
        raise RuntimeError(f"{error}; pip install 'h5zfp[references]'") from error
    if options.out is None:
        print(text)
    else:
        with open(options.out, "w") as file:
            print(text, file=file)
    return 0
