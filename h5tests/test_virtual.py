"""A `Reader` takes a virtual dataset's sources directly, and gives what HDF5 does."""

import os
import pickle

import h5py
import numpy as np
import pytest
from numpy import s_

import h5zfp
from h5tests.support import fields, files, process
from h5tests.support.readers import check
from h5zfp import Reader, Zfp

SHAPE, CHUNKS = (9, 14, 17), (4, 8, 8)


def source(path, seed=0, compression=None, dtype="f4"):
    """Writes a source, and gives it by its bare name."""
    path.parent.mkdir(exist_ok=True)
    files.write(path, fields.smooth(SHAPE, dtype, seed), compression or Zfp(accuracy=0.01), CHUNKS)
    return h5py.VirtualSource(path.name.replace("%", "%%"), "v", SHAPE)


def virtual(path, shape, *mappings, dtype="f4", fill=-7):
    layout = h5py.VirtualLayout(shape, dtype)
    for place, cells in mappings:
        layout[place] = cells
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("all", layout, fillvalue=fill)
    return path


def outliving_reader(path, **options):
    with h5py.File(path) as file:
        return Reader(file["all"], **options), file["all"][...]


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
def test_boxes_of_sources_and_unmapped_cells(tmp_path, path, route, keep, dtype):
    first, second = (source(tmp_path / f"{seed} 100%.h5", seed, dtype=dtype[-2:]) for seed in range(2))
    mappings = [
        (s_[0, :, :14, :17], first),
        (s_[1, 2:7, 3:10, 4:], second[4:, ::2, 1:]),
        (s_[1:, 8, 15, :3], first[3:5, 6, 7:10]),
        (s_[2, 0:1, 1:15, 3:], second[5]),
    ]
    reader, expected = outliving_reader(virtual(path, (3, 9, 16, 20), *mappings, dtype=dtype), keep=keep)
    assert reader.is_direct and (expected == -7).any()
    for seed in range(4):
        check(pickle.loads(pickle.dumps(reader)) if seed == 3 else reader, expected, route, np.random.default_rng(seed))


def test_virtual_datasets_are_joined_and_may_use_their_own_file(tmp_path, path, other, route):
    files.write(path, fields.smooth(SHAPE), Zfp(rate=8), CHUNKS)
    virtual(path, (10, 14, 17), (s_[1:], h5py.VirtualSource(".", "v", SHAPE)))
    virtual(other, (12, 14, 17), (s_[:9], source(tmp_path / "part.h5")), fill=3)
    datasets = [h5py.File(path)["all"], h5py.File(path)["v"], h5py.File(other)["all"]]
    reader = Reader(datasets)
    assert reader.is_direct
    check(reader, np.concatenate([dataset[...] for dataset in datasets]), route, np.random.default_rng(0))


def test_a_large_direct_read_takes_the_sources_directly(tmp_path, path):
    files.write(tmp_path / "part.h5", fields.smooth((64, 64, 64)), Zfp(rate=8), (32, 32, 32))
    virtual(path, (65, 64, 64), (s_[1:], h5py.VirtualSource("part.h5", "v", (64, 64, 64))))
    with h5py.File(path) as file:
        assert files.same_bits(h5zfp.read(file["all"]), file["all"][...])
    code = "h5py.h5z.unregister_filter(32013); h5zfp.read(h5py.File(args[0])['all'])"
    process.python(code, path, HDF5_PLUGIN_PRELOAD="::")


PLACES = ["prefix", "beside", "working", "behind"]


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("first", PLACES)
def test_sources_are_found_as_hdf5_finds_them(tmp_path, first, compression):
    for seed, place in enumerate(PLACES):
        (tmp_path / place).mkdir()
        if seed >= PLACES.index(first):
            source(tmp_path / place / "part.h5", seed, compression)
    virtual(tmp_path / "behind" / "blob", SHAPE, (..., h5py.VirtualSource("/moved/away/part.h5", "v", SHAPE)))
    (tmp_path / "beside" / "all.h5").symlink_to("../behind/blob")
    code = f"""
        import os
        os.chdir(args[0])
        with h5py.File("../beside/all.h5") as file:
            reader, expected = h5zfp.Reader(file["all"]), file["all"][...]
        assert files.same_bits(reader[...], expected) and reader.is_direct == {compression is None}
        assert files.same_bits(expected, files.read("../{first}/part.h5"))
    """
    process.python(code, tmp_path / "working", HDF5_VDS_PREFIX=tmp_path / "prefix")


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_source_that_has_changed_is_an_error(tmp_path, path, compression):
    reader, _ = outliving_reader(virtual(path, SHAPE, (..., source(tmp_path / "part.h5", 0, compression))))
    os.remove(tmp_path / "part.h5")
    with pytest.raises(OSError, match=r"No such file|has changed"):
        reader[0]


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("overlap", "mappings overlap"),
        ("gaps", "no box"),
        ("absent", "is not found"),
        ("gzip", "not ZFP alone"),
        ("type", "another type"),
    ],
)
def test_other_mappings_go_through_h5py(tmp_path, path, kind, cause):
    part = source(tmp_path / "part.h5", 0, "gzip" if kind == "gzip" else None, "f8" if kind == "type" else "f4")
    second = {"overlap": s_[5:14], "gaps": s_[9::2]}.get(kind, s_[9:18])
    last = h5py.VirtualSource("absent.h5", "v", SHAPE) if kind == "absent" else part
    reader, expected = outliving_reader(virtual(path, (26, 14, 17), (s_[:9], part), (second, last)))
    assert cause in repr(reader)
    assert files.same_bits(reader[...], expected)
