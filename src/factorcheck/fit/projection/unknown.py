"""New values of which a model knows nothing become gaps: they can be neither used nor judged."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from factorcheck.core.errors import counted, listing
from factorcheck.core.notes import Note
from factorcheck.core.numerics import ratio
from factorcheck.core.text import last_rank, percent
from factorcheck.core.types import Array
from factorcheck.fit.holdout import hide
from factorcheck.fit.projection.known import (
    KnownTerms,
    unknown_entries,
)
from factorcheck.model.data import View
from factorcheck.model.model import Model
from factorcheck.stats.moments import Summary
from factorcheck.study.subsample import in_memory

#: Any new sample has a little of features that a fit never saw. From this part of it, its scores mislead;
MUCH_UNSEEN = 0.2
#: or from this part, if one of them is in more new samples than a random split gives at this rate.
SOME_UNSEEN, BY_CHANCE = 0.01, 0.002
#: A shallow sample has so many such counts by chance.
FEW_COUNTS = 10


def without_unknown(model: Model, name: str, view: View, codes: Array, columns: tuple[Array, Array]) -> View:
    """With gaps where the model has no intercept."""
    in_model, rows = unknown_entries(model, name, codes)
    in_data = np.zeros((len(in_model), len(view.features)), bool)
    in_data[:, columns[1]] = in_model[:, columns[0]]
    return replace(view, matrix=hide(view.matrix, sparse.csr_array(in_data)[rows])) if in_data.any() else view


def without_unseen_levels(
    model: Model, name: str, view: View, known: KnownTerms, rows: Array, columns: tuple[Array, Array]
) -> View:
    """Likewise where it knows no effect of a sample's covariate."""
    shape = len(rows), len(model.loadings[name])
    covariates = None if known.covariates is None else known.covariates.iloc[rows]
    among, features = model.objective.at_unseen_levels(name, covariates, shape)[:, columns[0]].nonzero()
    mask = sparse.csr_array((np.ones(len(among), bool), (among, columns[1][features])), view.matrix.shape)
    return replace(view, matrix=hide(view.matrix, mask)) if len(among) else view


def _unseen_features(model: Model, name: str) -> Array:
    """Whether the fit never saw each feature above 0. Under squared error that does no harm."""
    fit = model.feature_terms(name)
    is_flat = ~fit.loadings.any(axis=1) & (not fit.family.is_quadratic)
    if fit.coefficients is not None:
        is_flat &= ~fit.coefficients.any(axis=1)
    if fit.family.link.is_identity:
        is_empty = is_flat & ~fit.intercepts.any(axis=0)
        return np.asarray(is_empty & ~is_empty.all())
    if name not in model.weights:
        return np.zeros_like(is_flat)
    # No link reaches 0. A constant feature has no weight, and its fit rounds to that constant.
    depth = np.median(model.size_factors[name]) if name in model.size_factors else 1.0
    rounds_to_zero = (depth * fit.family.mean(fit.intercepts)).max(axis=0).round() == 0
    return np.asarray(is_flat & (model.weights[name].to_numpy() == 0) & rounds_to_zero)


def without_unseen(
    model: Model, name: str, view: View, columns: tuple[Array, Array], summary: Summary, notes: list[Note]
) -> tuple[View, Array]:
    """With gaps for what these samples have of such features; and the number of those gaps in each row.

    The fit knows neither their level nor their noise, so their loss would be arbitrary, and dwarf all other.
    """
    places = np.flatnonzero(_unseen_features(model, name)[columns[0]] & (summary.overall.highest > 0))
    if not len(places):
        return view, np.zeros(len(view.samples), int)
    found = sparse.coo_array(
        in_memory(view.matrix.select(None, columns[1][places])).read(0, len(view.samples))
    )
    is_present = found.data > 0
    entries = found.row[is_present], columns[1][places][found.col[is_present]]
    values = sparse.csr_array((found.data[is_present].astype(float), entries), view.matrix.shape)
    ids = view.features[np.argsort(-values.sum(axis=0), kind="stable")[: len(places)]]
    amounts = values.sum(axis=1)
    shares = np.nan_to_num(ratio(amounts, summary.row_total))
    holders = view.samples[np.argsort(-shares, kind="stable")[: np.count_nonzero(amounts)]]
    message = (
        f"The fit never saw {counted(len(ids), 'feature')} above 0 that these samples have "
        f"({listing([last_rank(str(own)) for own in ids], 3)}). Those values are neither used nor checked. "
        f"They make {percent(amounts.sum() / summary.row_total.sum())} of the total, and up to "
        f"{percent(shares.max())} of a sample ({listing(holders, 3)})."
    )
    all_new = (len(shares) / (len(shares) + len(model.samples))) ** np.bincount(entries[1]).max()
    least = SOME_UNSEEN if all_new * len(view.features) < BY_CHANCE else MUCH_UNSEEN
    is_much = (shares > least) & (amounts > FEW_COUNTS * summary.is_counts)
    if is_much.any():
        message += " Such samples may be of a type that the fit lacks."
    notes.append(Note(name, "unseen", message, "warning" if is_much.any() else "note"))
    return replace(view, matrix=hide(view.matrix, values > 0)), np.diff(values.indptr)
