"""Pairing the columns of two matrices."""

import numpy as np

from factorcheck.core.numerics import ratio, unit_columns
from factorcheck.core.types import Array


def cosines(one: Array, other: Array) -> Array:
    """Columns x other columns; 0 for a column of zeros."""
    sizes = np.outer(np.linalg.norm(one, axis=0), np.linalg.norm(other, axis=0))
    return np.asarray(np.clip(np.nan_to_num(ratio(one.T @ other, sizes)), -1, 1))


def correlations(scores: Array, other: Array, groups: Array) -> Array:
    """Factors x other factors, within groups; 0 for a factor whose scores are constant."""
    left, right = (np.nan_to_num(unit_columns(own, groups)) for own in (scores, other))
    return np.asarray(np.clip(left.T @ right, -1, 1))


def partners(likeness: Array) -> Array:
    """For each row, its column in the one-to-one pairing of greatest total likeness; -1 if it has none."""
    from scipy.optimize import linear_sum_assignment

    # Squares favour one close pair over two middling ones.
    rows, columns = linear_sum_assignment(np.square(np.maximum(likeness, 0)), maximize=True)
    found = np.full(len(likeness), -1)
    found[rows] = columns
    return found
