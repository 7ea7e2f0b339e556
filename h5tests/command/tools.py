"""Runs the command as a user's shell would, and makes files for it."""

import json
import os
import sysconfig

import h5py

from h5tests.support import process
from h5zfp._access.header import mode_of


def program():
    return process.program(os.path.join(sysconfig.get_path("scripts"), "h5zfp"))


def command(*arguments, **options):
    """Nothing tells it where the plugin is, unless `options` do."""
    return process.run(program(), *arguments, **{"HDF5_PLUGIN_PATH": None} | options)


def report(*arguments, **options):
    """The `--json` report, with its datasets by name."""
    found = json.loads(command(*arguments, "--json", **options).stdout)
    return found | {"datasets": {one["name"]: one for one in found.get("datasets", [])}}


def refusal(*arguments, **options):
    """The one line that an error prints."""
    done = command(*arguments, status=2, **options)
    assert (done.stdout, done.stderr[:7], done.stderr.count("\n")) == ("", "h5zfp: ", 1), done.stderr
    return done.stderr


def write(path, datasets, **options):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, **options)
    return path


def reasons(*arguments):
    """Why `repack` leaves each dataset; None for those that it changes."""
    return {name: one["reason"] for name, one in report("repack", *arguments)["datasets"].items()}


def bounds(path):
    """The stored mode of each dataset that has ZFP, whether or not it is quantized."""
    return {name: {key: mode[key] for key in mode.keys() - {"quantize"}} for name, mode in modes(path).items()}


def modes(path):
    """The stored mode of each dataset that has ZFP."""
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: mode_of(item)[1]} if hasattr(item, "chunks") else {}))
    return {name: mode for name, mode in found.items() if mode}
