"""The covariance between the fitted features of two views, kept as `left @ right.T`."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from factorcheck.core.errors import InputError, require_holdable
from factorcheck.core.numerics import centre_within
from factorcheck.core.strongest import Strongest, tiled
from factorcheck.core.types import Array
from factorcheck.stats.flat import common_loadings, flat_scores
from factorcheck.study.aligned import AlignedView, Study


class Factored(NamedTuple):
    """Features x directions for each view, and the number of samples behind them."""

    left: Array
    right: Array
    n_samples: int


def factored_covariance(
    study: Study, views: tuple[AlignedView, AlignedView], columns: tuple[Array, Array], chosen: Array | None
) -> Factored:
    """Between some columns of two views, over the `chosen` components; None stands for the whole fit."""
    rows = study.common_rows(*views)
    groups = views[0].groups[rows[0]]
    degrees_of_freedom = len(groups) - len(np.unique(groups))
    if degrees_of_freedom < 1:
        raise InputError(
            f"The views {views[0].name!r} and {views[1].name!r} have {len(groups)} samples in common: "
            "too few for a covariance, which needs two in one group."
        )
    scores, loadings = _fit(views[0], rows[0], columns[0], chosen)
    other_scores, other_loadings = _fit(views[1], rows[1], columns[1], chosen)
    basis = centre_within(scores, groups)
    other_basis = centre_within(other_scores, groups) / degrees_of_freedom
    if loadings is None:
        right = other_basis.T if other_loadings is None else other_loadings @ other_basis.T
        return Factored(basis.T, right, len(groups))
    middle = other_basis.T @ basis
    return Factored(loadings, middle if other_loadings is None else other_loadings @ middle, len(groups))


def _fit(view: AlignedView, rows: Array, columns: Array, chosen: Array | None) -> tuple[Array, Array | None]:
    """The unmasked fit as scores and loadings or, where it has no such form, as a matrix and None."""
    used = np.ones(len(view.parts) or view.scores.shape[1], dtype=bool) if chosen is None else chosen
    if view.parts:
        parts = [part[np.ix_(rows, columns)] for part, use in zip(view.parts, used, strict=True) if use]
        return sum(parts, np.zeros((len(rows), len(columns)))), None
    scores, loadings = view.scores[rows][:, used], view.loadings[columns][:, used]
    if chosen is not None:
        return scores, loadings
    if view.family.link.is_identity and (common := common_loadings(view.predictor)) is not None:
        return flat_scores(view.predictor.select(rows)), common[columns]
    require_holdable(f"The fit of view {view.name!r}", len(rows), len(columns), "Choose some `features`.")
    return view.predictor.select(rows, columns).mean(), None


def strongest_entries(left: Array, right: Array, size: int) -> Strongest:
    """The largest entries of `left @ right.T`, skipping the tiles that the rows' lengths rule out."""
    strongest = Strongest(size)
    if not left.shape[1]:
        return strongest
    left_rows, right_rows = (np.flatnonzero(np.isfinite(side).all(axis=1)) for side in (left, right))
    # Both sides get half of each singular value, which makes the Cauchy-Schwarz bound tight.
    left_basis, left_core = qr(left[left_rows], mode="economic")
    right_basis, right_core = qr(right[right_rows], mode="economic")
    u, values, vt = np.linalg.svd(left_core @ right_core.T, full_matrices=False)
    lengths = np.linalg.norm(left_basis @ u * np.sqrt(values), axis=1)
    other_lengths = np.linalg.norm(right_basis @ vt.T * np.sqrt(values), axis=1)
    other_tiles = tiled(np.argsort(-other_lengths))
    for some in tiled(np.argsort(-lengths)):
        for others in other_tiles:
            if lengths[some[0]] * other_lengths[others[0]] <= strongest.threshold:
                break
            rows, columns = left_rows[some], right_rows[others]
            strongest.offer(left[rows] @ right[columns].T, rows, columns)
    return strongest
