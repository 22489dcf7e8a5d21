"""The caller's own matrix, which they may go on to change while results still read it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_intdigest

from factorcheck.core.errors import InputError
from factorcheck.core.types import Array, Block
from factorcheck.matrix.base import InMemory, Matrix
from factorcheck.matrix.threads import in_order, single_blas_thread

#: A matrix of up to this many bytes is copied, so that its results outlive any change.
COPIED_BYTES = 2**24
#: A larger one is hashed in pieces of about this size, which threads share.
PIECE_BYTES = 2**22

_verified: ContextVar[set[Matrix] | None] = ContextVar("verified", default=None)


class Borrowed(InMemory):
    """Too large to copy, so a hash of every value tells whether it is still what it was."""

    def __init__(self, values: Block, what: str) -> None:
        super().__init__(values)
        self._what, self._hashes = what, _hashes(values)
        _is_first_use(self)

    def require_unchanged(self) -> None:
        if _is_first_use(self) and _hashes(self.values) != self._hashes:
            raise InputError(
                f"{self._what}: the matrix was changed in place after it was read, so its values no longer "
                "belong with these results. Read and check it again, or change a copy."
            )


def held(values: Block, what: str) -> Matrix:
    """The caller's array or CSR matrix, safe from whatever they do to it later."""
    if sum(array.nbytes for array in _arrays(values)) > COPIED_BYTES:
        return Borrowed(values, what)
    return InMemory(values.copy() if sparse.issparse(values) else values.copy(order="K"))


@contextmanager
def one_call() -> Iterator[None]:
    """Marks work during which the caller cannot change anything, so that each matrix is hashed once.

    BLAS keeps to one thread throughout. Workers that a small product woke would spin through the next pass.
    """
    token = _verified.set(set() if _verified.get() is None else _verified.get())
    try:
        with single_blas_thread():
            yield
    finally:
        _verified.reset(token)


def _is_first_use(matrix: Matrix) -> bool:
    verified = _verified.get()
    if verified is None:
        return True
    is_new = matrix not in verified
    verified.add(matrix)
    return is_new


def _arrays(values: Block) -> list[Array]:
    if sparse.issparse(values):
        return [values.data, values.indices, values.indptr]
    return [values.T if values.strides[0] < values.strides[1] else values]


def _hashes(values: Block) -> list[int]:
    pieces = [
        piece
        for array in _arrays(values)
        for piece in np.array_split(array, max(min(array.nbytes // PIECE_BYTES, len(array)), 1))
    ]
    return list(in_order(lambda piece: xxh3_64_intdigest(np.ascontiguousarray(piece).data), pieces))
