"""Leading singular vectors by random sketches (Halko, Martinsson and Tropp, 2011), and orthonormal bases."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import eigh, qr

from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array

#: By the size of a number in bytes: with this much energy in every direction, a basis made from the Gram
#: matrix is orthonormal to about 1e-6 in float32 and 1e-10 in float64.
WELL_CONDITIONED = {4: 1e-10, 8: 1e-6}
#: Columns of length 1 put less energy than this in a direction only through rounding.
DEPENDENT = 1e-9


class Operator(Protocol):
    """A matrix that is known only by its products."""

    def times(self, right: Array, /) -> Array:
        """`matrix @ right`."""

    def transposed_times(self, left: Array, /) -> Array:
        """`matrix.T @ left`."""


class SingularPairs(NamedTuple):
    """Largest first. `left @ right.T` approximates the matrix."""

    #: Unit vectors.
    left: Array
    #: `matrix.T @ left`: the right vectors times their singular values.
    right: Array
    #: The squared singular values, in float64.
    energies: Array


def randomised_svd(
    matrix: Array | Operator,
    sketch: Array,
    steps: int,
    *,
    count: int | None = None,
    orthogonal_to: Array | None = None,
    krylov: bool = False,
) -> SingularPairs:
    """The best `count` pairs in the span of `(matrix @ matrix.T) ** steps @ sketch`; by default, all.

    `sketch` has the matrix's rows, and is usually its product with random columns. With `krylov` the spans
    of all steps are searched together. Without it, the left vectors can be kept `orthogonal_to` some columns.
    """
    lefts: list[Array] = []
    rights: list[Array] = []
    for step in range(steps + 1):
        if step:
            # Alone, a block would lose its weak directions to rounding in two products on end.
            right = rights[-1] if krylov else _full_basis(rights[-1])
            sketch = matrix @ right if isinstance(matrix, np.ndarray) else matrix.times(right)
        if not krylov:
            lefts, rights = [], []
        left = _full_basis(sketch, np.hstack(lefts) if lefts else orthogonal_to)
        lefts.append(left)
        right = (left.T @ matrix).T if isinstance(matrix, np.ndarray) else matrix.transposed_times(left)
        rights.append(right)
    # One block may span a wide range of sizes, which takes float64. Krylov serves only the strongest pairs.
    basis, reduced = np.hstack(lefts), np.vstack([own.T for own in rights], dtype=None if krylov else float)
    within = gram_svd(reduced, count)
    left, right = basis @ within.left.astype(basis.dtype), within.right.astype(rights[0].dtype, copy=False)
    return SingularPairs(left, right, within.energies)


def gram_svd(matrix: Array, count: int | None = None) -> SingularPairs:
    """The leading pairs of a matrix with few rows, exactly, from the products of those rows."""
    size = len(matrix)
    wanted = None if count is None or count >= size else (size - count, size - 1)
    energies, vectors = eigh((matrix @ matrix.T).astype(float), subset_by_index=wanted, check_finite=False)
    left = np.ascontiguousarray(vectors[:, ::-1], matrix.dtype)
    return SingularPairs(left, matrix.T @ left, np.maximum(energies[::-1], 0))


def orthonormal(columns: Array, least: float = DEPENDENT) -> Array:
    """A basis of the directions in which the columns, scaled to length 1, have more energy than `least`."""
    precise = columns.astype(float, copy=False)
    gram = precise.T @ precise
    gains = np.nan_to_num(ratio(1.0, np.sqrt(gram.diagonal())))[:, None]
    energies, rotation = np.linalg.eigh(gains * gram * gains.T)
    kept = energies > least
    return np.asarray(precise @ (gains * rotation[:, kept] / np.sqrt(energies[kept])), columns.dtype)


def _full_basis(columns: Array, fixed: Array | None = None) -> Array:
    """Of the same width, and orthogonal to `fixed`. Dependent columns give other directions, then zeros."""
    if fixed is None or not fixed.size:
        fixed, basis = columns[:, :0], orthonormal(columns, WELL_CONDITIONED[columns.itemsize])
        if basis.shape == columns.shape:  # Several times faster than QR, for tall matrices.
            return basis
    basis = qr(np.hstack([fixed, columns]), mode="economic", check_finite=False)[0][:, fixed.shape[1] :]
    return np.pad(basis, [(0, 0), (0, columns.shape[1] - basis.shape[1])])
