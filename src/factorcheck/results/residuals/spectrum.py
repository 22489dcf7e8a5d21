"""Leading singular values of a dense matrix, and the size that chance gives them."""

import numpy as np

from factorcheck.core.types import Array
from factorcheck.linalg.svd import gram_svd, randomised_svd

#: Chance is the largest of up to this many sign-flipped copies. Large matrices vary little and get fewer.
MOST_DRAWS, DRAW_CELLS = 5, 2**18
#: Up to this many rows or columns the decomposition is exact. Beyond, it is that of a Krylov subspace:
#: accurate for components that stand out, and a few percent low for those that noise makes.
EXACT_SIDE, KRYLOV_STEPS = 256, 3
#: A sketch has a few more columns than are wanted, and never very few: the last ones converge slowly.
SPARE_COLUMNS, LEAST_COLUMNS = 3, 8
#: It only pays where the short side has this many rows for each component.
ROWS_PER_COMPONENT = 6
#: A component with less than this of the first one's energy is rounding error in float32.
NEGLIGIBLE = 1e-6
#: Noise seldom passes `chance_level`, itself an estimate, by this factor plus this many Tracy-Widom units.
CHANCE_MARGIN, TRACY_WIDOM_UNITS = 1.04, 1.3


def leading_components(values: Array, count: int) -> tuple[Array, Array, Array]:
    """Up to `count` non-zero singular values, with their left and right vectors."""
    wide = values if len(values) <= values.shape[1] else values.T
    if not wide.size:
        return np.empty(0), np.empty((len(values), 0)), np.empty((values.shape[1], 0))
    if len(wide) <= max(EXACT_SIDE, ROWS_PER_COMPONENT * count):
        short, long, energies = gram_svd(wide, count)
    else:
        shape = max(count + SPARE_COLUMNS, LEAST_COLUMNS), wide.shape[1]
        sketch = wide @ np.random.default_rng(0).standard_normal(shape).astype(wide.dtype).T
        short, long, energies = randomised_svd(wide, sketch, KRYLOV_STEPS, count=count, krylov=True)
    kept = energies > NEGLIGIBLE * energies[0]
    singular = np.sqrt(energies[kept])
    short, long = short[:, kept].astype(float), long[:, kept] / singular
    left, right = (short, long) if wide is values else (long, short)
    sign = np.sign(right[np.abs(right).argmax(axis=0), np.arange(len(singular))])
    return singular, left * sign, right * sign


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
    return float(CHANCE_MARGIN + TRACY_WIDOM_UNITS * (n**-0.5 + p**-0.5) ** (1 / 3) / (n**0.5 + p**0.5))
