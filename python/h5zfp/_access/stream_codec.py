"""The coding of plain zfp streams, which are the chunks of Zarr's codec `zfp`. It works without the GIL."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays.elements import ELEMENTS
from .._arrays.view import View, view_of
from .._library import bytes_made_by, check, ffi, lib
from .._zfp import LIMITS, MOST_AXES, native_mode

# By mode: the name of each parameter in Zarr's metadata, and `Zfp`'s name for it.
_PARAMETERS = {
    "reversible": {},
    "fixed_accuracy": {"tolerance": "accuracy"},
    "fixed_rate": {"rate": "rate"},
    "fixed_precision": {"precision": "precision"},
    "expert": {limit: limit for limit in LIMITS},
}
_REAL_PARAMETERS = ("tolerance", "rate")
# By the kind of number: the type that zfp codes in the place of a narrower one.
_PROMOTED = {"f": np.dtype("f4"), "i": np.dtype("i4"), "u": np.dtype("i4")}
_PROMOTED_BITS = 31


def checked_configuration(configuration: Mapping[str, Any]) -> dict[str, Any]:
    """A configuration of the codec, as its specification spells it."""
    mode = configuration.get("mode")
    mode = mode.strip().lower() if isinstance(mode, str) else repr(mode)
    if mode not in _PARAMETERS:
        raise ValueError(f"the zfp codec's mode is {mode}; give one of {', '.join(_PARAMETERS)}")
    given, wanted = [key for key in configuration if key != "mode"], list(_PARAMETERS[mode])
    if set(given) != set(wanted):
        raise ValueError(f"the zfp codec's mode {mode} takes the parameters {wanted}, and not {given}")
    return {"mode": mode} | {key: _number(key, configuration[key]) for key in wanted}


def _number(key: str, value: Any) -> float:
    is_real = key in _REAL_PARAMETERS
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and (is_real or float(value).is_integer())):
        raise ValueError(f"the zfp codec's {key} is {value!r}; give a {'finite' if is_real else 'whole'} number")
    if value < 0 and key != "minexp":
        raise ValueError(f"the zfp codec's {key} is {value!r}; give 0 or more")
    return float(value) if is_real else int(float(value))


@dataclasses.dataclass(frozen=True, slots=True)
class Piece:
    """Some cells of a stream, and their place in an array."""

    stream: NDArray[np.uint8]
    cells: Sequence[range]
    """Along each axis of the chunk."""
    offset: int
    """In items, from the start of the array to the first cell."""
    strides: Sequence[int]
    """In items, for each axis of the chunk."""


class StreamCodec:
    """The codec for chunks of one type and shape, under a `checked_configuration`."""

    def __init__(self, configuration: Mapping[str, Any], dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        if dtype.kind not in _PROMOTED or dtype.name not in ELEMENTS:
            raise ValueError(f"the zfp codec takes integers and floats, and not {dtype}")
        self.dtype, self.shape = dtype.newbyteorder("="), shape
        self._coded = _PROMOTED[dtype.kind] if dtype.itemsize < 4 else self.dtype

        names = _PARAMETERS[configuration["mode"]]
        mode = native_mode({name: configuration[key] for key, name in names.items()} or {"reversible": True})
        # The format only points to these.
        self._sides = ffi.new("size_t[]", shape or (1,))
        code = ELEMENTS[self._coded.name].code
        self._format = ffi.new("h5zfp_stream_format *", [mode[0], code, len(self._sides), self._sides])
        is_lossless = ffi.new("bool *")
        check(lib.h5zfp_check_stream_format(self._format, is_lossless))
        self.is_lossless: bool = is_lossless[0]
        self.is_direct = self._coded == self.dtype and (self.is_lossless or dtype.kind != "u")
        """Whether a stream decodes to the values themselves, and so straight into any array."""

    def encode(self, values: NDArray[Any], fill: Any, earlier: NDArray[np.uint8] | None = None) -> bytes:
        """Raises `ValueError` if a lossy mode would ruin the values. Unchanged blocks keep their `earlier` code."""
        cells = ffi.from_buffer("uint8_t[]", np.ascontiguousarray(self._promoted(values)))
        fill_bits = int(self._promoted(np.array(fill)).view(f"u{self._coded.itemsize}"))
        old = ffi.from_buffer("uint8_t[]", b"" if earlier is None else earlier)
        return bytes_made_by(lib.h5zfp_encode_stream, self._format, cells, len(cells), fill_bits, old, len(old))

    def decode(self, streams: Sequence[NDArray[np.uint8]]) -> NDArray[Any]:
        """Whole chunks, stacked on the host."""
        cells = np.empty((len(streams), *self.shape), self._coded)
        self.decode_stack(streams, view_of(cells))
        return self._demoted(cells)

    def decode_stack(self, streams: Sequence[NDArray[np.uint8]], into: View) -> None:
        """Decodes each stream to its index along the first axis of an array."""
        cells, (step, *strides) = list(map(range, self.shape)), into.strides
        self.decode_pieces([Piece(stream, cells, at * step, strides) for at, stream in enumerate(streams)], into)

    def decode_pieces(self, pieces: Sequence[Piece], into: View) -> None:
        """Their places must lie apart, and within the array, which is on the host or a GPU."""
        if into.type_name != self._coded.name or into.read_only:
            raise ValueError(f"zfp's streams decode to {self._coded.name}, which this array cannot take")
        streams = [ffi.from_buffer("uint8_t[]", piece.stream) for piece in pieces]
        fields = list(map(_fields_of, pieces, streams))
        address, cuda_stream = ffi.cast("void *", into.address), ffi.cast("void *", into.stream or 0)
        check(lib.h5zfp_decode_streams(self._format, fields, len(fields), address, cuda_stream))

    def _promoted(self, values: NDArray[Any]) -> NDArray[Any]:
        """The specification centres narrow integers on zero, and moves them to the high bits."""
        cells = np.asarray(values, self.dtype).astype(self._coded, copy=False)
        if self._coded == self.dtype or self.dtype.kind == "f":
            return cells
        middle, shift = self._middle_and_shift()
        return np.asarray((cells - middle) << shift, self._coded)

    def _demoted(self, cells: NDArray[Any]) -> NDArray[Any]:
        """An error can carry a value past the end of its type, where it must stop."""
        if self.is_direct:
            return cells
        if self.dtype.kind == "f":
            largest = np.finfo(self.dtype).max
            values = cells if self.is_lossless else cells.clip(-largest, largest)
        elif self._coded == self.dtype:
            values = cells.view(f"i{cells.itemsize}").clip(min=0)
        else:
            middle, shift = self._middle_and_shift()
            values = ((cells >> shift) + middle).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return np.asarray(values.astype(self.dtype))

    def _middle_and_shift(self) -> tuple[int, int]:
        bits = 8 * self.dtype.itemsize
        return 1 << bits - 1 if self.dtype.kind == "u" else 0, _PROMOTED_BITS - bits


def _fields_of(piece: Piece, stream: Any) -> dict[str, Any]:
    """The library takes four axes, the last first."""
    absent = MOST_AXES - len(piece.cells)
    axes = [*reversed(piece.cells), *[range(1)] * absent]
    return {
        "stream": stream,
        "stream_bytes": len(stream),
        "starts": [axis.start for axis in axes],
        "steps": [axis.step if len(axis) > 1 else 1 for axis in axes],
        "counts": [len(axis) for axis in axes],
        "offset": piece.offset,
        "strides": [*reversed(piece.strides), *[0] * absent],
    }
