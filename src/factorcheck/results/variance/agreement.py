"""Whether two views, each on its own, place the samples alike along a factor."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from factorcheck.core.numerics import centre_within, ratio, unit_columns
from factorcheck.core.types import Array
from factorcheck.linalg.solver import Constraints, solve_scores
from factorcheck.linalg.terms import LossTerm
from factorcheck.matrix.blocks import gather
from factorcheck.stats.depth import has_depth
from factorcheck.study.aligned import AlignedView, Study
from factorcheck.study.subsample import Sampler

#: A correlation over this many samples is known to about 0.015.
MOST_SAMPLES = 5000
#: Wide views get fewer samples, so that the time is bounded.
MOST_ENTRIES = 2**23
#: Any loss but squared error takes many steps. It gets the features that say most, and fewer entries.
MOST_FEATURES, MOST_ITERATED_ENTRIES = 2000, 2**20
#: Scores that are right to this part give a correlation that is right to three digits.
TOLERANCE = 1e-2
#: The noise of a perfect fit, as a part of the view's variation. It picks the shortest of equal scores.
LEAST_NOISE = 1e-10
#: A prediction needs samples x samples. This many give a correlation to 0.05.
MOST_PREDICTED = 400
#: The ridges that are tried, as multiples of the mean eigenvalue.
RIDGES = (0.1, 0.5, 2.5, 12.5)
#: A correlation under this many standard errors may be chance.
CHANCE_ERRORS = 3


def agreement_table(study: Study, present: Array, active: Array) -> pd.DataFrame:
    """By (factor, view, other). `present` and `active` are views x factors."""
    sampler, views = Sampler(study), list(study.views.values())
    records = []
    for pair in map(list, combinations(range(len(views)), 2)):
        both = views[pair[0]], views[pair[1]]
        correlation, count = _correlations(sampler, both, present[pair], active[pair])
        records += [(k, *pair, correlation[k], count[k], active[pair, k].all()) for k in range(len(count))]
    levels = {"factor": study.factors, "view": list(study.views), "other": list(study.views)}
    table = pd.DataFrame(sorted(records), columns=[*levels, "correlation", "n_samples", "active_in_both"])
    # Codes in the model's own order keep the index sorted, which pandas needs to look rows up quietly.
    codes = [table.pop(level).astype(int) for level in levels]
    index = pd.MultiIndex(list(levels.values()), codes, names=list(levels))
    return table.astype({"correlation": float}).set_axis(index)


def _correlations(
    sampler: Sampler, views: tuple[AlignedView, AlignedView], present: Array, active: Array
) -> tuple[Array, Array]:
    """For each factor, the correlation and the number of samples behind it."""
    common = sampler.study.common_rows(*views)

    def some(most: int) -> list[Array]:
        kept = np.searchsorted(common[0], sampler.rows(views[0], most, common[0]))
        return [rows[kept] for rows in common]

    rows = some(min(MOST_SAMPLES, *map(_affordable_rows, views)))
    correlation, count = np.full(active.shape[1], np.nan), np.full(active.shape[1], len(rows[0]))
    if len(rows[0]) < 3 or sampler.study.model.parts:
        return correlation, count
    groups, is_lopsided = views[0].groups[rows[0]], active[0] != active[1]
    if (wanted := present.all(axis=0) & ~is_lopsided).any():
        own, theirs = (
            unit_columns(scores_from_view(*pair), groups) for pair in zip(views, rows, strict=True)
        )
        correlation[wanted] = (own * theirs).sum(axis=0)[wanted]
    rows = some(min(MOST_PREDICTED, *(MOST_ENTRIES // len(view.features) for view in views)))
    for weak, strong in ((0, 1), (1, 0)):
        if (wanted := is_lopsided & active[strong]).any():
            found = predictability(views[weak], rows[weak], views[strong].scores[rows[strong]][:, wanted])
            is_known = present[weak, wanted] | (found > CHANCE_ERRORS / np.sqrt(len(rows[0])))
            correlation[wanted], count[wanted] = np.where(is_known, found, np.nan), len(rows[0])
    return correlation, count


def _affordable_rows(view: AlignedView) -> int:
    if view.family.is_quadratic:
        return MOST_ENTRIES // len(view.features)
    return MOST_ITERATED_ENTRIES // min(len(view.features), MOST_FEATURES)


def scores_from_view(view: AlignedView, rows: Array) -> Array:
    """The most probable scores given this view's observed entries alone, under its own loss.

    The prior takes each factor's mean and spread from the model's scores, and reads nothing else of them.
    Without it, a sample with a few observed entries gets wild scores that decide the correlation.
    """
    fit, family, order = view.predictor, view.family, np.argsort(rows)
    scores = view.scores[view.summary.row_count > 0]
    # Only the signs of its terms keep such a fit in range. Its prior is centred on 0.
    nonnegative = fit.is_nonnegative and family.link.is_identity and not family.is_quadratic
    centre = np.zeros(scores.shape[1]) if nonnegative else scores.mean(axis=0)
    spread = np.sqrt(np.mean(np.square(scores - centre), axis=0))
    fit = replace(fit, loadings=fit.loadings * spread, intercepts=fit.intercepts + fit.loadings @ centre)
    columns = np.arange(len(view.features))
    if not family.is_quadratic and len(columns) > MOST_FEATURES:
        columns = _most_telling(view, fit.loadings)
    weights = np.full(len(columns), 1 / _noise(view))
    term = LossTerm(
        view.matrix.select(rows[order], columns), order, fit.select(rows[order], columns), weights
    )
    prior = Constraints(nonnegative, np.zeros(len(spread)), np.ones(len(spread)))
    start = None if family.link.is_identity else np.zeros((len(rows), len(spread)))
    return solve_scores([term], len(rows), prior, start, TOLERANCE).scores


def _noise(view: AlignedView) -> float:
    """What the loss is divided by to give a log likelihood."""
    deviance, null = (
        sum(getattr(own, name) for own in view.sums.energies) for name in ("deviance", "null_deviance")
    )
    noise = (
        2 * (null if np.isnan(deviance) else max(deviance, LEAST_NOISE * null)) / view.summary.row_count.sum()
    )
    if view.sums.has_distribution:
        return float(max(noise, 1.0)) if view.family.describes_counts else 1.0
    return float(noise or 1.0)


def _most_telling(view: AlignedView, loadings: Array) -> Array:
    """The features that hold the largest part of any factor's information, ascending."""
    weights = np.nan_to_num(view.family.information(view.family.link(view.summary.overall.mean)), posinf=0.0)
    information = np.square(loadings) * (weights * (view.summary.total_ss > 0))[:, None]
    parts = np.nan_to_num(ratio(information, information.sum(axis=0))).max(axis=1)
    return np.sort(np.argsort(-parts, kind="stable")[:MOST_FEATURES])


def predictability(view: AlignedView, rows: Array, scores: Array) -> Array:
    """How well ridge regression on a view predicts the scores of each sample, fitted without that sample.

    Where a factor is not active its loadings say little: they are shrunk to nothing, or fitted to these very
    samples, whose scores they then give back. Groups and covariates predict nothing here.
    """
    x, fit = gather(view.matrix, rows), view.predictor
    if has_depth(fit) and view.summary.lowest >= 0:
        depths = (view.summary.row_total if fit.size_factors is None else fit.size_factors)[rows]
        x = np.log1p(np.nan_to_num(ratio(np.median(depths), depths))[:, None] * x)
    gaps = np.isnan(x)
    if gaps.any():
        x = np.where(gaps, np.nansum(x, axis=0) / np.maximum((~gaps).sum(axis=0), 1), x)
    known = view.groups[rows, None] == np.unique(view.groups[rows])
    known = np.column_stack(
        [known, np.empty((len(rows), 0)) if fit.covariates is None else fit.covariates[rows]]
    )
    free = null_space(known.T)
    x = centre_within(x, view.groups[rows])
    x = (x / (np.abs(x).max() or 1.0)).astype(np.float32)
    energies, directions = np.linalg.eigh(free.T @ (x @ x.T) @ free)
    if not energies.sum() > 0:
        return np.full(scores.shape[1], np.nan)
    directions, whole = free @ directions, np.zeros(len(rows), int)
    along = directions.T @ scores
    targets, best = directions @ along, np.full(scores.shape[1], np.nan)
    for ridge in np.multiply(RIDGES, energies.mean()):
        left = ridge / (energies + ridge)
        errors = np.nan_to_num(
            ratio(directions @ (left[:, None] * along), (np.square(directions) @ left)[:, None])
        )
        # The mean of the other samples lies opposite each one, which alone would give a negative correlation.
        of_mean = np.nan_to_num(ratio(targets, np.square(directions).sum(axis=1, keepdims=True)))
        predicted = of_mean - errors
        best = np.fmax(best, (unit_columns(predicted, whole) * unit_columns(targets, whole)).sum(axis=0))
    return best
