"""The regression of each feature's working response on the scores, from the sums of one pass."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors import kernels
from factorcheck.fit.factors.known import ScoreSums
from factorcheck.fit.factors.packed import triangle

#: The precision of the weak normal prior on coefficients, and on intercepts around the baseline. It keeps
#: them finite for a feature that is absent from a batch.
KNOWN_PRECISION = 1 / 16
#: That on the intercepts of several groups. The fit is judged against each group's own rates, which it could
#: not reach under the other prior where a feature is abundant in some groups and absent from the rest.
GROUP_PRECISION = 1 / 400


class WeightedRegression(NamedTuple):
    """With the known terms eliminated, under their priors. Arrays have a column for each feature."""

    sums: ScoreSums
    #: By group: the step that the intercepts would take without anything else.
    mean_responses: Array
    #: The negative ELBO that the expansion gives the known terms alone, and the size of its parts.
    null_loss: float
    magnitudes: Array
    #: The sum of the entries' weights.
    weights: Array
    #: The loss's slope along the log dispersion, and the information about that.
    slope: Array
    information: Array
    #: The degrees of freedom that the scores, depths and known terms take from the feature.
    leverage: Array

    @classmethod
    def of(
        cls, found: Mapping[Hashable, Array], slopes: Array, offsets: Array, rank: int
    ) -> "WeightedRegression":
        """From what `feature_sums` found at these `slopes` (loadings, then coefficients) and `offsets`.

        Its extras were the covariances of the depth's correction, with each score and with itself.
        """
        layout, absent = triangle(len(slopes)), np.zeros((2, slopes.shape[1], len(slopes) + 1))
        by_group = np.array([found.get(group, absent) for group in range(len(offsets))])
        responses, totals = by_group.transpose(1, 0, 3, 2)
        precision = GROUP_PRECISION if len(offsets) > 1 else KNOWN_PRECISION
        cross, weights = responses[:, :-1].sum(axis=0), totals[:, -1] + precision
        loss, slope, information, fitted_squares = found["likelihood"]
        grams, with_depth = np.split(found["grams"].T.astype(float, order="C"), [len(layout.rows)])
        leverage = kernels.quadratic_forms(grams, layout.places, slopes) - fitted_squares
        leverage += 2 * (slopes[:rank] * with_depth[:rank]).sum(axis=0) + with_depth[rank]
        # The expansion's value at its origin: the present intercepts, and nothing else.
        origin = loss + (slopes * cross).sum(axis=0) + (with_depth[rank] - fitted_squares) / 2
        origin += precision * np.square(offsets).sum(axis=0) / 2

        means = (responses[:, -1] - precision * offsets) / weights
        cross -= np.einsum("gkd,gd->kd", totals[:, :-1], means)
        cross[:rank] -= with_depth[:rank]
        grams[layout.diagonal[rank:]] += KNOWN_PRECISION
        sums = ScoreSums.of(cross, grams, np.ascontiguousarray(totals[:, :-1]), weights, rank)

        variances = np.vstack([1 / weights, sums.inverses])
        precisions = np.repeat([precision, KNOWN_PRECISION], [len(weights), len(sums.inverses)])[:, None]
        leverage += (1 - precisions * variances).sum(axis=0, where=variances > 0)
        explained = sums.covariate_squares.sum() + (weights * np.square(means)).sum()
        null_loss = origin.sum() - (np.log(variances[variances > 0]).sum() + explained) / 2
        magnitudes = fitted_squares + np.abs(loss)
        return cls(sums, means, null_loss, magnitudes, weights.sum(axis=0), slope, information, leverage)
