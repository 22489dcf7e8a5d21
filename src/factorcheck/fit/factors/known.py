"""Group intercepts and covariates: terms whose values are known, and whose coefficients need no iteration.

They are eliminated from each feature's normal equations, and then follow from its loadings.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors import kernels
from factorcheck.fit.factors.packed import triangle
from factorcheck.fit.inputs import FitInput
from factorcheck.matrix.tiles import group_totals

#: A covariate that keeps less than this part of its energy among a feature's samples is collinear there.
#: Float32 sums could not tell less from rounding.
COLLINEAR = 1e-5


@dataclass(frozen=True, eq=False)
class KnownDesign:
    """What is known of some samples."""

    #: Each sample's group number, and whether any view has data of it.
    codes: Array
    is_present: Array
    #: Samples x columns: `(covariates - origins) / units`.
    columns: Array
    origins: Array
    units: Array
    n_groups: int

    @classmethod
    def of(cls, inputs: FitInput, is_present: Array) -> "KnownDesign":
        """An indicator becomes 0 and 1, with few ones; any other covariate gets variance 1."""
        codes = inputs.codes
        covariates = np.empty((len(codes), 0)) if inputs.covariates is None else inputs.covariates.to_numpy()
        seen = covariates[is_present]
        low, high, middle = seen.min(axis=0), seen.max(axis=0), seen.mean(axis=0)
        is_indicator = ((seen == low) | (seen == high)).all(axis=0)
        common, rare = np.where(middle - low <= high - middle, [low, high], [high, low])
        origins = np.where(is_indicator, common, middle)
        units = np.where(is_indicator, rare - common, seen.std(axis=0))
        units[units == 0] = 1
        columns = np.where(is_present[:, None], (covariates - origins) / units, 0.0)
        return cls(codes, is_present, columns, origins, units, int(codes.max()) + 1)

    @cached_property
    def first_of_groups(self) -> Array:
        """The position of one sample of each group."""
        return np.unique(self.codes, return_index=True)[1]

    def centred(self, values: Array) -> tuple[Array, Array]:
        """Columns that are 0 at absent samples, less their group means; and those means."""
        sizes = np.bincount(self.codes, self.is_present, self.n_groups)
        means = group_totals(values, self.codes, len(sizes)) / np.maximum(sizes, 1)[:, None]
        return values - means[self.codes] * self.is_present[:, None], means

    def regress(self, scores: Array) -> tuple[Array, Array, Array]:
        """What the known terms leave of `scores`; and the group intercepts and slopes of that regression."""
        left, means = self.centred(scores)
        if not self.columns.size:
            return left, means, np.empty((0, scores.shape[1]))
        within, column_means, inverse = self._least_squares
        slopes = inverse @ (within.T @ left)
        return left - within @ slopes, means - column_means @ slopes, slopes

    @cached_property
    def _least_squares(self) -> tuple[Array, Array, Array]:
        within, means = self.centred(self.columns)
        return within, means, np.linalg.pinv(within.T @ within, hermitian=True)


class ScoreSums(NamedTuple):
    """What the loadings need of the scores, less the known terms' part over each feature's samples.

    Arrays have a column for each feature or, if they are the same for all, a single one.
    """

    #: A row for each factor: inner products with the data. Then one for each covariate, given the later ones.
    all_cross: Array
    #: Packed second moments, likewise.
    all_grams: Array
    #: Groups x (factors, then covariates): means.
    means: Array
    #: A row for each covariate: one over its energy, or 0 where it is collinear.
    inverses: Array

    @classmethod
    def of(cls, cross: Array, grams: Array, totals: Array, weights: Array, rank: int) -> "ScoreSums":
        """From a `cross` that is centred within groups, and `grams` that are not. Both are overwritten.

        `totals` and `weights` are the groups' sums of the scores and covariates, and of ones.
        """
        layout, means = triangle(len(cross)), totals / weights[:, None]
        least = COLLINEAR * grams[layout.diagonal[rank:]]
        for total, mean in zip(totals, means, strict=True):
            kernels.centre_grams(grams, total, mean, layout.places)
        inverses = np.zeros_like(least)
        for column in reversed(range(rank, len(cross))):
            energy, products = grams[layout.diagonal[column]], grams[layout.places[column, :column]]
            np.divide(1, energy, out=inverses[column - rank], where=energy > least[column - rank])
            slopes = products * inverses[column - rank]
            kernels.centre_grams(grams, products, slopes, triangle(column).places)
            cross[:column] -= slopes * cross[column]
        return cls(cross, grams, means, inverses)

    @property
    def rank(self) -> int:
        """The number of factors."""
        return len(self.all_cross) - len(self.inverses)

    @property
    def cross(self) -> Array:
        """The factors' inner products with the data."""
        return self.all_cross[: self.rank]

    @property
    def grams(self) -> Array:
        """The factors' packed second moments."""
        return self.all_grams[: len(triangle(self.rank).rows)]

    @property
    def covariate_squares(self) -> Array:
        """By feature, the sum of squares that the covariates explain alone."""
        return np.asarray((np.square(self.all_cross[self.rank :]) * self.inverses).sum(axis=0))

    def known_terms(self, loadings: Array) -> tuple[Array, Array]:
        """Given the loadings: the covariates' coefficients, and the intercepts less the group means."""
        places, found = triangle(len(self.all_cross)).places, loadings
        if len(self.inverses):
            found = np.vstack([loadings, np.empty((len(self.inverses), loadings.shape[1]))])
        for column, inverse in enumerate(self.inverses, self.rank):
            fitted = (self.all_grams[places[column, :column]] * found[:column]).sum(axis=0)
            found[column] = (self.all_cross[column] - fitted) * inverse
        if self.means.shape[2] == 1:
            return found[self.rank :], -self.means[:, :, 0] @ found
        return found[self.rank :], -np.einsum("gkd,kd->gd", self.means, found)
