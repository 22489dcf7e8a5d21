"""The dispersion of a view of counts around its fit."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.fit.dispersion import Dispersions
from factorcheck.fit.nmf.views import NmfView, ViewFit
from factorcheck.matrix.blocks import Partial
from factorcheck.matrix.standardised import StandardisedBlock

#: A feature whose dispersion adds less than this part to its variance is Poisson. Its zeros need no visit.
NEGLIGIBLE = 0.05
#: The dispersion that weighs the entries before any has been measured.
FIRST_GUESS = 0.5
#: Counts are Poisson unless their pooled dispersion is this many standard errors above 0.
SIGNIFICANT = 3.0
#: Shrinkage begins at each feature's own estimate, within this range, and is settled after these steps.
FIRST_RANGE, SHRINKAGE_STEPS = (0.01, 10.0), 8


def with_dispersion(family: Family, dispersion: Array) -> Family:
    """The same loss with another dispersion."""
    parameters: dict[str, Any] = {"dispersion": dispersion}
    return replace(family, **parameters)


def lacks_dispersion(family: Family) -> bool:
    """Whether the fit has to estimate it."""
    return "dispersion" in family.feature_parameters and not len(vars(family)["dispersion"])


def around_depth(view: NmfView, dtype: Any) -> Family:
    """The view's loss with the dispersion that depth and groups leave, which is the same for every rank."""
    depths = view.row_means[:, None] / view.row_means.mean()
    fit = ViewFit(view.feature_means[:, None].astype(dtype), view.first_scales)
    family = with_dispersion(view.family, np.full(len(view.feature_means), FIRST_GUESS))
    return around_fit(view, family, depths.astype(dtype), fit)


def around_fit(view: NmfView, guess: Family, scores: Array, fit: ViewFit) -> Family:
    """The view's loss with the dispersion around a fit, from one pass. `scores` are by row."""
    blocks, rank = view.standardised(scores.dtype.type).blocks, scores.shape[1]
    found = blocks.fold(
        partial(_sums, guess, fit), scores, view.groups, label="Measuring the dispersion"
    ).sums
    # With `w = 1 / (1 + dispersion * fit)²` at the guess: the sums of `w (x - fit)²`, `w x` and `w fit²`.
    squares, counts, energies = found["moments"]
    seen = np.flatnonzero((view.feature_means > 0) & (energies > 0))
    excess, energies = (squares / (1 - view.leverage(rank)) - counts)[seen], energies[seen]
    dispersion = np.zeros(len(counts))
    if excess.sum() <= SIGNIFICANT * np.sqrt(2 * energies.sum()):
        return with_dispersion(view.family, dispersion)
    # The fit's level where most of a feature's counts lie.
    loadings = fit.loadings[seen].astype(float)
    levels = np.einsum("jk,jk->j", loadings @ (scores.T @ scores), loadings) / (loadings @ scores.sum(axis=0))
    alone, at_guess = excess / energies, energies * np.square(1 + vars(guess)["dispersion"][seen] * levels)
    estimate = Dispersions.of(np.clip(alone, *FIRST_RANGE), np.log(view.feature_means[seen]))
    for _ in range(SHRINKAGE_STEPS):
        now = np.exp(estimate.logs)
        information = at_guess * np.square(now / (1 + now * levels)) / 2
        estimate = estimate.stepped(information * (1 - alone / now), information)
    now = np.exp(estimate.logs)
    dispersion[seen] = now * (now * levels > NEGLIGIBLE)
    return with_dispersion(view.family, dispersion)


def _sums(family: Family, fit: ViewFit, block: StandardisedBlock, scores: Array, groups: Array) -> Partial:
    sums = np.zeros((3, block.shape[1]))
    for span, x, gaps in block.tiles():
        means = scores[span] @ fit.loadings.T
        if fit.scales is not None:
            means *= fit.scales[groups[span]]
        means.put(gaps, 0)
        sums += family.dispersion_sums(x, means)
    return Partial({"moments": sums})
