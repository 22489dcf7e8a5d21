"""Leading singular values of a dense matrix, and the size that chance gives them."""

import numpy as np
from scipy.linalg import eigh, qr

from factorcheck.core.types import Array

#: Chance is the largest of up to this many sign-flipped copies. Large matrices vary little and get fewer.
MOST_DRAWS, DRAW_CELLS = 5, 2**18
#: Up to this many rows or columns the decomposition is exact. Beyond, it is that of a Krylov subspace:
#: accurate for components that stand out, and a few percent low for those that noise makes.
EXACT_SIDE, KRYLOV_STEPS = 256, 4


def leading_components(values: Array, count: int) -> tuple[Array, Array, Array]:
    """Up to `count` non-zero singular values, with their left and right vectors."""
    wide = values if len(values) <= values.shape[1] else values.T
    if not wide.size:
        return np.empty(0), np.empty((len(values), 0)), np.empty((values.shape[1], 0))
    basis, reduced = (None, wide) if len(wide) <= max(EXACT_SIDE, 6 * count) else _krylov(wide, count)
    size = len(reduced)
    gram = (reduced @ reduced.T).astype(float)
    energies, vectors = eigh(gram, subset_by_index=(max(size - count, 0), size - 1), check_finite=False)
    kept = np.flatnonzero(energies > 1e-6 * max(energies[-1], 0))[::-1]
    singular, short = np.sqrt(energies[kept]), vectors[:, kept]
    long = (reduced.T @ short.astype(values.dtype)) / singular
    short = short if basis is None else basis @ short
    left, right = (short, long) if wide is values else (long, short)
    sign = np.sign(right[np.abs(right).argmax(axis=0), np.arange(len(singular))])
    return singular, left * sign, right * sign


def _krylov(wide: Array, count: int) -> tuple[Array, Array]:
    """An orthonormal basis of the short side, and the matrix in that basis."""
    rng = np.random.default_rng(0)
    width = max(count + 3, 8)
    rows = [rng.standard_normal((width, wide.shape[1])).astype(wide.dtype)]
    basis = np.empty((len(wide), 0), wide.dtype)
    for _ in range(KRYLOV_STEPS):
        # One QR of everything keeps the basis orthonormal even when the matrix has low rank.
        basis = qr(np.hstack([basis, wide @ rows[-1].T]), mode="economic", check_finite=False)[0]
        rows.append(basis[:, -width:].T @ wide)
    return basis, np.concatenate(rows[1:])


def chance_level(values: Array, rank: int, n_groups: int, rng: np.random.Generator) -> float:
    """The leading singular value that noise of the same entry sizes reaches.

    Random signs keep unequal noise and heavy tails, and destroy everything else. A fit also packs the
    residuals into fewer dimensions than the flipped copy fills, which the last factor allows for.
    """
    n, p = (max(int(np.count_nonzero(values.any(axis=axis))), 1) for axis in (1, 0))
    largest = 0.0
    for _ in range(int(np.clip(DRAW_CELLS // values.size, 1, MOST_DRAWS))):
        bits = np.unpackbits(rng.integers(256, size=values.size // 8 + 1, dtype=np.uint8), count=values.size)
        flipped = values * (1 - 2 * bits.view(np.int8)).reshape(values.shape)
        largest = leading_components(flipped, 1)[0].max(initial=largest)
    free_n, free_p = max(n - rank - n_groups, 1), max(p - rank, 1)
    return float(largest * (free_n**-0.5 + free_p**-0.5) / (n**-0.5 + p**-0.5))


def surely_above(n: int, p: int) -> float:
    """The multiple of `chance_level` that noise of this shape seldom passes: Tracy and Widom's scale."""
    return float(1.04 + 1.3 * (n**-0.5 + p**-0.5) ** (1 / 3) / (n**0.5 + p**0.5))
