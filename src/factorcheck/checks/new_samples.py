"""The sampling error of new samples. Draws lack it: they take the fit as exact and features as unrelated."""

import numpy as np
from scipy.special import fdtrc

from factorcheck.checks.chance import WARNING_RATE
from factorcheck.checks.checkup import CheckedView
from factorcheck.core.numerics import ratio
from factorcheck.core.types import Array
from factorcheck.families import Family
from factorcheck.linalg.svd import orthonormal
from factorcheck.matrix.blocks import Partial
from factorcheck.results.residuals.novelty import ADDED_VARIANCE, dispersion_shown
from factorcheck.stats.scan import FitBlock

#: Fewer samples cannot show how their features vary together; more are not needed for it.
LEAST_ROWS, MOST_ROWS = 4, 500
#: Beyond this dispersion the likeliest count is 0, and a few large ones make the mean.
SKEWED = 1.0


def level_weights(family: Family, mean: Array) -> Array:
    """The weights under which a fit leaves each feature's residuals a sum of 0."""
    if family.is_quadratic or family.mean_range[1] == 1:
        return np.ones_like(mean)
    return np.nan_to_num(ratio(mean, family.variance(mean)), nan=1.0, posinf=0.0)


def fit_error(checked: CheckedView, n_rows: int) -> float:
    """What the fit's own error adds to the variance of a sum over new rows, over what their noise gives."""
    record = checked.checkup.model.projection
    if not (record and record.n_fitted):
        return 0.0
    # The fitted samples are taken to lack the view as often as these do.
    return n_rows / record.n_fitted * len(checked.residuals.study.samples) / checked.n_samples


def is_skewed(checked: CheckedView) -> bool:
    """Whether these are new counts of which most lie far below their fit, as in a microbiome."""
    are_new_counts = checked.checkup.is_projected and checked.has_distribution
    return are_new_counts and dispersion_shown(checked.residuals.source, checked.view) > SKEWED


def learnt_noise(checked: CheckedView) -> Array:
    """By feature, the residual variance that the fit found in its own samples; 0 if it kept none."""
    model, view = checked.checkup.model, checked.view
    if not (
        checked.checkup.is_projected
        and view.family.is_quadratic
        and model.fit
        and model.fit.method == "factors"
    ):
        return np.zeros(len(view.features))
    return np.nan_to_num(ratio(1.0, model.weights[checked.name].to_numpy()[view.model_columns]))


def means_differ(
    checked: CheckedView, columns: Array, rows: Array | None = None, *, as_a_type: bool = False
) -> bool:
    """Whether the features' mean residuals lie beyond what sampling gives: of these samples, and the fitted.

    Known samples pass, even of a kind that the factors miss, since the others balance its residuals. The
    test is that of Bai and Saranadasa (1996), with samples as the independent units.

    With `as_a_type`, only what a new type would bring counts. That leaves out shifts along the loadings,
    which bounds and priors on the scores cause. And amounts must lie above their fit, since a skewed feature
    lies below it in most batches.
    """
    source, view = checked.residuals.source, checked.view
    rows = np.flatnonzero(view.summary.row_count) if rows is None else rows
    if len(rows) < LEAST_ROWS:
        return True  # The draws alone have to decide.
    count, total, squares, expected, slopes = source.take(view, rows, columns).scan(_sums).total("sums")
    count = np.maximum(count, 2)
    # A batch that lacks a feature's rare large values understates its noise, which the model may know.
    known = expected if checked.has_distribution else count * learnt_noise(checked)[columns]
    scatter = np.maximum((squares - total**2 / count) * count / (count - 1), known)
    sizes = np.maximum(squares, known)
    gain = np.nan_to_num(ratio(1.0, np.sqrt(sizes + ADDED_VARIANCE * np.median(sizes))))
    some = source.take(view, source.rows(view, MOST_ROWS, rows), columns)
    residuals = _weighted(some.predictor.family, some.data, some.predictor.eta())[0] * gain
    shift, by_chance = total * gain, scatter @ gain**2 * (1 + fit_error(checked, len(rows)))
    if as_a_type:
        basis = orthonormal(view.loadings[columns] * (gain * slopes)[:, None])
        before = residuals.var(axis=0).sum()
        beyond, residuals = (own - own @ basis @ basis.T for own in (shift, residuals))
        by_chance *= ratio(residuals.var(axis=0).sum(), before)
        # One side has half of the squares.
        shift = np.sqrt(2) * np.minimum(shift, beyond).clip(0) if view.summary.lowest >= 0 else beyond
    multiple, df = ratio(shift @ shift, by_chance), _degrees_of_freedom(residuals)
    return bool(fdtrc(df, df * (len(rows) - 1), multiple) < WARNING_RATE)


def _weighted(family: Family, x: Array, eta: Array) -> tuple[Array, Array]:
    """The residuals as the loss weighs them, and those weights; 0 at gaps."""
    mean = family.mean(eta)
    weights = level_weights(family, mean) * ~np.isnan(x)
    return np.nan_to_num(weights * (x - mean)), weights


def _sums(block: FitBlock) -> Partial:
    """By feature: the entries, such residuals, their squares, the loss's variance, and the slope in `eta`."""
    family, sums = block.family, np.zeros((5, block.x.shape[1]))
    for _, x, eta in block.tiles():
        residuals, weights = _weighted(family, x, eta)
        terms = (
            ~np.isnan(x),
            residuals,
            residuals**2,
            weights**2 * family.variance(family.mean(eta)),
            weights * family.link.slope(eta),
        )
        sums += [np.nansum(own, axis=0) for own in terms]
    return Partial({"sums": sums})


def _degrees_of_freedom(residuals: Array) -> float:
    """The number of independent features that these are worth: tr(Σ)² / tr(Σ²), without bias."""
    centred, n = residuals - residuals.mean(axis=0), len(residuals)
    products = centred @ centred.T
    trace = np.trace(products) / (n - 1)
    np.fill_diagonal(products, 0)
    by_row = products.sum(axis=0)
    products += by_row.sum() / ((n - 1) * (n - 2)) - (by_row + by_row[:, None]) / (n - 2)
    np.fill_diagonal(products, 0)
    df = ratio(trace**2 * n * (n - 3), np.square(products).sum())
    return float(np.fmin(df, residuals.shape[1]).clip(1))
