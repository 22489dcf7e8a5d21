"""Pairing the factors of two fits by their scores."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from factorcheck.core.numerics import unit_columns
from factorcheck.core.types import Array


def correlations(scores: Array, other: Array, groups: Array) -> Array:
    """Factors x other factors, within groups; 0 for a factor whose scores are constant."""
    left, right = (np.nan_to_num(unit_columns(own, groups)) for own in (scores, other))
    return np.asarray(np.clip(left.T @ right, -1, 1))


def partners(likeness: Array) -> Array:
    """For each row, its column in the one-to-one pairing of greatest total likeness; -1 if it has none."""
    # Squares favour one close pair over two middling ones.
    rows, columns = linear_sum_assignment(np.square(np.maximum(likeness, 0)), maximize=True)
    found = np.full(len(likeness), -1)
    found[rows] = columns
    return found
