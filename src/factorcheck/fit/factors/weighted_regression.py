"""The regression of each feature's working response on the scores, and the pass that gives its sums.

Near the present fit, a view with a link is a Gaussian one whose entries are weighted by the loss's curvature.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from factorcheck.core.types import Array
from factorcheck.fit.factors import kernels
from factorcheck.fit.factors.known import ScoreSums
from factorcheck.fit.factors.packed import triangle
from factorcheck.linalg.tiled import Expansion, TiledBlock
from factorcheck.matrix.blocks import Partial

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


def feature_sums(
    fit: Expansion, block: TiledBlock, design: Array, offsets: Array, covariances: Array, extras: Array
) -> Partial:
    """For each feature, the sums of a weighted regression of its working response on the design.

    The working response leaves out the intercept. `covariances` are those of the rows' scores, packed.
    The weighted sums of `extras` follow those of the second moments.
    """
    layout, n_columns = triangle(design.shape[1]), design.shape[1]
    grams, likelihood = (
        np.zeros((block.width, len(layout.rows) + extras.shape[1]), np.float32),
        np.zeros((4, block.width)),
    )
    by_group: dict[Hashable, Array] = {}
    for group, rows, tiles in block.by_panel():
        own, own_offsets = design[rows].T.astype(np.float32, order="C"), offsets[rows].astype(np.float32)
        linear = np.vstack([own, np.ones(len(rows), np.float32)]).T.copy()
        squares = np.hstack(
            [linear[:, layout.rows] * linear[:, layout.columns], extras[rows]], dtype=np.float32
        )
        squares[:, : covariances.shape[1]] += covariances[rows]
        # Most products with the indicators of batches are 0 throughout a panel.
        is_used = squares.any(axis=0)
        used = slice(None) if is_used.all() else np.flatnonzero(is_used)
        moments = np.hstack([linear, squares[:, used]])
        if group not in by_group:
            by_group[group] = np.zeros((2, block.width, n_columns + 1))
        responses, totals = by_group[group]
        for features, x in tiles:
            fitted, sums = fit.slopes[features] @ own, np.zeros((4, len(x)))
            residuals, weights = fit.newton_terms(x, fitted.copy(), group, own_offsets, features, sums)
            kernels.working_response(residuals, weights, fitted, sums[3])
            products = weights @ moments
            responses[features] += residuals @ linear
            totals[features] += products[:, : n_columns + 1]
            grams[features, used] += products[:, n_columns + 1 :]
            likelihood[:, features] += sums
    return Partial({"grams": grams, "likelihood": likelihood, **by_group})
