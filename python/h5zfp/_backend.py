"""Where chunks are coded, and how many have been."""

from typing import Literal, get_args

from ._library import check, ffi, lib

Backend = Literal["auto", "cpu", "gpu"]
_BACKENDS: tuple[Backend, ...] = get_args(Backend)


def get_backend() -> Backend:
    """The backend in force."""
    return _BACKENDS[int(lib.h5zfp_get_backend())]


def set_backend(backend: Backend) -> None:
    """Overrides `H5ZFP_BACKEND` for this process. The results are the same on every backend."""
    name = str(backend).strip().lower()
    if name not in _BACKENDS:
        raise ValueError(f"the backend {backend!r} is not one of {', '.join(_BACKENDS)}")
    check(lib.h5zfp_set_backend(_BACKENDS.index(name)))


def stats() -> dict[str, dict[str, int]]:
    """The work that the `"cpu"` and the `"gpu"` have done in this process.

    Each has `decoded_chunks`, `decoded_bytes`, `encoded_chunks` and `encoded_bytes`. Bytes are those of the values,
    not of their codes.
    """
    now = ffi.new("h5zfp_stats *")
    check(lib.h5zfp_get_stats(now))
    backends = {"cpu": now.cpu, "gpu": now.gpu}
    return {name: {field: getattr(counts, field) for field in dir(counts)} for name, counts in backends.items()}
