"""The share of a view that a factor takes when it is fitted to noise alone."""

from typing import NamedTuple

import numpy as np

from factorcheck.core.numerics import centre_within
from factorcheck.core.types import Array
from factorcheck.results.residuals.spectrum import surely_above
from factorcheck.stats.flat import flat_scores, flattened
from factorcheck.stats.tables import Energies
from factorcheck.study.aligned import AlignedView

#: With fewer residual degrees of freedom, the noise is too little known to judge by.
FEWEST_DEGREES = 100
#: A view without noise still has rounding, and factors that are not quite converged.
LEAST_SHARE = 1e-5
#: Small counts have a mean deviance well under 1, but a factor gains nearly as much from them as from unit
#: noise: about this power of the mean deviance, in Poisson draws with 95% zeros.
SMALL_COUNTS_POWER = 0.25
#: A factor whose best scale is this close to 1 was fitted by plain least squares.
AT_OPTIMUM = 1e-4


class NoiseLevel(NamedTuple):
    """The share, NaN if it is unknown, and the numbers of samples and of features that vary."""

    share: float
    n: int
    p: int


def noise_level(view: AlignedView, energies: Energies, gains: Array, whole: float) -> NoiseLevel:
    """`gains` are the factors' parts of the fall from the loss `whole`.

    Factors that were fitted to noise have taken some of it out of the residuals. So they are put back, the
    weakest first, until one stands out.
    """
    summary, family = view.summary, view.family
    varies, used = summary.total_ss > 0, np.flatnonzero(gains)
    n_groups = sum(bool(group.count.any()) for group in summary.groups)
    n, p, rank = int(np.count_nonzero(summary.row_count)) - n_groups, int(varies.sum()), len(used)
    if rank >= min(n, p) or (n - rank) * (p - rank) < FEWEST_DEGREES or not np.isfinite(gains.sum()):
        return NoiseLevel(np.nan, n, p)
    if family.is_quadratic and view.predictor.size_factors is None and not view.parts:
        left, held = _variances(view, energies, varies)
    else:
        count = summary.overall.count[varies].sum()
        left, held = np.array([2 * energies.deviance / count]), np.sqrt(2 * np.abs(gains)[None] / count)

    def gain_of_noise(variances: Array, rank: int) -> float:
        variances = variances * n * p / ((n - rank) * (p - rank))
        if view.sums.has_distribution:
            most = variances if family.describes_counts else 1.0  # Only counts can be overdispersed.
            variances = np.where(variances < 1, variances**SMALL_COUNTS_POWER, most)
        return _largest_eigenvalue(variances, n, p) * surely_above(n, p) ** 2 / 2

    level = gain_of_noise(left, rank)
    for factor in used[np.argsort(np.abs(gains[used]), kind="stable")]:
        # At most as much as is left: a factor that is all of one feature is not that feature's noise.
        left, rank = left + np.minimum(held[:, factor] ** 2, left), rank - 1
        if abs(gains[factor]) > (with_it := gain_of_noise(left, rank)):
            level = min(level, with_it)
            break
        level = with_it
    return NoiseLevel(max(level / whole, LEAST_SHARE), n, p)


def is_least_squares(energies: Energies) -> Array:
    """Whether each factor takes all that it can. One that was shrunk, or given, takes less from noise."""
    slope = energies.data_cross - energies.gram.sum(axis=0) - energies.known_overlap
    return np.asarray(np.abs(slope) <= AT_OPTIMUM * np.diag(energies.gram))


def _variances(view: AlignedView, energies: Energies, varies: Array) -> tuple[Array, Array]:
    """By feature: about its residual variance, without another pass; and the spread of each component."""
    observed, count = view.summary.row_count > 0, view.summary.overall.count[varies]
    scores = centre_within(flat_scores(view.predictor)[observed], view.groups[observed])
    covariance = scores.T @ scores / len(scores)
    loadings = flattened(view.predictor.select(slice(0)), 0).loadings[varies]
    total = view.summary.total_ss[varies] / count
    left = np.maximum(total - np.einsum("jk,jk->j", loadings @ covariance, loadings), 0.0)
    left = left if left.any() else total
    left = left * max(energies.residual_ss - energies.offset_ss, 0.0) / (left @ count)
    return left, loadings * np.sqrt(np.diag(covariance))


def _largest_eigenvalue(variances: Array, n: int, p: int) -> float:
    """The edge of the Marchenko-Pastur law, for features with these variances or all with this one."""
    if len(variances) == 1 or not variances.any():
        return float(variances.max() * (n**0.5 + p**0.5) ** 2)
    # Features of about the same variance count alike.
    bins = (variances * (255 / variances.max())).astype(int)
    counts = np.bincount(bins)
    levels = np.bincount(bins, variances) / np.maximum(counts, 1)
    beyond = variances.max() * (1 + np.geomspace(1e-3, 1e3, 64))[:, None]
    return float(np.min(beyond[:, 0] * (n + (counts * levels / (beyond - levels)).sum(axis=1))))
