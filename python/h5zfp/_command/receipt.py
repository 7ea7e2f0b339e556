"""The proof that a file is the copy of an input, by which a second run may skip that input.

A receipt follows the end of the HDF5 file, where no reader looks. It has the SHA-256 digests of the input, of what was
asked for the input's datasets, and of the copy itself, and then a mark.
"""

import filecmp
import os
from collections.abc import Iterable

from .request import Job, Request, wishes_for
from .tree import Tree, has_datasets, open_tree

_MARK = b"\x89h5copy\n"
_DIGEST_BYTES, _READ_BYTES = 32, 1 << 20

SIZE = 3 * _DIGEST_BYTES + len(_MARK)


def origin_of(source: Tree, request: Request) -> bytes:
    """The first two digests. A bound for a name that this file lacks makes no difference."""
    return _digest_of_file(source.path) + _digest_of_request(source, request)


def append(path: str, origin: bytes) -> None:
    receipt = origin + _digest_of_file(path) + _MARK
    with open(path, "ab") as file:
        file.write(receipt)


def doubt_about(job: Job) -> str | None:
    """What speaks against an existing OUT, if anything does."""
    if filecmp.cmp(job.source, job.target, shallow=False):
        return None
    length = os.path.getsize(job.target) - SIZE
    with open(job.target, "rb") as file:
        file.seek(max(0, length))
        of_input, of_request, of_copy, mark = (file.read(_DIGEST_BYTES) for _ in range(4))
    if mark != _MARK or not has_datasets(job.source):
        return "is not a copy of the input that --out-dir wrote, or has been changed"
    if of_input != _digest_of_file(job.source):
        return "is not a copy of the input, but of another file or an earlier version"
    if of_copy != _digest_of_file(job.target, length):
        return "has been changed since it was written"
    with open_tree(job.source, with_values=False) as source:
        return None if of_request == _digest_of_request(source, job.request) else "was written with other options"


def _digest_of_request(source: Tree, request: Request) -> bytes:
    wishes = [
        (name, sorted((wish.mode or {}).items()), int(wish.scope), wish.chunks, wish.read, wish.missing)
        for name, wish in wishes_for(source, request).items()
    ]
    return _digest_of([ascii([bool(request.bounds), wishes]).encode()])


def _digest_of_file(path: str, length: int | None = None) -> bytes:
    length = os.path.getsize(path) if length is None else length
    with open(path, "rb") as file:
        return _digest_of(file.read(min(_READ_BYTES, length - start)) for start in range(0, length, _READ_BYTES))


def _digest_of(pieces: Iterable[bytes]) -> bytes:
    # This loads OpenSSL, which costs 4 MiB that a single file's run has no need to spend.
    import hashlib

    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.digest()
