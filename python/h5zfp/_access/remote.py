"""Fetches ranges of bytes for the library, through fsspec."""

import os
import pickle
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._library import ffi

# What fsspec's file systems call the facts that change with a file's content, in lower case and without punctuation.
_VERSION_KEYS = {"size", "etag", "lastmodified", "mtime", "updated", "generation", "contentmd5", "digest", "blobid"}
# HDF5 reads its index in small pieces, which lie between the chunks.
_INDEX_BLOCK_BYTES = 64 << 10


def is_remote(path_or_url: str, storage_options: dict[str, Any]) -> bool:
    """Whether the file is for fsspec to open, and not for h5py."""
    return "://" in path_or_url or bool(storage_options)


def opened(url: str, storage_options: dict[str, Any]) -> Any:
    """A file object for h5py."""
    try:
        import fsspec
    except ImportError:
        raise ImportError("reading a URL needs fsspec: pip install 'h5zfp[remote]'") from None
    system, path = fsspec.core.url_to_fs(url, **storage_options)
    return system.open(path, "rb", block_size=_INDEX_BLOCK_BYTES, cache_type="blockcache")


def _version_in(info: dict[str, Any]) -> dict[str, str]:
    plain = {key.lower().replace("-", "").replace("_", ""): value for key, value in info.items()}
    return {key: str(value) for key, value in plain.items() if key in _VERSION_KEYS}


@dataclass
class RemoteFile:
    """One version of a file in an fsspec file system."""

    _system: Any
    path: str
    version: dict[str, str]
    _process: int = field(default_factory=os.getpid)

    @classmethod
    def of(cls, file: Any) -> "RemoteFile":
        """The version that this file object has open."""
        remote = cls(file.fs, file.path, _version_in(file.details))
        remote.version |= remote.check()
        return remote

    @property
    def system(self) -> Any:
        # A file system's event loop does not survive a fork, and unpickling makes another.
        if self._process != os.getpid():
            self._system, self._process = pickle.loads(pickle.dumps(self._system)), os.getpid()
        return self._system

    def check(self) -> dict[str, str]:
        """Gives the file's present version, or fails if that is another."""
        self.system.invalidate_cache(self.path)
        now = _version_in(self.system.info(self.path))
        if any(now.get(key, value) != value for key, value in self.version.items()):
            raise OSError(f"{self.path} has changed since it was opened; open it again, and make a new reader")
        return now


class Fetcher:
    """The library's callback for a reader's remote files, which it knows by their numbers in the list."""

    def __init__(self, files: list[RemoteFile]) -> None:
        failures: deque[BaseException] = deque(maxlen=1)
        self.files = files
        self.failures = failures
        """The latest, which the library cannot carry."""

        def fetch(ranges: Any, count: int, buffer: Any) -> int:
            _fetch(files, np.reshape(ffi.unpack(ranges, 3 * count), (count, 3)).tolist(), buffer)
            return 0

        signature = "int(uint64_t *, size_t, uint8_t *)"
        self.callback = ffi.callback(signature, fetch, 1, lambda _, error, __: failures.append(error))


def _fetch(files: list[RemoteFile], ranges: list[list[int]], buffer: Any) -> None:
    """Puts the ranges' bytes one after another. Each range is a file's number, a start and an end."""
    by_system, offset = defaultdict(list), 0
    for number, start, end in ranges:
        by_system[files[number].system].append((files[number].path, start, end, offset))
        offset += end - start
    try:
        for system, requests in by_system.items():
            paths, starts, ends, _ = map(list, zip(*requests, strict=True))
            for reply, (path, start, end, offset) in zip(system.cat_ranges(paths, starts, ends), requests, strict=True):
                _check_reply(reply, path, start, end)
                ffi.memmove(buffer + offset, reply, len(reply))
    finally:
        # Only a check after the bytes have come shows whose they are. A change also explains any failure.
        with ThreadPoolExecutor() as threads:
            list(threads.map(RemoteFile.check, [files[number] for number in {number for number, *_ in ranges}]))


def _check_reply(reply: Any, path: str, start: int, end: int) -> None:
    if isinstance(reply, BaseException):
        raise OSError(f"bytes {start} to {end} of {path} cannot be fetched: {reply!r}") from reply
    if len(reply) != end - start:
        cause = "the server ignores ranges" if len(reply) > end - start else "the reply was cut short"
        raise OSError(f"{len(reply)} bytes came for bytes {start} to {end} of {path}: {cause}")
