"""Variables with the traits of real archives, in random mixes, as netCDF4 and H5Z-ZFP read their copies."""

import dataclasses
import warnings

import h5py
import numpy as np
import pytest

import h5zfp
from h5tests.support import files, stock

from .tools import report

netCDF4 = pytest.importorskip("netCDF4")
pytestmark = pytest.mark.usefixtures("zfp_in_netcdf4")

VARIABLES = 40
MODES = [
    {"relative": 1e-3},
    {"relative": 2e-2},
    {"accuracy": 1e-2},
    {"relative": 1e-3, "tight": True},
    {"rate": 10},
    {"precision": 12},
]


@dataclasses.dataclass
class Case:
    values: np.ndarray
    attributes: dict
    is_data: np.ndarray
    """The cells that are neither missing nor far apart."""
    channel_axis: int | None = None
    has_one_sign: bool = False
    stays_exact: bool = False

    def channels(self, *arrays):
        """The data of each channel, in each of the arrays."""
        moved = [one[None] if self.channel_axis is None else np.moveaxis(one, self.channel_axis, 0) for one in arrays]
        masks = self.is_data[None] if self.channel_axis is None else np.moveaxis(self.is_data, self.channel_axis, 0)
        return [[one[at][mask].astype("f8") for one in moved] for at, mask in enumerate(masks)]


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def waves(random, shape):
    """From -1 to 1, and so smooth at times that ZFP's transform is the smaller."""
    length, noise = pick(random, (4, 0.02), (8, 0), (30, 0))
    phase = sum(axis / (length * random.uniform(1, 2)) for axis in np.indices(shape, sparse=True))
    values = np.sin(phase + random.uniform(0, 6)) + noise * random.normal(size=shape)
    return 2 * (values - values.min()) / np.ptp(values) - 1


def exact_case(random):
    field = 50 * waves(random, (48, 64))
    values, attributes = pick(
        random,
        (waves(random, (3000,)), {}),
        (waves(random, (1500, 3)), {}),
        (np.floor(field * 1000), {}),
        (np.floor(field) / 2, {"flag_values": np.arange(-25, 25.5, 0.5, "f4")}),
        (field, {"units": "degrees", "long_name": "Geodetic latitude"}),
    )
    return Case(values.astype("f4"), attributes, np.ones(values.shape, bool), stays_exact=True)


def field_case(random):
    dtype, shape = np.dtype(pick(random, "f4", "f4", "f8")), pick(random, (48, 64), (5, 33, 41))
    sign = pick(random, "both", "both", "rain", "sink", "warm")
    shaped = {
        "rain": lambda one: np.maximum(one, 0),
        "sink": lambda one: np.minimum(one, 0),
        "warm": lambda one: one + 9,
    }
    shaping = shaped.get(sign, lambda one: one)
    axis = pick(random, None, None, 0, 1, -1)
    if axis is None:
        values = shaping(waves(random, shape)) * 10 ** random.uniform(0, 3)
    else:
        scales = 10.0 ** random.permutation(np.linspace(-5, 3, pick(random, 2, 3, 7, 20)))
        values = np.stack([shaping(waves(random, shape)) * scale for scale in scales], axis)
    values, attributes = values.astype(dtype), {}
    if axis is None and random.random() < 0.4:
        scale, offset = pick(random, (0.1, 0), (-2, 0), (0.5, -3.3), (1, 273.15))
        attributes |= {"scale_factor": dtype.type(scale), "add_offset": dtype.type(offset)}
        values = ((values - dtype.type(offset)) / dtype.type(scale)).astype(dtype)

    is_data = np.ones(values.shape, bool)
    if random.random() < 0.4:
        low, high = np.quantile(values, [0.1, 0.9]).astype(dtype) if axis is None else (values.min(), values.max())
        values = pick(random, values, np.clip(values, low, high))
        limits = pick(random, {"valid_min": low}, {"valid_max": high}, {"valid_range": np.array([low, high])})
        attributes |= limits
        is_data &= ((values >= low) | ("valid_max" in limits)) & ((values <= high) | ("valid_min" in limits))
    holes = {"nan": np.nan, "far": pick(random, 1e15, -3e7, 9.999e20), "_FillValue": pick(random, 1e20, -999, 0)}
    holes["missing_value"] = pick(random, -9999.5, [1e30, -88888.8, -77777.7])
    for kind in random.permutation(list(holes))[: pick(random, 0, 0, 1, 1, 2, 4)]:
        fills = np.atleast_1d(holes[kind]).astype(dtype)
        if kind in ("_FillValue", "missing_value"):
            attributes[str(kind)] = fills
        where = waves(random, values.shape) > pick(random, 0.9, 0.999)
        values = np.where(where, random.choice(fills, values.shape), values)
        is_data &= ~where & ~np.isin(values, fills)
    return Case(values, attributes, is_data, axis, has_one_sign=sign != "both")


def write_cases(path, seed, file_format="NETCDF4"):
    random = np.random.default_rng(seed)
    cases = {f"v{at}": (exact_case if at % 8 == 0 else field_case)(random) for at in range(VARIABLES)}
    with netCDF4.Dataset(path, "w", format=file_format) as file:
        for name, case in cases.items():
            axes = [file.createDimension(f"{name}_{at}", size) for at, size in enumerate(case.values.shape)]
            attributes = dict(case.attributes)
            variable = file.createVariable(name, case.values.dtype, axes, fill_value=attributes.pop("_FillValue", None))
            variable.set_auto_maskandscale(False)
            variable.setncatts(attributes)
            variable[...] = case.values
    return cases


def as_netcdf4_sees(path):
    with netCDF4.Dataset(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {name: np.ma.masked_invalid(variable[...]) for name, variable in file.variables.items()}


def stored_values(path, names):
    with h5py.File(path) as file:
        return {name: file[name][...] for name in names}


def check_copy(source, copy, cases, mode):
    """Gives the names of the variables that have changed."""
    before, after, ours = as_netcdf4_sees(source), as_netcdf4_sees(copy), stored_values(copy, cases)
    with stock.registered():
        theirs = stored_values(copy, cases)
    changed = [name for name, case in cases.items() if not np.array_equal(ours[name], case.values, equal_nan=True)]
    for name in changed:
        case, old, new = cases[name], before[name], after[name]
        assert not case.stays_exact, name
        assert np.array_equal(old.mask, new.mask), name
        if case.has_one_sign:
            old, new = old.data[case.is_data], new.data[case.is_data]
            assert not np.any(((new > 0) & (old <= 0)) | ((new < 0) & (old >= 0))), name
        if mode.keys() <= {"accuracy", "relative"}:
            assert files.same_bits(theirs[name], ours[name]), name
        for old, new in case.channels(case.values, ours[name]):
            error, span = np.abs(new - old).max(initial=0), np.ptp(old) if old.size else 0
            if "relative" in mode:
                assert error <= mode["relative"] * span, name
            elif "accuracy" in mode:
                assert error <= (mode["accuracy"] if span > 2 * mode["accuracy"] or not span else 0), name
            elif case.is_data.all() and "add_offset" not in case.attributes:
                assert error <= span / 2, name
    return changed


def arguments(mode):
    return [f"--{key}" if value is True else f"--{key}={value}" for key, value in mode.items()]


@pytest.mark.parametrize(("seed", "mode"), list(enumerate(MODES)), ids=str)
def test_repack(path, other, seed, mode):
    cases = write_cases(other, seed, "NETCDF4" if seed % 2 else "NETCDF3_64BIT_OFFSET")
    found = report("repack", other, path, *arguments(mode))
    changed = check_copy(other, path, cases, mode)
    assert len(changed) > VARIABLES / (3 if "rate" in mode or "precision" in mode else 2)
    with stock.registered():
        theirs = stored_values(path, cases)
    ours = stored_values(path, cases)
    differing = {f"/{name}" for name in cases if not files.same_bits(theirs[name], ours[name])}
    assert {name for name, one in found["datasets"].items() if one["stand_ins"]} == differing
    assert sum("stand-ins" in note for note in found["notes"]) == bool(differing)
    if bound := {key: mode[key] for key in mode.keys() & {"accuracy", "relative"}}:
        compared = report("compare", other, path, *arguments(bound))
        assert (compared["within_tolerance"], compared["warnings"]) == (True, [])


@pytest.mark.parametrize(("seed", "mode"), list(enumerate(MODES, start=len(MODES))), ids=str)
def test_encoding(path, other, seed, mode):
    xarray = pytest.importorskip("xarray")
    cases = write_cases(other, seed)
    # xarray cannot save several missing values that it has decoded.
    ds = xarray.load_dataset(other, engine="h5netcdf", decode_cf=False)
    ds.to_netcdf(path, engine="h5netcdf", encoding=h5zfp.encoding(ds, **mode))
    assert len(check_copy(other, path, cases, mode)) > VARIABLES / 8
