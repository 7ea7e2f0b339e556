"""Files that earlier releases of h5zfp wrote must always read the same. Add to them; never write them again."""

import hashlib
from pathlib import Path

import h5py
import pytest

import h5zfp
from h5tests.support import files, stock

FOLDER = Path(__file__).parent / "data"
# The start of the SHA-256 of the little-endian values that h5zfp reads, and of those that H5Z-ZFP reads. Between them,
# the files have classes of 1, 2 and 4 bits, literals, whole blocks of fill, each rank, and both byte orders.
DIGESTS = {
    "trailer-1-fill.h5": ("14044e5c44322d9d", "bfb011e74a73bff2"),
    "trailer-1-non-finite.h5": ("c54d0d7ac231b102", "d2b1889e4f5c9a8b"),
    "trailer-1-integers.h5": ("49d52e24b92f830d", "cbdb58f615e1d941"),
    "trailer-1-tolerance.h5": ("aa4189696f19885d", "b71e33c307c6dc5c"),
    "hints-tight.h5": ("cf50db9b7618a950", "0952bf48d53dd378"),
    "hints-keep-sign.h5": ("275a0f6bfbcb3815", "b04f1b10d5cb0772"),
    "hints-quantized.h5": ("873a5b57850901e6", "873a5b57850901e6"),
    "hints-quantized-long-fill.h5": ("8db5a57875e9e196", "8db5a57875e9e196"),
    "seal.h5": ("2c9f59d2f31c2edc", "e12656f5b51d874e"),
    "trailer-1-ledger.h5": ("da783d563a269aa4", "5ebd05757c883259"),
}


def digest(values):
    return hashlib.sha256(values.astype(values.dtype.newbyteorder("<"))).hexdigest()[:16]


@pytest.mark.parametrize("name", DIGESTS)
def test_files_with_trailers(name):
    assert (digest(files.read(FOLDER / name)), digest(stock.read(FOLDER / name))) == DIGESTS[name]


@pytest.mark.parametrize(
    ("name", "parameters", "missing"),
    [
        ("hints-tight.h5", {"accuracy": 0.3, "tight": True}, [-9999]),
        ("hints-keep-sign.h5", {"rate": 6, "keep_sign": True}, []),
        ("hints-quantized.h5", {"accuracy": 0.0625, "quantize": True}, [-9999]),
        ("hints-quantized-long-fill.h5", {"accuracy": 0.0625, "quantize": True}, [-3141.592653589793]),
    ],
)
def test_files_with_options(name, parameters, missing):
    with h5py.File(FOLDER / name) as file:
        found = h5zfp.info(file["v"])
    assert (found["parameters"], found["missing"]) == (parameters, missing)
