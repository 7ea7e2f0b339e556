"""`h5zfp info` and `h5zfp.info`, and the chunk shapes that they advise."""

import math

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import fields, files, stock
from h5zfp import Zfp
from h5zfp._advice.chunk_shapes import advice, chunks_for
from h5zfp._advice.samples import Sample
from h5zfp._advice.trials import trial_dataset

from .tools import command, report

FIELD = fields.smooth((12, 32, 44))


def info(path):
    with h5py.File(path) as file:
        return h5zfp.info(file["v"])


@pytest.mark.parametrize(
    ("mode", "parameters"),
    [
        ("rate", {"rate": 7.5}),
        ("precision", {"precision": 14}),
        ("accuracy", {"accuracy": 2**-7}),
        ("reversible", {"reversible": True}),
        ("expert", {"minbits": 5, "maxbits": 900, "maxprec": 20, "minexp": -9}),
    ],
)
def test_a_file_from_h5z_zfp(path, mode, parameters):
    stored = len(files.stored_chunks(stock.write(path, FIELD, Zfp(**parameters)))[0])
    assert info(path) == {
        "name": "/v",
        "shape": FIELD.shape,
        "dtype": "float32",
        "chunks": FIELD.shape,
        "filters": ["zfp"],
        "mode": mode,
        "parameters": parameters,
        "missing": [],
        "bytes": FIELD.nbytes,
        "stored_bytes": stored,
        "ratio": FIELD.nbytes / stored,
        "trailers": False,
        "advice": [],
    }


@pytest.mark.parametrize("more", [{}, {"fletcher32": True}, {"maxshape": (64, None)}], ids=str)
def test_a_trailer_in_the_last_chunk_of_a_sparse_dataset(path, more):
    with h5py.File(path, "w", libver="latest") as file:
        options = {"chunks": (8, 8), "compression": Zfp(rate=8), "fillvalue": -999, **more}
        file.create_dataset("v", (64, 64), "f4", **options)[8:16, 8:16] = FIELD[0, :8, :8]
    found = info(path)
    assert (found["trailers"], found["missing"], found["bytes"]) == (False, [-999], 256)
    with h5py.File(path, "r+") as file:
        file["v"][-1, -1] = 1
    assert info(path)["trailers"] is True


def test_only_open_datasets(path):
    with h5py.File(files.write(path, FIELD, None)) as file:
        dataset = file["v"]
        with pytest.raises(TypeError, match="is a File"):
            h5zfp.info(file)
    with pytest.raises(ValueError, match="has been closed"):
        h5zfp.info(dataset)


def test_the_command(path):
    with h5py.File(path, "w") as file:
        masked = np.where(FIELD > 60, np.nan, FIELD)
        file.create_dataset("a b/sst", data=masked, chunks=(3, 5, 44), compression=Zfp(accuracy=1e-3))
        file.create_dataset("count", data=np.arange(999), compression="gzip", shuffle=True)
        file["text"], file["null"], file["lost"] = "words", h5py.Empty("f4"), h5py.ExternalLink("absent.h5", "/")
        ratio = h5zfp.info(file["a b/sst"])["ratio"]
    text = " ".join(command("info", path).stdout.split())
    for part in [
        "/a b/sst values float32, 12x32x44, in chunks of 3x5x44 zfp accuracy mode, errors of at most 0.0009765625",
        f"ratio {ratio:.2f} trailers yes",
        "padding to ZFP's blocks",
        "try chunks of 12x32x44",
        "filters shuffle, deflate",
        "/text values string, scalar",
    ]:
        assert part in text
    found = report("info", path, "--dataset", "a b")["datasets"]
    assert [(name, one["parameters"]) for name, one in found.items()] == [("/a b/sst", {"accuracy": 2**-10})]


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ((2, 512, 512), "padding"),
        ((1, 1, 1024), "one axis"),
        ((16, 16, 16), "fixed cost"),
        ((256, 512, 512), "slow to read in part"),
        ((4, 400, 400), "overhang"),
    ],
)
def test_advice(chunks, cause):
    assert any(cause in sentence for sentence in advice((256, 512, 1024), chunks, 4, is_fixed_rate=True))


def test_advice_from_samples(path):
    members = np.stack([fields.smooth((96, 128), seed=seed) for seed in range(16)])
    (sentence,) = info(files.write(path, members, Zfp(accuracy=0.1)))["advice"]
    assert sentence.endswith("not smooth; try chunks of 1x96x128")
    files.replace_first_chunk(path, b"cut short")
    assert info(path)["advice"] == []


def test_the_chosen_chunks_suit_any_shape():
    random = np.random.default_rng(0)
    for _ in range(3000):
        shape = tuple(int(2 ** random.uniform(0, 13)) for _ in range(random.integers(1, 7)))
        itemsize = int(random.choice([4, 8]))
        chunks = chunks_for(shape, itemsize)
        assert all(
            chunk in (1, size) or (chunk % 4 == 0 and chunk < size) for chunk, size in zip(chunks, shape, strict=True)
        )
        assert min(math.prod(shape) - 1, 1) <= sum(chunk > 1 for chunk in chunks) <= 4
        assert math.prod(chunks) * itemsize <= 8 << 20
        if min(shape) >= 10 and len(shape) <= 4:
            assert math.prod(chunks) * itemsize >= min(1 << 20, math.prod(shape) * itemsize), shape
        assert advice(shape, chunks, itemsize, is_fixed_rate=True) == []


def test_short_and_long_axes():
    assert chunks_for((100_000, 100_000), 4) == (260, 4000)
    assert chunks_for((5, 721, 1440), 4) == (1, 721, 1440)
    assert chunks_for((512, 512, 3), 4) == (512, 512, 1)


def test_samples_suit_any_shape():
    random = np.random.default_rng(0)
    for _ in range(40):
        weights = random.dirichlet(np.ones(random.integers(1, 8)))
        shape = tuple(round(2 ** (weight * random.uniform(8, 21))) for weight in weights)
        values = np.broadcast_to(random.normal(size=shape[-1]).astype("f4"), shape)
        sample = Sample(values, Zfp(accuracy=0.01))
        chunks = sample.best_chunks()
        assert all(chunk in (1, size) or chunk % 4 == 0 for chunk, size in zip(chunks, shape, strict=True))
        with trial_dataset(Zfp(accuracy=0.01), "f4", chunks):
            assert 0 < sample.expected_bytes(chunks) < 4 * values.nbytes
